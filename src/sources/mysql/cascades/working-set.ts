import type { Cell } from '../../../core/image.ts';
import { type Comparison, comparableText } from '../../../core/stored-rows.ts';
import type { Edge, TableNode } from './graph.ts';

/** Indexed as its table's columns are. It has at most those that `columnsOf` lists. */
export type Row = readonly Cell[];

/**
 * One text for the values of a foreign key, which is equal where the server finds them equal. Null if they refer to no
 * row, and undefined if firn cannot tell.
 */
export function referenceOf({ comparisons }: Edge, values: readonly Cell[]): string | null | undefined {
  if (values.includes(null)) return null;
  const texts = values.map((value, at) =>
    typeof value === 'string' && comparisons[at] ? comparableText(value, comparisons[at] as Comparison) : undefined,
  );
  return texts.includes(undefined) ? undefined : JSON.stringify(texts);
}

/** The known rows of one child table, indexed by each of its foreign keys. */
export class WorkingSet {
  /** The table has been truncated, so it has no other rows. */
  isComplete = false;
  readonly #key: readonly number[];
  readonly #rows = new Map<string, Row>();
  /** The rows under each result of `referenceOf`. */
  readonly #indexes: ReadonlyMap<Edge, Map<string | null | undefined, Set<Row>>>;

  constructor({ replica, toParents }: TableNode, rows: Iterable<Row>) {
    this.#key = replica?.table.key ?? [];
    this.#indexes = new Map(toParents.map((edge) => [edge, new Map()]));
    for (const row of rows) this.put(row);
  }

  /** The row that has the same key. */
  get(row: Row): Row | undefined {
    return this.#rows.get(this.#keyOf(row));
  }

  put(row: Row): void {
    this.remove(row);
    this.#rows.set(this.#keyOf(row), row);
    for (const bucket of this.#bucketsOf(row)) bucket.add(row);
  }

  /** Removes the row that has the same key. */
  remove(row: Row): void {
    const known = this.get(row);
    if (!known) return;
    this.#rows.delete(this.#keyOf(row));
    for (const bucket of this.#bucketsOf(known)) bucket.delete(known);
  }

  truncate(): void {
    this.#rows.clear();
    for (const index of this.#indexes.values()) index.clear();
    this.isComplete = true;
  }

  /** The rows that hold a reference. The set shrinks as they are changed. */
  referring(edge: Edge, reference: string): ReadonlySet<Row> {
    return this.#indexes.get(edge)?.get(reference) ?? new Set();
  }

  /** Whether some row may refer to any parent row, for all that firn can tell. */
  hasUnclearReference(edge: Edge): boolean {
    return Boolean(this.#indexes.get(edge)?.get(undefined)?.size);
  }

  #keyOf(row: Row): string {
    return JSON.stringify(this.#key.map((column) => row[column]));
  }

  *#bucketsOf(row: Row): Iterable<Set<Row>> {
    for (const [edge, index] of this.#indexes) {
      const values = edge.columns.map((column) => row[column]);
      // A partial update has left the foreign key alone, and no lookup has found the row, so no cascade reaches it here.
      if (values.every((value) => value === undefined)) continue;
      const reference = referenceOf(edge, values);
      const bucket = index.get(reference) ?? new Set();
      index.set(reference, bucket);
      yield bucket;
    }
  }
}
