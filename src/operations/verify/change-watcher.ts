import type { SourceEvent } from '../../core/event.ts';
import { Cells, type Image } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import type { Observer } from '../../core/task.ts';
import type { Binding } from '../../schema/binding.ts';
import { type ComparedTable, isSameTable } from './compared-table.ts';
import type { Identity } from './shape.ts';

const EMPTY = Buffer.alloc(0);

/** Records which suspect rows the stream changes. When it cannot tell, all of them count as changed. */
export class ChangeWatcher implements Observer {
  readonly #compared: ComparedTable;
  readonly #suspects: ReadonlySet<Identity>;
  readonly #changed = new Set<Identity>();
  /** For each of the stream's tables, the compared table's binding for it. Null for an unrelated table. */
  readonly #bindings = new WeakMap<Table, Binding | null>();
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
    const binding = this.#bindingOf(event.table);
    if (!binding) return;
    if (event.before) this.#markChanged(binding, event.before, event.after);
    if (event.after) this.#markChanged(binding, event.after, event.before);
  }

  /** A cell that one image of an update leaves out is unchanged, and so is in the other. */
  #markChanged(binding: Binding, image: Image, fallback: Image | null): void {
    const { shape, ordinals } = this.#compared;
    const own = this.#cells.load(image);
    const other = this.#otherCells.load(fallback ?? EMPTY);
    const row: (string | null | undefined)[] = [];
    for (const index of shape.key.length > 0 ? shape.key : ordinals.keys()) {
      const column = binding.ordinalOf.indexOf(ordinals[index] as number);
      const given = own.cell(column);
      const text = given === undefined ? other.cell(column) : given;
      if (text === undefined) this.#allChanged = true;
      row[index] = shape.normalize(index, typeof text === 'string' ? binding.coerce(column, text).text : text);
    }
    const identity = shape.identity(row);
    if (this.#suspects.has(identity)) this.#changed.add(identity);
  }

  #bindingOf(table: Table): Binding | null {
    let binding = this.#bindings.get(table);
    if (binding !== undefined) return binding;
    const isSameRoute = (mine: Table) => isSameTable(table, mine) && mine.target?.route === table.target?.route;
    binding = [...this.#compared.bindings.values()].find((each) => isSameRoute(each.table)) ?? null;
    if (binding && definitionOf(binding.table) !== definitionOf(table)) this.#allChanged = true;
    if ([...this.#compared.unwritten.keys()].some(isSameRoute)) this.#allChanged = true;
    this.#bindings.set(table, binding);
    return binding;
  }
}

const definitionOf = ({ columns, key }: Table) =>
  JSON.stringify([columns.filter(({ name }) => name !== '_FIRN_PARTIAL').map(({ name, type }) => [name, type]), key]);
