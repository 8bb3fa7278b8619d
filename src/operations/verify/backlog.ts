import { FirnError } from '../../core/error.ts';
import type { Mapping, Source } from '../../core/source.ts';
import type { Target } from '../../core/target.ts';
import type { Observer } from '../../core/task.ts';
import { checkpointOf, type Stream } from './recheck.ts';

/**
 * Takes the place of the pipeline's stream while no daemon runs. It reads the changes after the checkpoint without
 * acknowledging them, so that a row whose change has not been applied yet is not reported as a difference.
 */
export class Backlog implements Stream {
  readonly #source: Source;
  readonly #mapping: Mapping;
  readonly #target: Target;
  #observer: Observer | undefined;

  constructor(source: Source, mapping: Mapping, target: Target) {
    this.#source = source;
    this.#mapping = mapping;
    this.#target = target;
  }

  watch(observer: Observer): string[] {
    this.#observer = observer;
    return [];
  }

  unwatch(): void {
    this.#observer = undefined;
  }

  async commit(): Promise<void> {
    const observer = this.#observer;
    if (!observer) return;
    const stored = await this.#target.peek();
    // Such a batch's changes are before the checkpoint, so no read would show them.
    if (stored?.isPending)
      throw new FirnError('BATCH_PENDING', `batch ${stored.checkpoint.batches} may not be in all its tables yet`);
    const { position, state } = stored?.checkpoint ?? (await checkpointOf(this.#target));
    const map = this.#mapping.open(state, (event) => observer.mapped(event));
    const reading = new AbortController();
    const request = { position, state, start: { kind: 'default' }, once: true, dryRun: true } as const;
    try {
      for await (const events of this.#source.read({ ...request, signal: reading.signal })) {
        for (const event of events) {
          observer.read(event);
          map(event);
        }
      }
    } finally {
      reading.abort();
      await this.#source.close();
    }
  }
}
