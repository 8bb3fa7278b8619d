import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Commit, Position, SourceEvent, Transaction } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { SourceStatus } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import type { Bell } from './bell.ts';
import { Copier, type CopyJob } from './copier.ts';
import type { CopyRequests } from './requests.ts';

/** What the parts of one read of a database share. */
export interface CopyScope {
  readonly requests: CopyRequests;
  readonly log: Log;
  readonly dryRun: boolean;
  /** Aborts when the read ends, for whatever reason. */
  readonly signal: AbortSignal;
  /** Wakes the read's loop. */
  readonly bell: Bell;
}

/** A publish waits at most this long for others to share its commit. */
const PATIENCE = 5000;

/** For events that come from the catalog or a snapshot rather than from a transaction. */
export function outside(): Transaction {
  return { time: Date.now() * 1000 };
}

/** Yields a transaction and waits until the target has committed it, or the read is abandoned. */
export async function* store(
  scope: CopyScope,
  events: SourceEvent[],
  position: Position | null,
): AsyncGenerator<SourceEvent[]> {
  let isStored = scope.dryRun;
  const onStored = () => {
    isStored = true;
    scope.bell.ring();
  };
  yield [...events, { kind: 'commit', position, time: null, urgent: !scope.dryRun, onStored }];
  while (!isStored && !scope.signal.aborted) await scope.bell.wait(1000);
  scope.signal.throwIfAborted();
}

/** Runs one round of copies at a time beside a stream, and keeps each finished copy until it can be published. */
export class Rounds<Job extends CopyJob> {
  /** For the spools of this read. */
  readonly folder: string;
  readonly #scope: CopyScope;
  #copier: Copier<Job> | undefined;
  #finished: Job[] = [];
  /** When the oldest publish that has not been urged to commit was made. */
  #unurgedSince: number | undefined;

  /** `parent` is this pipeline's alone. Whatever an earlier read left there is removed. */
  constructor(scope: CopyScope, parent: string) {
    this.#scope = scope;
    if (!scope.dryRun) rmSync(parent, { recursive: true, force: true });
    this.folder = join(parent, crypto.randomUUID());
  }

  get running(): boolean {
    return this.#copier !== undefined;
  }

  get idle(): boolean {
    return !this.#copier && this.#finished.length === 0 && this.#unurgedSince === undefined;
  }

  get progress(): SourceStatus['copies'] {
    return this.#copier?.progress;
  }

  protected run(jobs: AsyncIterable<Job>): void {
    this.#copier = new Copier(jobs, this.#scope.bell.ring);
  }

  /** Logs the start of a copy. `reason` is why the table is copied again, if it is. */
  protected announce(table: Table, reason: string | undefined): void {
    const name = qualifiedName(table);
    if (reason === undefined) this.#scope.log.info({ table: name }, `copying ${name}`);
    else this.#scope.log.warn({ table: name, reason }, `copying ${name} again: ${reason}`);
  }

  /** Yields whole transactions: some copied rows, and the publish of each finished copy that is due. */
  protected async *handOver(
    isDue: (job: Job) => boolean,
    publish: (job: Job) => AsyncIterable<readonly SourceEvent[]>,
  ): AsyncGenerator<readonly SourceEvent[]> {
    const next = this.#copier?.take();
    if (next) this.#scope.bell.ring();
    if (next && 'finished' in next) this.#finished.push(next.finished);
    else if (next) yield next;
    if (this.#copier?.exhausted) this.#copier = undefined;

    const due = this.#finished.filter(isDue);
    this.#finished = this.#finished.filter((job) => !due.includes(job));
    for (const job of due) yield* publish(job);

    if (this.#unurgedSince === undefined || (this.#copier && Date.now() - this.#unurgedSince < PATIENCE)) return;
    this.#unurgedSince = undefined;
    yield [{ kind: 'commit', position: null, time: null, urgent: !this.#scope.dryRun }];
  }

  /** The commit that ends a publish. It fulfils the requests for `id` up to `answered`. */
  protected ending(table: Table, id: string, answered: number, position: Position): Commit {
    const onStored = () => {
      this.#scope.log.info({ table: qualifiedName(table) }, `${qualifiedName(table)} is copied`);
      this.#scope.requests.fulfil(id, answered);
    };
    this.#unurgedSince ??= Date.now();
    return { kind: 'commit', position, time: null, onStored };
  }

  close(): void {
    this.#copier?.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
