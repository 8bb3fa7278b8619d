import type { Clock } from '../../../core/clock.ts';
import type { StoredFile } from '../../../storage/object-store.ts';

/** Only a name that firn could have written is ever removed, so that a stranger's file in the folder survives. */
const STAGED = /^(\d{10,})-[0-9a-f]+\/[^/]+\.avro$/;
const MAX_SWEEP_INTERVAL = 3_600_000;
/** Longer than any batch takes. */
const ORPHAN_AGE = 6 * 3_600_000;

/** Whether a path, from the pipeline's folder on, is that of a batch's file. */
export function isStaged(path: string): boolean {
  return STAGED.test(path);
}

/** Decides which staged files may go. */
export class Retention {
  /** Other writers may have batches under way, so an orphan is known only by its age. */
  readonly shared: boolean;
  readonly #keep: number | undefined;
  readonly #clock: Clock;
  #sweptAt = Number.NEGATIVE_INFINITY;

  /** `keep` is how many milliseconds an applied file stays. */
  constructor(keep: number | undefined, clock: Clock, shared = false) {
    this.shared = shared;
    this.#keep = keep;
    this.#clock = clock;
  }

  get keeps(): boolean {
    return this.#keep !== undefined;
  }

  /** A sweep lists every kept file, which is too much work for each batch. */
  get due(): boolean {
    return this.#clock.now() - this.#sweptAt >= Math.min((this.#keep ?? 0) / 10, MAX_SWEEP_INTERVAL);
  }

  /**
   * The orphans and the expired among `files`, whose keys start at the pipeline's folder. A batch's number is used
   * again only after a claim, which sweeps first: so a file up to the `committed` batch is one that was applied.
   */
  sweep(files: readonly StoredFile[], committed = Number.POSITIVE_INFINITY): string[] {
    this.#sweptAt = this.#clock.now();
    const oldest = this.#sweptAt - Math.max(this.#keep ?? 0, this.shared ? ORPHAN_AGE : 0);
    const goes = ({ key, modifiedAt }: StoredFile) =>
      modifiedAt < oldest || (!this.shared && (!this.keeps || Number.parseInt(key, 10) > committed));
    return files.filter((file) => isStaged(file.key) && goes(file)).map(({ key }) => key);
  }
}
