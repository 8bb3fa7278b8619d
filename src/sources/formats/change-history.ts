import type { Micros } from '../../core/event.ts';

/** Each change takes three numbers in a history. */
const STRIDE = 3;
/** A connector makes the records of one log position within less time than this, and takes longer to restart. */
const RESTART_MICROS = 1_000_000;

/** What a change has in common with its duplicate. */
export interface Fingerprint {
  readonly time: Micros;
  /** The change's position in the source's log. Consecutive changes may share one. */
  readonly sequence: number | bigint;
  readonly digest: number;
  /** The change has no message key, so its history covers a whole table, and is sorted by commit time first. */
  readonly isKeyless: boolean;
  /** An identical change may still be a new one: a table with no key can get equal rows at one log position. */
  readonly mayHaveEqualRow: boolean;
  /** Changes when the connector restarts. */
  readonly producer: string | undefined;
  /** When the connector made the record, or 0. It shows a restart where there is no producer id. */
  readonly madeAt: Micros;
}

/** `ambiguous` could be a duplicate or an equal row. It is remembered as a duplicate. */
export type Classification = 'new' | 'ambiguous' | 'duplicate';

/** The latest changes that came with one message key. */
interface KeyHistory {
  /** Time, sequence and digest of each, in the order of `compare`. */
  readonly fingerprints: (number | bigint)[];
  /** While duplicates are arriving, the index in `fingerprints` of the one expected next. */
  cursor: number;
  /** How much of `fingerprints` dates from the older generation. */
  inherited: number;
  last: Fingerprint | undefined;
}

/**
 * The recent changes of one partition or trail, by key, for finding those that a connector sent again after a restart.
 *
 * A change is dropped only if exactly that change is remembered. An older change that is not remembered is applied, and
 * clears its key's history: the changes after it must then be applied again too, or the row would keep its old value.
 * A keyless change clears the history only if it is older than all of it.
 *
 * Memory is bounded by keeping two generations. When the recent one is full, the older one is dropped.
 */
export class ChangeHistory {
  readonly #capacity: number;
  readonly #onNewGeneration: () => void;
  #recent = new Map<number, KeyHistory>();
  #older = new Map<number, KeyHistory>();
  #count = 0;

  /** It remembers at least the last `capacity` changes. */
  constructor(capacity: number, onNewGeneration = () => {}) {
    this.#onNewGeneration = onNewGeneration;
    this.#capacity = capacity;
  }

  /** Compares a change with the history that `key` names, and adds it unless it is a duplicate. */
  classify(key: number, fingerprint: Fingerprint): Classification {
    const history = this.#historyOf(key);
    const { fingerprints, cursor, last } = history;
    history.last = fingerprint;
    let at = fingerprints.length;
    const isNewest = at === 0 || compare(fingerprints, at - STRIDE, fingerprint) < 0;
    if (!isNewest) {
      const isExpected = isAt(fingerprints, cursor, fingerprint);
      at = isExpected ? cursor : search(fingerprints, fingerprint);
      if (isAt(fingerprints, at, fingerprint)) {
        // An equal row can only follow at the same log position, from the same run of the connector.
        const continuesLast =
          last?.time === fingerprint.time &&
          last.sequence === fingerprint.sequence &&
          last.producer === fingerprint.producer;
        history.cursor = at + STRIDE;
        if (isExpected || !continuesLast || !fingerprint.mayHaveEqualRow) return 'duplicate';
        if (fingerprint.producer === undefined && !followsAtOnce(fingerprint, last)) return 'ambiguous';
        at = search(fingerprints, { ...fingerprint, digest: -1 });
      }
      const clearsHistory = !fingerprint.isKeyless || at === 0;
      if (clearsHistory) {
        fingerprints.length = 0;
        history.inherited = 0;
        at = 0;
      }
    }
    if (at === fingerprints.length) fingerprints.push(fingerprint.time, fingerprint.sequence, fingerprint.digest);
    else fingerprints.splice(at, 0, fingerprint.time, fingerprint.sequence, fingerprint.digest);
    history.cursor = -1;
    this.#count++;
    return 'new';
  }

  has(key: number, fingerprint: Fingerprint): boolean {
    const { fingerprints } = this.#historyOf(key);
    return isAt(fingerprints, search(fingerprints, fingerprint), fingerprint);
  }

  /** After this, any change with this key is new. */
  forget(key: number): void {
    for (const generation of [this.#recent, this.#older]) generation.delete(key);
  }

  forgetRange(from: number, to: number): void {
    for (const key of [...this.#recent.keys(), ...this.#older.keys()]) if (key >= from && key < to) this.forget(key);
  }

  #historyOf(key: number): KeyHistory {
    if (this.#count >= this.#capacity) {
      this.#older = this.#recent;
      this.#recent = new Map();
      this.#count = 0;
      this.#onNewGeneration();
    }
    let history = this.#recent.get(key);
    if (!history) {
      history = this.#older.get(key) ?? {
        fingerprints: [],
        cursor: 0,
        inherited: 0,
        last: undefined,
      };
      // Drop what is two generations old, or the history of a busy key would grow without end.
      history.fingerprints.splice(0, history.inherited);
      history.cursor -= history.inherited;
      history.inherited = history.fingerprints.length;
      this.#recent.set(key, history);
    }
    return history;
  }
}

function followsAtOnce({ madeAt }: Fingerprint, last: Fingerprint): boolean {
  return madeAt > last.madeAt && madeAt - last.madeAt < RESTART_MICROS;
}

function isAt(
  fingerprints: readonly (number | bigint)[],
  at: number,
  { time, sequence, digest }: Fingerprint,
): boolean {
  return fingerprints[at] === time && fingerprints[at + 1] === sequence && fingerprints[at + 2] === digest;
}

/**
 * Orders a stored change and a new one. One row's log positions always rise, even if a clock goes back. Across rows,
 * commit order can differ from log order, so keyless changes are ordered by time first.
 */
function compare(
  fingerprints: readonly (number | bigint)[],
  at: number,
  { time, sequence, isKeyless }: Fingerprint,
): number {
  const stored = fingerprints[at + 1] as number | bigint;
  return (isKeyless && (fingerprints[at] as number) - time) || Number(stored > sequence) - Number(stored < sequence);
}

/** The index of the first equal entry, or else the index at which to insert it. */
function search(fingerprints: readonly (number | bigint)[], fingerprint: Fingerprint): number {
  let low = 0;
  for (let high = fingerprints.length / STRIDE; low < high; ) {
    const middle = (low + high) >> 1;
    if (compare(fingerprints, middle * STRIDE, fingerprint) < 0) low = middle + 1;
    else high = middle;
  }
  let at = low * STRIDE;
  while (
    at < fingerprints.length &&
    compare(fingerprints, at, fingerprint) === 0 &&
    !isAt(fingerprints, at, fingerprint)
  )
    at += STRIDE;
  return at;
}
