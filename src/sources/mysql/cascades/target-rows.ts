import { concerning } from '../../../core/error.ts';
import type { ColumnFilter, Comparison, StoredRows, TargetLookup } from '../../../core/stored-rows.ts';
import { columnsOf, type Edge, type Replica, type TableNode, type Trigger } from './graph.ts';
import type { Row } from './working-set.ts';

/** The most rows that one simulation takes from the target. */
const MAX_ROWS = 250_000;

/** The child rows that a simulation needs, as the target had them before its first event. */
export class TargetRows {
  readonly #lookup: TargetLookup | undefined;
  readonly #opened = new Map<TableNode, StoredRows | undefined>();
  readonly #rows = new Map<TableNode, Row[]>();
  readonly #failed = new Set<TableNode>();
  /** By edge: the references whose rows have been asked for, and those that have yet to be. */
  readonly #asked = new Map<Edge, Set<string>>();
  readonly #needed = new Map<Edge, string[]>();
  #count = 0;

  /** With no `lookup`, no table's rows can be had. */
  constructor(lookup: TargetLookup | undefined) {
    this.#lookup = lookup;
  }

  get isLacking(): boolean {
    return this.#needed.size > 0;
  }

  /** A row that several lookups found comes more than once. */
  rowsOf(node: TableNode): readonly Row[] {
    return this.#rows.get(node) ?? [];
  }

  /** Why a table's rows cannot be changed in this way, so far as lookups have shown. */
  obstacleOf(node: TableNode, effect: Trigger): string | undefined {
    if (!this.#opened.has(node)) return undefined;
    const stored = this.#opened.get(node);
    if (!stored) return 'the target does not hold its keys as the source does';
    if (this.#failed.has(node)) return 'the rows are too many to look up, or some were logged in part';
    return effect === 'update' && !stored.takesPartialUpdates ? 'the target needs whole rows' : undefined;
  }

  /** `reference` is a result of `referenceOf`. */
  need(edge: Edge, reference: string): void {
    const asked = this.#asked.get(edge) ?? new Set();
    if (asked.has(reference)) return;
    this.#asked.set(edge, asked.add(reference));
    if (!this.#needed.get(edge)?.push(reference)) this.#needed.set(edge, [reference]);
  }

  /** Reads what is needed, with one query for each foreign key. */
  async fetch(): Promise<void> {
    for (const [edge, references] of this.#needed) {
      const { child, columns, comparisons } = edge;
      const tuples = references.map((reference): string[] => JSON.parse(reference));
      const filters = columns.map((column, at) => ({
        column,
        comparison: comparisons[at] as Comparison,
        values: [...new Set(tuples.map((tuple) => tuple[at] as string))],
      }));
      const rows = await this.#find(child, filters);
      if (rows) this.#rows.set(child, this.rowsOf(child).concat(rows));
      else this.#failed.add(child);
      this.#count += rows?.length ?? 0;
    }
    this.#needed.clear();
  }

  /** If the target refuses to show a child's rows, that blocks the child alone. */
  async #find(node: TableNode, filters: readonly ColumnFilter[]): Promise<Row[] | undefined> {
    const { table } = node.replica as Replica;
    try {
      if (!this.#opened.has(node)) this.#opened.set(node, await this.#lookup?.open(table, columnsOf(node)));
      return await this.#opened.get(node)?.find(filters, MAX_ROWS - this.#count);
    } catch (error) {
      throw concerning(error, table);
    }
  }
}
