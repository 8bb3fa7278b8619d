import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import type { Settings } from '../config/settings.ts';
import { systemClock as clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import type { Mapping, Selection, Source, Start } from '../core/source.ts';
import type { Target } from '../core/target.ts';
import { CommandQueue } from '../pipeline/command-queue.ts';
import type { PipelineOptions } from '../pipeline/options.ts';
import type { PipelineStatus } from '../pipeline/status.ts';
import type { Engine } from '../sql/engine.ts';
import { deliver, deliverable } from '../targets/snowflake/ingest/open.ts';
import { removeDeadMembersScratch, scratchOf } from './wiring/member.ts';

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

export async function openMapping(settings: Settings, log: Log, acceptSchemaChange = false): Promise<Mapping> {
  const { createMapping } = await import('../transform/mapping.ts');
  const marksEveryCopy = settings.delivery.kind !== 'merge';
  const mapping = createMapping({ ...settings.mapping, acceptSchemaChange, marksEveryCopy }, log);
  if (!settings.pipeline.shard) return deliverable(settings, mapping);
  return deliverable(settings, (await import('../transform/shard.ts')).withinRanges(mapping));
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

export interface RunChoices extends Partial<Pick<PipelineOptions, 'force' | 'once' | 'dryRun' | 'onBatch'>> {
  readonly start?: Start;
  readonly acceptSchemaChange?: boolean;
}

export interface OpenPipeline {
  readonly source: Source;
  readonly target: Target;
  readonly commands: CommandQueue;
  /** Closes the source and the target when it ends. */
  run(stop: AbortSignal): Promise<void>;
  status(): PipelineStatus;
}

export async function openReplicat(settings: Settings, log: Log, choices: RunChoices): Promise<OpenPipeline> {
  const { Pipeline } = await import('../pipeline/pipeline.ts');
  const { pipeline, target: how } = settings;
  const mapping = await openMapping(settings, log, choices.acceptSchemaChange);
  // Only `firn run` has a start.
  const joins = settings.scale.shared && choices.start !== undefined && !choices.dryRun;
  const ends = {
    source: await openSource(settings, mapping.selection, log, joins),
    target: await openTarget(settings, log),
  };
  const { source, target } = settings.instantiation
    ? (await import('./wiring/instantiation.ts')).instantiating(ends, settings, log, choices)
    : ends;
  if (settings.scale.shared) await removeDeadMembersScratch(settings);
  const { heldBack } = await import('../targets/snowflake/failover/open.ts');
  const commands = new CommandQueue(heldBack(source, target, settings, log), mapping, clock);
  const replicat = new Pipeline({
    ...pipeline,
    source: commands.source,
    mapping: commands.mapping,
    target,
    clock,
    log,
    scratch: choices.dryRun ? tmpdir() : scratchOf(settings, 'batches'),
    // Snowpipe's and streaming's rows are read back from their segments, and sent as JSON.
    codec: settings.delivery.kind === 'merge' ? how.codec : 'null',
    rollInterval: settings.delivery.rollInterval,
    retries: how.retries,
    retryInterval: how.retryInterval,
    createsTables: how.createTable,
    dropsColumns: pipeline.dropColumns,
    dropsTables: pipeline.dropTables,
    wholeImages: how.fullImagesPromisedBy !== undefined,
    stopsOnMissingRow: how.detectMissingBaseRow,
    foldsInSql: how.foldInSql,
    onSchemaChange: pipeline.schema === 'stop' && choices.acceptSchemaChange ? 'acceptOnce' : pipeline.schema,
    start: choices.start ?? { kind: 'default' },
    force: choices.force ?? false,
    once: choices.once ?? false,
    dryRun: choices.dryRun,
    onBatch: choices.onBatch,
  });
  return {
    source,
    target,
    commands,
    status: () => replicat.status(),
    async run(stop) {
      try {
        await replicat.run(stop);
      } finally {
        commands.close();
        await source.close();
        await target.close();
      }
    },
  };
}
