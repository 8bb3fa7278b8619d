import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { Selection, Source } from '../../core/source.ts';
import type { KafkaSettings } from './settings.ts';
import { KafkaSource } from './source.ts';

/** `shared`: join the group, and read only the partitions that it assigns. */
export function openKafka(
  settings: Settings,
  kafka: KafkaSettings,
  selection: Selection,
  log: Log,
  shared: boolean,
): Source {
  const snowflake = settings.snowflake?.connection;
  const target = snowflake ? [snowflake.account.toUpperCase(), snowflake.database] : [settings.duckdb.path];
  const pipeline = JSON.stringify([settings.pipeline.name, ...target]);
  return new KafkaSource({ kafka, pipeline, shared, selection, log, clock });
}
