import { FirnError } from '../../core/error.ts';
import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import { type Cell, imageOf } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import type { Binding } from '../../schema/binding.ts';
import type { ComparedTable, ExpectedRow } from './compared-table.ts';
import type { Difference } from './differences.ts';
import type { Row } from './shape.ts';

export interface Mismatch {
  readonly difference: Difference;
  readonly expected: ExpectedRow | undefined;
  readonly found: Row | undefined;
}

const FILE = 'firn verify --repair';

/** Turns differences into the events that repair them. */
export class Repair {
  readonly #compared: ComparedTable;
  readonly #transaction: Transaction;
  readonly #stopsOnBadValue: boolean;
  readonly #binding: Binding;

  constructor(compared: ComparedTable, now: number, stopsOnBadValue: boolean) {
    this.#compared = compared;
    this.#transaction = { time: now * 1000 };
    this.#stopsOnBadValue = stopsOnBadValue;
    this.#binding = compared.bindings.values().next().value as Binding;
  }

  /**
   * Why a difference cannot be repaired, if it cannot. This is checked first, since a refused repair would stop the
   * pipeline.
   */
  whyUnrepairable({ difference: { copies }, expected, found }: Mismatch): string | undefined {
    const { targetTable, shape, uncompared } = this.#compared;
    if (targetTable.mode === 'append') return 'a change log is never rewritten; run firn resync';
    if (shape.key.length > 0 && copies.source > 1) return 'the source has several rows with this key';
    if (expected?.hasBadValue && this.#stopsOnBadValue) return 'it has a bad value, and firn.onBadValue is stop';
    if (!found || copies.target <= copies.source || (expected && shape.key.length > 0)) return undefined;
    if (shape.key.length === 0 && uncompared.length > 0)
      return 'with no key, it cannot be singled out; run firn resync';
    try {
      this.#binding.before(this.#removal(found), '');
      return undefined;
    } catch (error) {
      if (!(error instanceof FirnError)) throw error;
      return `${error.message}; delete it with firn sql`;
    }
  }

  events(mismatches: readonly Mismatch[]): SourceEvent[] {
    const transaction = this.#transaction;
    const keyed = this.#compared.shape.key.length > 0;
    const requested = this.#compared.retyped;
    const tables = mismatches.length > 0 ? [...this.#compared.bindings.keys()] : [];
    const events = tables.map((table): SourceEvent => ({ kind: 'define', table, transaction, requested }));
    const replaced = new Map<Table, Change[]>();
    for (const { difference, expected, found } of mismatches) {
      const { source, target } = difference.copies;
      const write = (kind: Change['kind']): Change => {
        const { change } = expected as ExpectedRow;
        return { ...change, kind, transaction, file: FILE };
      };
      if (!keyed) {
        const change = source > target ? write('insert') : this.#removal(found as Row);
        for (let copy = Math.abs(source - target); copy > 0; copy--) events.push(change);
      } else if (source === 0) events.push(this.#removal(found as Row));
      // An update keeps the columns that only the target has, which an insert would reset.
      else if (target <= 1) events.push(write(target === 0 ? 'read' : 'update'));
      else {
        const copy = write('copy');
        if (!replaced.get(copy.table)?.push(copy)) replaced.set(copy.table, [copy]);
      }
    }
    // A merge would update every copy of a duplicated row. A partial publish deletes them all and inserts one.
    return [
      ...events,
      ...[...replaced].flatMap(([table, rows]): SourceEvent[] => [
        { kind: 'copyStart', table, transaction, requested: true },
        ...rows,
        { kind: 'publish', table, transaction, partial: true },
      ]),
    ];
  }

  #removal(found: Row): Change {
    const { table, ordinalOf } = this.#binding;
    const cells = ordinalOf.map((ordinal): Cell => found[this.#compared.ordinals.indexOf(ordinal)]);
    const [before, transaction] = [imageOf(cells), this.#transaction];
    return { kind: 'delete', table, before, after: null, transaction, file: FILE, offset: null };
  }
}
