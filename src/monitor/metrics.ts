import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { PipelineStatus } from '../core/status.ts';
import type { Health } from './health.ts';

/** The pipeline at one moment. */
export interface Observation {
  readonly about: {
    readonly name: string;
    readonly source: string;
    readonly target: string;
    readonly rollInterval: number;
  };
  readonly status: PipelineStatus;
  readonly health: Health;
  /** Milliseconds since 1970. */
  readonly now: number;
}

/** What a source cannot tell is left out, so that it is never taken for zero. */
type Value = number | null | undefined;
type Sample = readonly [labels: Record<string, string>, value: Value];

interface Definition {
  readonly help: string;
  readonly labels?: readonly string[];
  read(status: PipelineStatus, rest: Omit<Observation, 'status'>): Value | readonly Sample[];
}

const STATES = ['starting', 'running', 'retrying', 'stopping', 'stopped'] as const;
const OPERATIONS = {
  insert: 'inserts',
  update: 'updates',
  delete: 'deletes',
  truncate: 'truncates',
  copy: 'copied',
} as const;

const seconds = (time: Value, perSecond = 1000) => (typeof time === 'number' ? time / perSecond : null);

/** The others may still get another name, once they have a table in the target. */
const changed = (tables: PipelineStatus['tables']) => tables.filter(({ changedAt }) => changedAt !== null);

/** A name that ends in `_total` is a counter. */
export const METRICS: Readonly<Record<string, Definition>> = {
  firn_state: {
    help: '1 for the state that the pipeline is in.',
    labels: ['state'],
    read: (status) => STATES.map((state) => [{ state }, Number(state === status.state)]),
  },
  firn_stuck: { help: '1 while /healthz fails.', read: (_, { health }) => Number(health.stuck !== null) },
  firn_roll_interval_seconds: { help: 'The batch window.', read: (_, { about }) => seconds(about.rollInterval) },
  firn_lag_seconds: {
    help: 'From source commit to target commit, for the last transaction applied.',
    read: ({ lagMs }) => seconds(lagMs),
  },
  firn_pending_seconds: {
    help: 'How long the oldest uncommitted change has been in firn. 0 with none.',
    read: ({ pendingSince }, { now }) => seconds(now - (pendingSince ?? now)),
  },
  firn_pending_changes: { help: 'Changes read and not yet committed.', read: (status) => status.pendingChanges },
  firn_last_commit_timestamp_seconds: {
    help: 'When the target last committed.',
    read: ({ checkpoint }) => seconds(checkpoint?.committedAt, 1e6),
  },
  firn_source_commit_timestamp_seconds: {
    help: 'When the source committed the last transaction that the target holds.',
    read: ({ checkpoint }) => seconds(checkpoint?.sourceTime, 1e6),
  },
  firn_changes_total: {
    help: 'Changes committed since the pipeline began.',
    labels: ['table', 'operation'],
    read: ({ tables }) =>
      changed(tables).flatMap((row) =>
        Object.entries(OPERATIONS).map(([operation, count]): Sample => [{ table: row.table, operation }, row[count]]),
      ),
  },
  firn_table_rejects_total: {
    help: 'Rejects of a table since the pipeline began.',
    labels: ['table'],
    read: ({ tables }) => changed(tables).map(({ table, rejects }) => [{ table }, rejects]),
  },
  firn_table_state: {
    help: '1 for the state that each selected table is in.',
    labels: ['table', 'state'],
    read: ({ tables }) => tables.map(({ table, state }) => [{ table, state }, 1]),
  },
  firn_table_equal_timestamp_seconds: {
    help: 'When a table was last found equal to its source, by a background check or by `firn verify`.',
    labels: ['table'],
    read: ({ tables }) =>
      tables.flatMap(({ table, equalAt }): Sample[] => (equalAt ? [[{ table }, equalAt / 1000]] : [])),
  },
  firn_table_paused: {
    help: '1 for each table whose changes are being dropped.',
    labels: ['table'],
    read: ({ paused }) => paused?.map((table) => [{ table }, 1]),
  },
  firn_rejects_total: { help: 'Rejects, unreadable records included.', read: ({ totals }) => totals.rejects },
  firn_batches_total: { help: 'Batches committed.', read: ({ totals }) => totals.batches },
  firn_batch_changes_total: { help: 'Changes that went into batches.', read: ({ totals }) => totals.changes },
  firn_staged_rows_total: { help: 'Rows that the changes folded to.', read: ({ totals }) => totals.rows },
  firn_staged_bytes_total: { help: 'Bytes of staged files.', read: ({ totals }) => totals.bytes },
  firn_fold_ratio: {
    help: 'Changes per staged row in the last batch.',
    read: ({ lastBatch }) => (lastBatch?.rows ? lastBatch.changes / lastBatch.rows : null),
  },
  firn_statements_total: { help: 'Statements of committed batches.', read: ({ totals }) => totals.statements },
  firn_step_seconds_total: {
    help: 'Time spent in each step of committed batches.',
    labels: ['step'],
    read: ({ totals }) => Object.entries(totals.ms).map(([step, ms]) => [{ step }, seconds(ms)]),
  },
  firn_retries_total: { help: 'Failures after which firn tried again.', read: (status) => status.retries },
  firn_source_silence_seconds: {
    help: 'Time since the source last sent anything, or since firn started.',
    read: ({ source, startedAt }, { now }) => seconds(Math.max(0, now - (source.lastHeardAt ?? startedAt))),
  },
  firn_source_backlog_bytes: {
    help: 'Written at the source and not yet read.',
    read: ({ source }) => source.backlogBytes,
  },
  firn_source_held_bytes: {
    help: 'Log that the source keeps for this pipeline.',
    read: ({ source }) => source.heldBytes,
  },
  firn_oldest_trail_file_info: {
    help: 'The oldest trail file that a restart would read. Earlier files may be purged.',
    labels: ['file'],
    read: ({ source }) => (source.oldestFileNeeded ? [[{ file: source.oldestFileNeeded }, 1]] : []),
  },
  firn_copy_rows: {
    help: 'Rows read by a copy in progress.',
    labels: ['table'],
    read: ({ source }) => source.copies?.map(({ table, rows }) => [{ table }, rows]),
  },
  firn_copy_estimated_rows: {
    help: "The source's estimate of the rows of a table being copied.",
    labels: ['table'],
    read: ({ source }) => source.copies?.map(({ table, estimate }) => [{ table }, estimate]),
  },
};

