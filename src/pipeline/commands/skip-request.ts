import { basename } from 'node:path';
import { FirnError } from '../../core/error.ts';

export interface Skipped {
  /** Of its first record. */
  readonly place: string;
  readonly records: number;
  readonly tables: readonly string[];
}

/** A request to skip one transaction: the one with a record at a place, or the one that follows the checkpoint. */
export class SkipRequest {
  /** Resolves once the target has committed the transaction's records as rejects. */
  readonly stored: Promise<Skipped>;
  /** Read nothing after the transaction. */
  readonly thenHold: boolean;
  status: 'looking' | 'found' | 'withdrawn' = 'looking';
  /** The place of the transaction's first record, once a later record of it has matched. */
  beginsAt: string | undefined;
  confirm: (skipped: Skipped) => void = () => {};
  readonly #typed: string;
  readonly #spellings: Set<string>;
  #reject: (error: FirnError) => void = () => {};

  /** `typed` is the place as the user gave it. */
  constructor(typed: string, thenHold: boolean) {
    this.#typed = typed.trim();
    this.#spellings = new Set([this.#typed, this.#typed.toUpperCase(), ...spellingsOf(this.#typed)]);
    this.thenHold = thenHold;
    this.stored = new Promise((resolve, reject) => {
      this.confirm = resolve;
      this.#reject = reject;
    });
  }

  namesCheckpoint(described: string | null): boolean {
    return described !== null && this.#spellings.has(described);
  }

  namesRecord(place: string): boolean {
    return place === this.beginsAt || spellingsOf(place).some((spelling) => this.#spellings.has(spelling));
  }

  /** Gives up, unless the transaction is already on its way to the rejects. */
  withdraw(): void {
    if (this.status !== 'looking') return;
    this.status = 'withdrawn';
    this.#reject(new FirnError('SKIP_NOT_FOUND', `no transaction came at ${this.#typed}; it may be applied already`));
  }

  close(): void {
    this.withdraw();
    this.#reject(new FirnError('REQUEST_INTERRUPTED', 'the pipeline stopped before it confirmed the skip'));
  }
}

/**
 * Every way to write a place: whole, as `file:offset` or `SEQNO:RBA`, or as a bare LSN. A place is text because users
 * copy it from an error into `firn skip`.
 */
function spellingsOf(place: string): string[] {
  const [, path, offset] = /^(.*?)(?:, line \d+)?,? \(?offset (\d+)\)?$/.exec(place) ?? [];
  if (path === undefined) return [place, place.replace(/^LSN /, '')];
  const file = basename(path).replace(/\.gz$/, '');
  const sequence = /^\w\w(\d{6}|\d{9})$/.exec(file)?.[1];
  return [place, `${path}:${offset}`, `${file}:${offset}`, ...(sequence ? [`${Number(sequence)}:${offset}`] : [])];
}
