import type { Obstacle } from '../../../core/capability.ts';
import type { SnowflakeConfig } from '../sections.ts';
import { canStream } from '../settings.ts';

/** What keeps a pipeline that merges from having live views, if anything does. */
export function obstacleToLiveViews({ snowflake, iceberg }: SnowflakeConfig): Obstacle | undefined {
  if (iceberg) return { setting: 'Iceberg tables' };
  if (canStream(snowflake.connection.credential)) return undefined;
  return {
    setting: 'this kind of login',
    fix: 'Snowpipe Streaming needs a key pair or a token. Set firn.snowflake.privateKeyFile or firn.snowflake.tokenFile.',
  };
}
