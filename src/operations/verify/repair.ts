import { FirnError } from '../../core/error.ts';
import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import { type Cell, imageOf } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import type { Binding } from '../../schema/binding.ts';
import type { ComparedTable, ExpectedRow } from './compared-table.ts';
import type { Difference } from './differences.ts';
import { digestOf, type Identity, type Row } from './shape.ts';

export type BadValuePolicy = 'keep' | 'record' | 'stop';

export interface HeldRow extends ExpectedRow {
  /** If its columns cannot hold one of its values: the row with that value made NULL or rounded. */
  readonly recorded: Row | undefined;
}

export interface Mismatch {
  readonly difference: Difference;
  readonly expected: HeldRow | undefined;
  readonly found: Row | undefined;
  /** `found` is what was stored for a source row with a bad value, in a table with no key. */
  readonly isStandIn: boolean;
}

const MISREAD = 'the target finds a row that seemed to be missing, so the comparison is not trusted';
const FILE = 'firn verify --repair';

/** Turns differences into the events that repair them. */
export class Repair {
  readonly #compared: ComparedTable;
  readonly #transaction: Transaction;
  readonly #onBadValue: BadValuePolicy;
  readonly #binding: Binding;

  constructor(compared: ComparedTable, now: number, onBadValue: BadValuePolicy) {
    this.#compared = compared;
    this.#transaction = { time: now * 1000 };
    this.#onBadValue = onBadValue;
    this.#binding = compared.sourceRows.values().next().value?.binding as Binding;
  }

  /**
   * Why each mismatch that cannot be repaired cannot. This is checked first, since a refused repair would stop the
   * pipeline.
   */
  async obstacles(mismatches: ReadonlyMap<Identity, Mismatch>): Promise<Map<Identity, string>> {
    const obstacles = new Map<Identity, string>();
    for (const [identity, mismatch] of mismatches) {
      const obstacle = this.#obstacleTo(mismatch);
      if (obstacle) obstacles.set(identity, obstacle);
    }
    const open = [...mismatches].filter(([identity]) => !obstacles.has(identity));
    if (await this.#wouldAddCopies(open.map(([, mismatch]) => mismatch)))
      for (const [identity] of open) obstacles.set(identity, MISREAD);
    return obstacles;
  }

  /**
   * With no key, a row that is wrongly taken for missing would be added once more by every repair. So the target is
   * asked whether it has the row, in a way that does not depend on how firn reads its values.
   */
  async #wouldAddCopies(mismatches: readonly Mismatch[]): Promise<boolean> {
    const { shape, stored } = this.#compared;
    if (shape.key.length > 0) return false;
    const missing = mismatches.filter(
      ({ difference, expected }) => difference.kind === 'missing' && !expected?.recorded,
    );
    const copies = await stored.copiesOf(missing.map(({ expected }) => (expected as HeldRow).row));
    return missing.some(({ difference }, index) => (copies[index] as number) > difference.copies.target);
  }

  #obstacleTo(mismatch: Mismatch): string | undefined {
    const { targetTable, shape, uncompared, currentState } = this.#compared;
    const { difference, expected, found } = mismatch;
    const { copies } = difference;
    if (currentState) return 'it is made from its change log; drop it, and restart firn to have it made again';
    if (targetTable.mode === 'append') return 'a change log is never rewritten; run firn resync';
    if (shape.key.length > 0 && copies.source > 1) return 'the source has several rows with this key';
    if (this.#isBarredByPolicy(mismatch)) return `it has a bad value, and firn.onBadValue is ${this.#onBadValue}`;
    if (!found || copies.target <= copies.source || (expected && shape.key.length > 0)) return undefined;
    if (shape.key.length === 0 && uncompared.length > 0)
      return 'with no key, it cannot be singled out; run firn resync';
    try {
      this.#binding.before(this.#removal(found), '');
      return undefined;
    } catch (error) {
      if (!(error instanceof FirnError)) throw error;
      // This binding knows no raw columns, and the pipeline's does.
      if (error.code === 'BAD_KEY' && this.#onBadValue === 'keep') return undefined;
      return `${error.message}; delete it with firn sql`;
    }
  }

  events(mismatches: readonly Mismatch[]): SourceEvent[] {
    const transaction = this.#transaction;
    const keyed = this.#compared.shape.key.length > 0;
    const requested = this.#compared.retyped;
    const tables = mismatches.length > 0 ? [...this.#compared.sourceRows.keys()] : [];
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

  /** Only `keep` can store a bad value exactly. `record` can still mend the rest of a row that has a key. */
  #isBarredByPolicy({ expected, found, isStandIn }: Mismatch): boolean {
    const { shape } = this.#compared;
    if (this.#onBadValue === 'keep') return false;
    if (!expected?.recorded) return isStandIn;
    const hasSameKey = shape.identity(expected.recorded) === shape.identity(expected.row);
    const isRecorded = found !== undefined && digestOf(found) === digestOf(expected.recorded);
    return this.#onBadValue === 'stop' || !hasSameKey || isRecorded;
  }

  #removal(found: Row): Change {
    const { table, ordinalOf } = this.#binding;
    const stored = this.#compared.stored.asStored(found);
    const cells = ordinalOf.map((ordinal): Cell => stored[this.#compared.ordinals.indexOf(ordinal)]);
    const [before, transaction] = [imageOf(cells), this.#transaction];
    return { kind: 'delete', table, before, after: null, transaction, file: FILE, offset: null };
  }
}
