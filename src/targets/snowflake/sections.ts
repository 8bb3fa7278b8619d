import type { TargetContext } from '../../config/connector.ts';
import type { SettingsOf } from '../../config/section.ts';
import { snowflake } from './config.ts';
import { failover } from './failover/config.ts';
import { iceberg } from './iceberg-tables/config.ts';
import { delivery } from './ingest/config.ts';
import { login } from './login-keys.ts';
import { stage } from './stage/config.ts';
import { streaming } from './streaming/config.ts';

export const sections = { login, snowflake, stage, delivery, streaming, iceberg, failover };

export type SnowflakeConfig = SettingsOf<typeof sections>;

/** What the target and its parts are opened with. */
export type SnowflakeSetup = SnowflakeConfig & TargetContext;
