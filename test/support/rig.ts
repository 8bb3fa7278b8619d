import { randomBytes } from 'node:crypto';
import { loadSettings } from '../../src/config/settings.ts';
import { systemClock } from '../../src/core/clock.ts';
import type { SourceEvent } from '../../src/core/event.ts';
import { silentLog } from '../../src/core/log.ts';
import type { BatchReport } from '../../src/core/status.ts';
import type { Table } from '../../src/core/table.ts';
import type { Target } from '../../src/core/target.ts';
import type { Transform } from '../../src/core/transform.ts';
import { openTarget, openViews } from '../../src/operations/open.ts';
import type { PipelineOptions } from '../../src/pipeline/options.ts';
import { Pipeline } from '../../src/pipeline/pipeline.ts';
import { ScriptedSource, tableOf } from './events.ts';
import { Folder } from './folder.ts';

const AS_IT_IS: Transform = { open: (_, emit) => emit };

export function snowflakeProperties(jdbcUrl: string): string {
  const handler = 'gg.eventhandler.snowflake';
  return `${handler}.connectionURL=${jdbcUrl}\n${handler}.UserName=firn\n${handler}.Password=correct-horse\n`;
}

/** The real loop and a real target, fed by a script. Each rig has a pipeline and a schema of its own. */
export class Rig implements AsyncDisposable {
  /** Of every rig so far, for cleaning a target that outlives the tests. */
  static readonly names: string[] = [];
  readonly name = `t${randomBytes(5).toString('hex')}`;
  readonly folder = new Folder();
  readonly reports: BatchReport[] = [];
  readonly #config: string;
  #reader: Promise<Target> | undefined;

  /** `properties` names the target. With none it is DuckDB. */
  constructor(properties = '') {
    Rig.names.push(this.name);
    this.#config = this.folder.write(`${this.name}.properties`, `firn.source=trail\nfirn.source.path=.\n${properties}`);
  }

  table(...[name, columns, rest]: Parameters<typeof tableOf>): Table {
    return tableOf(name, columns, { schema: this.name, ...rest });
  }

  open(log = silentLog): Promise<Target> {
    return openTarget(loadSettings(this.#config).settings, log);
  }

  /** Runs as a new process would, from the checkpoint to the end of the script. */
  async run(script: readonly (readonly SourceEvent[])[], overrides: Partial<PipelineOptions> = {}): Promise<void> {
    const target = overrides.target ?? (await this.open());
    try {
      await new Pipeline({
        source: new ScriptedSource(script),
        mapping: AS_IT_IS,
        target,
        views: await openViews(loadSettings(this.#config).settings, target, overrides.log ?? silentLog),
        clock: systemClock,
        log: silentLog,
        scratch: this.folder.path('batches'),
        codec: 'null',
        memory: 256 * 2 ** 20,
        rollInterval: 3_600_000,
        maxBatchSize: 2 ** 30,
        retries: 0,
        retryInterval: 0,
        onBadValue: 'record',
        onBadRecord: 'stop',
        onSchemaChange: 'evolve',
        createsTables: true,
        dropsColumns: false,
        dropsTables: false,
        wholeImages: false,
        stopsOnMissingRow: false,
        foldsInSql: false,
        start: { kind: 'default' },
        force: false,
        once: true,
        onBatch: (report) => this.reports.push(report),
        ...overrides,
      }).run(new AbortController().signal);
    } finally {
      await target.close();
    }
  }

  /** In `sql`, `@.` stands for the rig's schema and `@_` for the start of the names of firn's own tables. */
  async sql(sql: string): Promise<(string | null)[][]> {
    this.#reader ??= this.open();
    const text = sql.replaceAll('@.', `${this.name}.`).replaceAll('@_', `_FIRN.${this.name}_`).replace(/@$/, this.name);
    return (await (await this.#reader).query(text)).rows.map((row) => [...row]);
  }

  /** A table's column names in upper case, with the kinds of their types. */
  async columns(table: string): Promise<Record<string, string> | null> {
    this.#reader ??= this.open();
    const target = await this.#reader;
    const { foldName } = target.rules;
    const found = await target.describe({ schema: foldName(this.name), name: foldName(table) });
    return found && Object.fromEntries(found.columns.map(({ name, type }) => [name.toUpperCase(), type.kind]));
  }

  async position(): Promise<string | null | undefined> {
    return (await this.sql('SELECT SOURCE_POSITION FROM @_CHECKPOINT'))[0]?.[0];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (await this.#reader)?.close();
    this.folder[Symbol.dispose]();
  }
}
