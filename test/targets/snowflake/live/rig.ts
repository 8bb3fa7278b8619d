import { loadSettings } from '../../../../src/config/settings.ts';
import type { SourceEvent } from '../../../../src/core/event.ts';
import { silentLog } from '../../../../src/core/log.ts';
import type { ReadRequest } from '../../../../src/core/source.ts';
import { openLive } from '../../../../src/operations/open.ts';
import type { PipelineOptions } from '../../../../src/pipeline/options.ts';
import type { Standin } from '../../../standin/index.ts';
import { ScriptedSource, timeOf } from '../../../support/events.ts';
import { eventually } from '../../../support/firn.ts';
import { sorted } from '../../history.ts';
import { DeliveryRig, login } from '../ingest/rig.ts';

type Script = readonly (readonly SourceEvent[])[];
type AfterCommit = (index: number) => Promise<void>;

/** Waits for the test after each transaction, while the pipeline goes on running. */
class SteppedSource extends ScriptedSource {
  readonly #afterCommit: AfterCommit;

  constructor(script: Script, afterCommit: AfterCommit) {
    super(script);
    this.#afterCommit = afterCommit;
  }

  override async *read(request: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    for await (const events of super.read(request)) {
      yield events;
      const [last] = events;
      if (last?.kind === 'commit') await this.#afterCommit(Number(last.position) - 1);
    }
  }
}

interface Reading {
  /** The index of the last transaction that the views claim to show. */
  readonly shown: number;
  /** Some of what they show is not merged. */
  readonly isOverlaid: boolean;
  readonly rows: string[];
}

export class LiveRig extends DeliveryRig {
  constructor(standin: Standin, properties: Record<string, string> = {}) {
    super(standin, { ...login(standin, true), 'firn.mode': 'merge', 'firn.live': 'true', ...properties });
  }

  async step(script: Script, afterCommit: AfterCommit, overrides: Partial<PipelineOptions> = {}): Promise<void> {
    const target = await this.open();
    const live = await openLive(loadSettings(this.config).settings, target, overrides.log ?? silentLog);
    try {
      await this.run(script, { target, live, source: new SteppedSource(script, afterCommit), ...overrides });
    } finally {
      await live?.close();
    }
  }

  /** The edge and a query's rows, from one statement. */
  async read(query: string): Promise<Reading> {
    const edge = 'DATE_PART(EPOCH_MICROSECOND, e.SOURCE_TIME) AS at, e.EDGE > e.MARK AS overlaid';
    const rows = await this.sql(
      `SELECT ${edge}, v.* FROM @_EDGE AS e LEFT JOIN (SELECT 1 AS one, q.* FROM (${query}) AS q) AS v ON TRUE`,
    );
    const [at, overlaid] = rows[0] ?? [];
    return {
      shown: at ? (Number(at) - timeOf(0)) / 1e6 : -1,
      isOverlaid: overlaid === 'true',
      rows: sorted(rows.filter(([, , one]) => one).map((row) => row.slice(3))),
    };
  }

  /** Reads until the views show the transaction. `each` gets every reading that succeeds. */
  async readAt(index: number, query: string, each: (reading: Reading) => void = () => {}): Promise<Reading> {
    return eventually(async () => {
      const reading = await this.read(query);
      each(reading);
      if (reading.shown < index) throw new Error(`the views show transaction ${reading.shown}, not ${index}`);
      return reading;
    }, 30_000);
  }
}
