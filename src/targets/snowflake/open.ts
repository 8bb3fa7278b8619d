import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { Engine } from '../../sql/engine.ts';
import type { SnowflakeSettings } from './config.ts';
import { connectSnowflake } from './connection.ts';
import { snowflakeDialect } from './dialect.ts';
import { snowflakeEngine } from './engine.ts';
import { checkFailover } from './failover/open.ts';
import { icebergDialect } from './iceberg-tables/dialect.ts';
import { guardIceberg } from './iceberg-tables/engine.ts';
import { openStage } from './stage/open.ts';

/** Snowflake with its stage, its kind of tables, and the checks that go with each. */
export async function openSnowflake(settings: Settings, snowflake: SnowflakeSettings, log: Log): Promise<Engine> {
  const { pipeline, iceberg } = settings;
  const connect = () => connectSnowflake(snowflake.connection, log);
  const native = snowflakeDialect(snowflake.connection, pipeline.number);
  const dialect = iceberg ? icebergDialect(native, iceberg, pipeline.name) : native;
  const stage = await openStage(settings, dialect, connect, log);
  const plain = snowflakeEngine({ dialect, stage, clock, warehouses: snowflake.warehouses, connect });
  const engine = iceberg ? guardIceberg(plain, iceberg, pipeline.name) : plain;
  return {
    ...engine,
    check: async (session) => [
      ...(await engine.check(session)),
      ...(await stage.check(session)),
      ...(await checkFailover(settings, dialect, session, log)),
    ],
  };
}
