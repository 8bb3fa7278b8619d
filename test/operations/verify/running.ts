import { loadSettings, type Settings } from '../../../src/config/settings.ts';
import { systemClock } from '../../../src/core/clock.ts';
import type { Log } from '../../../src/core/log.ts';
import { type OpenPipeline, openPipeline } from '../../../src/operations/run/pipeline.ts';
import type { SliceRows } from '../../../src/operations/verify/background/slicer.ts';
import type { TableReport } from '../../../src/operations/verify/comparison.ts';
import { examinerOf, openSides, queryable, scratchOf, warehouseOf } from '../../../src/operations/verify/open.ts';
import { catchUp, type Examiner, recheck } from '../../../src/operations/verify/recheck.ts';
import { type VerifyOptions, verify } from '../../../src/operations/verify/verification.ts';
import { eventually } from '../../support/firn.ts';

const WAIT_MS = 100_000;

/** A daemon's pipeline in this process. Time stands still for its background checks until `letTimePass`. */
export class Running implements AsyncDisposable {
  readonly warnings: string[] = [];
  pipeline!: OpenPipeline;
  examiner!: Examiner;
  readonly #settings: Settings;
  readonly #stop = new AbortController();
  #now = Date.now();
  #ended: Promise<void> | undefined;

  private constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Resolves once no table is waiting or being copied. */
  static async start(config: string, sliceRows?: SliceRows): Promise<Running> {
    const { settings } = loadSettings(config);
    const running = new Running(settings);
    const warn = (_: unknown, message: string) => void running.warnings.push(message);
    const log: Log = { debug() {}, info() {}, warn, error: warn };
    const checks = { clock: { ...systemClock, now: () => running.#now }, sliceRows };
    const pipeline = await openPipeline(settings, log, { start: { kind: 'default' }, checks });
    const sides = queryable(settings, await openSides(settings, warehouseOf(settings, pipeline.target)));
    running.pipeline = pipeline;
    running.examiner = examinerOf(settings, sides, pipeline.commands);
    running.#ended = pipeline.run(running.#stop.signal);
    await Promise.race([running.#ended, running.settled()]);
    return running;
  }

  async settled(): Promise<void> {
    await eventually(() => {
      const { tables } = this.pipeline.status();
      const busy = tables.filter(({ state }) => state === 'waiting' || state === 'copying');
      if (tables.length === 0 || busy.length > 0) throw new Error(`not settled: ${JSON.stringify(busy)}`);
    }, WAIT_MS);
    await this.catchUp();
  }

  letTimePass(ms: number): void {
    this.#now += ms;
  }

  catchUp(): Promise<void> {
    return catchUp(this.examiner, WAIT_MS);
  }

  /** Runs statements in the target, behind firn's back, and returns the rows of the last. */
  async target(...statements: string[]): Promise<(string | null)[][]> {
    let rows: readonly (readonly (string | null)[])[] = [];
    for (const statement of statements) ({ rows } = await this.pipeline.target.query(statement));
    return rows.map((row) => [...row]);
  }

  async verify(choices: Partial<VerifyOptions> = {}, examiner = this.examiner): Promise<TableReport[]> {
    const usual = {
      names: [],
      limit: 100,
      scratch: scratchOf(this.#settings),
      repair: false,
      waitMs: WAIT_MS,
      looks: 3,
    };
    const reports: TableReport[] = [];
    const options: VerifyOptions = { ...usual, recheck: (request) => recheck(examiner, request), ...choices };
    for await (const report of verify(examiner, options)) reports.push(report);
    return reports;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort();
    await this.examiner.inspector.close();
    await this.#ended;
  }
}