/** Prometheus's text format. Values are read from the status at each scrape, so replication pays nothing for them. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #metrics: [Counter | Gauge, Definition][];

  constructor(pipeline: string) {
    const registers = [this.#registry];
    this.#registry.setDefaultLabels({ pipeline });
    this.#metrics = Object.entries(METRICS).map(([name, definition]) => {
      const settings = { name, help: definition.help, labelNames: definition.labels ?? [], registers };
      return [name.endsWith('_total') ? new Counter(settings) : new Gauge(settings), definition];
    });
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 100 });
    // These are gauges under the names of counters, which Prometheus's own checks refuse.
    for (const kind of ['handles', 'requests', 'resources'])
      this.#registry.removeSingleMetric(`nodejs_active_${kind}_total`);
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  render({ status, ...rest }: Observation): Promise<string> {
    for (const [metric, { read }] of this.#metrics) {
      metric.reset();
      metric.remove({});
      const found = read(status, rest);
      const samples: readonly Sample[] = typeof found === 'number' ? [[{}, found]] : (found ?? []);
      for (const [labels, value] of samples) {
        if (typeof value !== 'number') continue;
        if (metric instanceof Gauge) metric.set(labels, value);
        // The system clock can step back, which would make a step's time negative.
        else metric.inc(labels, Math.max(0, value));
      }
    }
    return this.#registry.metrics();
  }
}
