import { dirname } from 'node:path';
import type { Settings } from '../config/settings.ts';
import { systemClock as clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import type { Selection, Source } from '../core/source.ts';
import type { Target } from '../core/target.ts';
import type { Engine } from '../sql/engine.ts';
import { deliver } from '../targets/snowflake/ingest/open.ts';
import { scratchOf } from './wiring/member.ts';

// The one place that names concrete parts. Each is imported only when it is configured.

export async function openTarget(settings: Settings, log: Log): Promise<Target> {
  if (settings.catalog)
    return (await import('../targets/iceberg/open.ts')).openIceberg(settings, settings.catalog, log);
  const { SqlTarget } = await import('../sql/sql-target.ts');
  const engine = await openEngine(settings, log);
  const options = {
    name: settings.pipeline.name,
    deleteInsert: settings.target.deleteInsert,
    retention: settings.monitor.retention,
    ...settings.scale,
    clock,
  };
  return deliver(settings, log, engine, () => new SqlTarget(engine, options));
}

async function openEngine(settings: Settings, log: Log): Promise<Engine> {
  const { pipeline, duckdb, snowflake } = settings;
  if (!snowflake) {
    const { duckdbEngine } = await import('../targets/duckdb/engine.ts');
    return duckdbEngine({ ...duckdb, spill: scratchOf(settings, 'spill'), number: pipeline.number, clock, log });
  }
  const { openSnowflake } = await import('../targets/snowflake/open.ts');
  return openSnowflake(settings, snowflake, log);
}

/** `joins`: it takes its share of a group's partitions. Otherwise it reads them all. */
export async function openSource(settings: Settings, selection: Selection, log: Log, joins = false): Promise<Source> {
  const { source, postgres, mysql, kafka } = settings;
  if (mysql) return (await import('../sources/mysql/open.ts')).openMysql(settings, mysql, selection, log);
  if (kafka) return (await import('../sources/kafka/open.ts')).openKafka(settings, kafka, selection, log, joins);
  if (settings.datastream) {
    const { DataStreamSource } = await import('../sources/goldengate/datastream/source.ts');
    return new DataStreamSource({ stream: settings.datastream, selection, log, clock });
  }
  if (source.kind === 'trail') {
    const { TrailSource } = await import('../sources/goldengate/trail/source.ts');
    return new TrailSource({ ...source, selection, log, clock });
  }
  if (!postgres) throw new Error('the source has no settings');
  const { PostgresSource } = await import('../sources/postgres/source.ts');
  return new PostgresSource({
    // SIGHUP may give the URL another password.
    server: {
      ...postgres,
      get url() {
        return postgres.url;
      },
      folder: dirname(settings.file),
    },
    selection,
    scratch: settings.pipeline.dir,
    log,
  });
}
