import type { Clock } from '../../../core/clock.ts';
import type { StoredFile } from '../../../storage/object-store.ts';

/** Only a file whose name firn could have written is ever removed, so that other files in the folder are safe. */
const STAGED = /^(\d{10,})-[0-9a-f]+\/[^/]+\.avro$/;
const MAX_SWEEP_INTERVAL = 3_600_000;
/** An orphan is a file of a batch that never committed. No batch takes this long, so an older file is not in use. */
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
   * The keys of the orphaned and expired files. Keys start at the pipeline's folder. A batch number is used again only
   * after a new claim of the checkpoint, which sweeps first. So a file numbered up to `committed` was applied.
   */
  sweep(files: readonly StoredFile[], committed = Number.POSITIVE_INFINITY): string[] {
    this.#sweptAt = this.#clock.now();
    const oldest = this.#sweptAt - Math.max(this.#keep ?? 0, this.shared ? ORPHAN_AGE : 0);
    const isOrphan = (key: string) => Number.parseInt(key, 10) > committed;
    const isRemovable = ({ key, modifiedAt }: StoredFile) =>
      modifiedAt < oldest || (!this.shared && (!this.keeps || isOrphan(key)));
    return files.filter((file) => isStaged(file.key) && isRemovable(file)).map(({ key }) => key);
  }
}
