import { systemClock } from '../../../src/core/clock.ts';
import type { SourceEvent } from '../../../src/core/event.ts';
import type { Cell } from '../../../src/core/image.ts';
import type { Inspector } from '../../../src/core/inspector.ts';
import { silentLog } from '../../../src/core/log.ts';
import type { ReadRequest } from '../../../src/core/source.ts';
import type { Table } from '../../../src/core/table.ts';
import type { Target } from '../../../src/core/target.ts';
import { Backlog } from '../../../src/operations/verify/backlog.ts';
import type { Sides } from '../../../src/operations/verify/compared-table.ts';
import type { TableReport } from '../../../src/operations/verify/comparison.ts';
import { type RecheckRequest, recheck, type Stream } from '../../../src/operations/verify/recheck.ts';
import { Stopwatch } from '../../../src/operations/verify/stopwatch.ts';
import { type VerifyOptions, verify } from '../../../src/operations/verify/verification.ts';
import { CommandQueue } from '../../../src/pipeline/commands/command-queue.ts';
import { duckdbDialect } from '../../../src/targets/duckdb/dialect.ts';
import { createMapping } from '../../../src/transform/mapping.ts';
import type { MappingSettings } from '../../../src/transform/settings.ts';
import { copied, ScriptedSource } from '../../support/events.ts';
import type { Rig } from '../../support/rig.ts';

/** A database of one table, whose log is a script and whose rows are whatever the test says. */
export class ScriptedDatabase {
  readonly log: SourceEvent[][] = [];
  rows: Cell[][] = [];
  readonly #rig: Rig;
  readonly #table: Table;
  readonly #settings: MappingSettings;

  constructor(rig: Rig, table: Table, settings: MappingSettings = {}) {
    this.#rig = rig;
    this.#table = table;
    this.#settings = settings;
  }

  sync(...transaction: SourceEvent[]): Promise<void> {
    this.log.push(transaction);
    return this.#rig.run(this.log, { mapping: this.#mapping() });
  }

  /** With firn stopped. */
  async verify(): Promise<TableReport[]> {
    const target = await this.#rig.open();
    const backlog = new Backlog(new ScriptedSource(this.log), this.#mapping(), target);
    return reportsOf(...this.#open(target, backlog, false)).finally(() => target.close());
  }

  repair(): Promise<TableReport[]> {
    return this.whileRunning(reportsOf);
  }

  async whileRunning<T>(use: (sides: Sides, options: VerifyOptions) => Promise<T>): Promise<T> {
    const [script, target, done] = [new ScriptedSource(this.log), await this.#rig.open(), new AbortController()];
    const source = Object.assign(new ScriptedSource([]), {
      async *read(request: ReadRequest) {
        yield* script.read(request);
        await systemClock.sleep(600_000, done.signal);
      },
    });
    const commands = new CommandQueue(systemClock);
    const running = this.#rig.run([], { source, mapping: this.#mapping(), commands, target });
    return use(...this.#open(target, commands, true)).finally(() => {
      done.abort();
      return running;
    });
  }

  #mapping() {
    return createMapping(this.#settings, silentLog);
  }

  #open(target: Target, stream: Stream, repair: boolean): [Sides, VerifyOptions] {
    const [table, changes] = [this.#table, this.rows.map((row) => copied(this.#table, ...row))];
    const inspector: Inspector = {
      tables: async () => [table],
      describe: async () => table,
      async *scan() {
        yield changes;
      },
      mark: async () => String(this.log.length),
      reached: (position, mark) => Number(position) >= Number(mark),
      close: async () => {},
    };
    const dialect = duckdbDialect({ precision: 38, scale: 18 });
    const sides = {
      target,
      dialect,
      pieceBytes: 2 ** 24,
      inspector,
      mapping: this.#mapping(),
      sourceTime: new Stopwatch(),
    };
    const look = (request: RecheckRequest) =>
      recheck({ ...sides, stream, onBadValue: 'record', now: Date.now }, request);
    const options = { names: [], limit: 100, scratch: this.#rig.folder.path('verify'), waitMs: 100_000, looks: 1 };
    return [sides, { ...options, repair, recheck: look }];
  }
}

async function reportsOf(sides: Sides, options: VerifyOptions): Promise<TableReport[]> {
  const reports: TableReport[] = [];
  for await (const report of verify(sides, options)) reports.push(report);
  return reports;
}
