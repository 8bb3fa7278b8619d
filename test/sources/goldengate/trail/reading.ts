import { setTimeout as sleep } from 'node:timers/promises';
import { type Clock, systemClock } from '../../../../src/core/clock.ts';
import { FirnError } from '../../../../src/core/error.ts';
import type { Change, Position, SourceEvent } from '../../../../src/core/event.ts';
import { cellsOf } from '../../../../src/core/image.ts';
import type { Start } from '../../../../src/core/source.ts';
import { type TrailSettings, TrailSource } from '../../../../src/sources/goldengate/trail/source.ts';
import { EVERYTHING, warningsInto } from '../../formats/records.ts';

export interface Plan extends Partial<TrailSettings> {
  readonly position?: Position | null;
  readonly start?: Start;
}

/** One read of a trail, and what a pipeline would make of it. Its clock moves only when the source sleeps. */
export class Reading implements AsyncDisposable {
  readonly source: TrailSource;
  readonly events: SourceEvent[] = [];
  readonly warnings: string[] = [];
  readonly done: Promise<this>;
  error: FirnError | undefined;
  readonly #stop = new AbortController();
  #now = 0;
  #ended = false;
  #whileAsleep: (() => void) | undefined;

  constructor(path: string, { position = null, start = { kind: 'default' }, ...settings }: Plan = {}, once = false) {
    const clock: Clock = {
      ...systemClock,
      now: () => this.#now,
      sleep: async (ms) => {
        await sleep(1);
        this.#whileAsleep?.();
        this.#whileAsleep = undefined;
        this.#now += ms;
      },
    };
    this.source = new TrailSource({
      path,
      selection: EVERYTHING,
      log: warningsInto(this.warnings),
      clock,
      ...settings,
    });
    const request = { position, start, state: new Map(), once, dryRun: false, signal: this.#stop.signal };
    this.done = this.#collect(this.source.read(request));
  }

  async #collect(chunks: AsyncIterable<readonly SourceEvent[]>): Promise<this> {
    try {
      for await (const chunk of chunks) for (const event of chunk) this.events.push(event);
    } catch (error) {
      if (!(error instanceof FirnError)) throw error;
      this.error = error;
    } finally {
      this.#ended = true;
    }
    return this;
  }

  /** Resolves once the source has been idle for `ms` more of its own time, or has ended. */
  async idle(ms = 300): Promise<this> {
    for (const until = this.#now + ms; this.#now < until && !this.#ended; ) await sleep(1);
    return this;
  }

  /** Runs `work` between two looks at the trail, so that the source sees all of it at once, and then idles. */
  betweenPolls(work: () => void): Promise<this> {
    this.#whileAsleep = work;
    return this.idle();
  }

  /** The changes of each committed transaction that has any. */
  get transactions(): Change[][] {
    const committed: Change[][] = [];
    let open: Change[] = [];
    for (const event of this.events) {
      if ('after' in event) open.push(event);
      if (event.kind === 'commit' && open.length > 0) committed.push(open);
      if (event.kind === 'commit' || event.kind === 'abort') open = [];
    }
    return committed;
  }

  /** The first column of each committed change, by transaction. */
  get ids(): number[][] {
    const idOf = ({ before, after }: Change) => Number(cellsOf(after ?? before ?? Buffer.alloc(0))[0]);
    return this.transactions.map((changes) => changes.map(idOf));
  }

  /** Each committed change as its kind and its cells before and after. */
  get changes(): unknown[][] {
    return this.transactions
      .flat()
      .map(({ kind, table, before, after }) => [
        kind,
        ...[before, after].map((image) => image && cellsOf(image, table.columns.length)),
      ]);
  }

  get commits() {
    return this.events.filter((event) => event.kind === 'commit');
  }

  get position(): Position | null {
    return this.commits.at(-1)?.position ?? null;
  }

  get badRecords() {
    return this.events.filter((event) => event.kind === 'badRecord');
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort();
    await this.done;
  }
}

export function readOnce(path: string, plan?: Plan): Promise<Reading> {
  return new Reading(path, plan, true).done;
}

export function insert(id: number, members: object = {}): object {
  const after = { ID: id, NAME: `row ${id}` };
  return { table: 'APP.T', op_type: 'I', op_ts: '2024-01-01 00:00:00', primary_keys: ['ID'], after, ...members };
}
