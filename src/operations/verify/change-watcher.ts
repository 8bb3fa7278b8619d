import type { InvalidValue, SourceEvent } from '../../core/event.ts';
import { Cells, type Image } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import type { Observer } from '../../core/task.ts';
import { type ComparedTable, isSameTable } from './compared-table.ts';
import type { Identity } from './shape.ts';
import type { SourceRows } from './source-rows.ts';

const EMPTY = Buffer.alloc(0);

/** A row before or after a change. */
type Version = readonly [image: Image | null, invalidValues: readonly InvalidValue[] | undefined];

/** Records which suspect rows the stream changes. When it cannot tell, all of them count as changed. */
export class ChangeWatcher implements Observer {
  readonly #compared: ComparedTable;
  readonly #suspects: ReadonlySet<Identity>;
  readonly #changed = new Set<Identity>();
  /** For each of the stream's tables, how the compared table reads its rows. Null for an unrelated table. */
  readonly #sourceRows = new WeakMap<Table, SourceRows | null>();
  readonly #cells = new Cells();
  readonly #otherCells = new Cells();
  #allChanged = false;
  #truncated = false;

  constructor(compared: ComparedTable, suspects: readonly Identity[]) {
    this.#compared = compared;
    this.#suspects = new Set(suspects);
  }

  has(identity: Identity): boolean {
    return this.#allChanged || this.#changed.has(identity);
  }

  /** All suspects count as changed only because the watcher cannot tell, so nothing can be said about the table. */
  get isBlind(): boolean {
    return this.#allChanged && !this.#truncated;
  }

  read(event: SourceEvent): void {
    const isRow = 'after' in event && event.kind !== 'truncate' && event.kind !== 'copy';
    if (isRow || !('table' in event) || !event.table) return;
    const { table } = event;
    if (!this.#compared.sources.some((source) => isSameTable(table, source))) return;
    this.#allChanged = true;
    if (event.kind === 'truncate') this.#truncated = true;
  }

  mapped(event: SourceEvent): void {
    if (this.#allChanged || !('after' in event)) return;
    const rows = this.#sourceRowsOf(event.table);
    if (!rows) return;
    const before: Version = [event.before, event.invalidBefore];
    const after: Version = [event.after, event.invalidValues];
    if (event.before) this.#markChanged(rows, before, after);
    if (event.after) this.#markChanged(rows, after, before);
  }

  /** A cell that one image of an update leaves out is unchanged, and so is in the other. */
  #markChanged(rows: SourceRows, [image, invalid]: Version, [fallback, otherInvalid]: Version): void {
    const { shape } = this.#compared;
    const own = this.#cells.load(image ?? EMPTY);
    const other = this.#otherCells.load(fallback ?? EMPTY);
    const row: (string | null | undefined)[] = [];
    for (const index of shape.key.length > 0 ? shape.key : shape.columns.keys()) {
      const column = rows.columns[index] as number;
      const given = own.cell(column);
      row[index] =
        given === undefined
          ? rows.valueOf(index, other.cell(column), otherInvalid)
          : rows.valueOf(index, given, invalid);
      if (row[index] === undefined) this.#allChanged = true;
    }
    const identity = shape.identity(row);
    if (this.#suspects.has(identity)) this.#changed.add(identity);
  }

  #sourceRowsOf(table: Table): SourceRows | null {
    let rows = this.#sourceRows.get(table);
    if (rows !== undefined) return rows;
    const isSameRoute = (mine: Table) => isSameTable(table, mine) && mine.target?.route === table.target?.route;
    rows = [...this.#compared.sourceRows.values()].find(({ binding }) => isSameRoute(binding.table)) ?? null;
    if (rows && definitionOf(rows.binding.table) !== definitionOf(table)) this.#allChanged = true;
    if ([...this.#compared.unwritten.keys()].some(isSameRoute)) this.#allChanged = true;
    this.#sourceRows.set(table, rows);
    return rows;
  }
}

const definitionOf = ({ columns, key }: Table) =>
  JSON.stringify([columns.filter(({ name }) => name !== '_FIRN_PARTIAL').map(({ name, type }) => [name, type]), key]);
