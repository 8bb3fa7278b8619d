import type { Micros } from '../../core/event.ts';

const STRIDE = 3;

/** What a repeat of a change repeats. */
export interface Stamp {
  readonly time: Micros;
  /** Its place in the source's log. Neighbours may share one. */
  readonly sequence: number;
  readonly digest: number;
  /** It has no message key, so its history is a whole table's, in which commit times need not rise. */
  readonly isLoose: boolean;
  /** A change that is alike in all this may yet be another: a table with no key can get equal rows at one place. */
  readonly mayHaveTwin: boolean;
  /** A connector that restarts has another. */
  readonly producer: string | undefined;
}

/** `twin`: new, unless it is a repeat that cannot be told from an equal row. */
export type Verdict = 'new' | 'twin' | 'repeat';

/** The latest changes that came with one message key. */
interface History {
  /** Time, sequence and digest of each, in the order of `compare`. */
  readonly stamps: number[];
  /** While changes are being repeated, the one that should come next. */
  cursor: number;
  /** How much of `stamps` came from the generation before. */
  inherited: number;
  last: Stamp | undefined;
}

/**
 * Finds, within one partition, the changes that a connector sent again after a restart.
 *
 * A change is dropped only if the very same one is remembered. An older change that is not remembered is applied, and
 * makes its key's history void: the changes after it must then be applied again too, or the row would stay as it was
 * in the past. A loose change does that only if it is older than all of its history.
 */
export class Repeats {
  readonly #capacity: number;
  #recent = new Map<number, History>();
  #older = new Map<number, History>();
  #count = 0;

  /** It remembers at least the last `capacity` changes. */
  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** `key` names the history. */
  judge(key: number, stamp: Stamp): Verdict {
    const history = this.#historyOf(key);
    const { stamps, cursor, last } = history;
    history.last = stamp;
    let verdict: 'new' | 'twin' = 'new';
    let at = stamps.length;
    if (at > 0 && compare(stamps, at - STRIDE, stamp) >= 0) {
      const isExpected = isAt(stamps, cursor, stamp);
      at = isExpected ? cursor : search(stamps, stamp);
      if (isAt(stamps, at, stamp)) {
        const goesOn =
          last?.time === stamp.time && last.sequence === stamp.sequence && last.producer === stamp.producer;
        history.cursor = at + STRIDE;
        if (isExpected || !goesOn || !stamp.mayHaveTwin) return 'repeat';
        if (stamp.producer === undefined) verdict = 'twin';
        at = search(stamps, { ...stamp, digest: -1 });
      }
      if (!stamp.isLoose || at === 0) stamps.length = history.inherited = at = 0;
    }
    if (at === stamps.length) stamps.push(stamp.time, stamp.sequence, stamp.digest);
    else stamps.splice(at, 0, stamp.time, stamp.sequence, stamp.digest);
    history.cursor = -1;
    this.#count++;
    return verdict;
  }

  /** For a change that has no stamp. */
  forget(key: number): void {
    for (const generation of [this.#recent, this.#older]) generation.delete(key);
  }

  forgetRange(from: number, to: number): void {
    for (const key of [...this.#recent.keys(), ...this.#older.keys()]) if (key >= from && key < to) this.forget(key);
  }

  #historyOf(key: number): History {
    if (this.#count >= this.#capacity) [this.#older, this.#recent, this.#count] = [this.#recent, new Map(), 0];
    let history = this.#recent.get(key);
    if (!history) {
      history = this.#older.get(key) ?? {
        stamps: [],
        cursor: 0,
        inherited: 0,
        last: undefined,
      };
      // Or a key that is always among the recent ones would keep all its past.
      history.stamps.splice(0, history.inherited);
      history.cursor -= history.inherited;
      history.inherited = history.stamps.length;
      this.#recent.set(key, history);
    }
    return history;
  }
}

function isAt(stamps: readonly number[], at: number, { time, sequence, digest }: Stamp): boolean {
  return stamps[at] === time && stamps[at + 1] === sequence && stamps[at + 2] === digest;
}

/** One row's places in the log rise, though a clock may go back. Only among rows does commit order differ from theirs. */
function compare(stamps: readonly number[], at: number, { time, sequence, isLoose }: Stamp): number {
  return (isLoose && (stamps[at] as number) - time) || (stamps[at + 1] as number) - sequence;
}

/** Where a stamp first is, or else where it belongs. */
function search(stamps: readonly number[], stamp: Stamp): number {
  let low = 0;
  for (let high = stamps.length / STRIDE; low < high; ) {
    const middle = (low + high) >> 1;
    if (compare(stamps, middle * STRIDE, stamp) < 0) low = middle + 1;
    else high = middle;
  }
  let at = low * STRIDE;
  while (at < stamps.length && compare(stamps, at, stamp) === 0 && !isAt(stamps, at, stamp)) at += STRIDE;
  return at;
}
