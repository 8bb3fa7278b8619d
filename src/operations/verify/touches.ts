import type { SourceEvent } from '../../core/event.ts';
import { Cells, type Image } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import type { Observer } from '../../core/task.ts';
import type { Binding } from '../../schema/binding.ts';
import type { Identity } from './shape.ts';
import { isSameTable, type Subject } from './subject.ts';

const [own, other] = [new Cells(), new Cells()];
const EMPTY = Buffer.alloc(0);

/** Notes which suspects the stream changes. In any doubt, all of them count as changed. */
export class Touches implements Observer {
  readonly #subject: Subject;
  readonly #suspects: ReadonlySet<Identity>;
  readonly #touched = new Set<Identity>();
  /** For each of the stream's tables, the subject's binding that has the same columns; null if it is another table. */
  readonly #bindings = new WeakMap<Table, Binding | null>();
  #all = false;
  #truncated = false;

  constructor(subject: Subject, suspects: readonly Identity[]) {
    this.#subject = subject;
    this.#suspects = new Set(suspects);
  }

  has(identity: Identity): boolean {
    return this.#all || this.#touched.has(identity);
  }

  /** All count as changed, and not because they were: nothing can be said about the table. */
  get isBlind(): boolean {
    return this.#all && !this.#truncated;
  }

  read(event: SourceEvent): void {
    const isRow = 'after' in event && event.kind !== 'truncate' && event.kind !== 'copy';
    if (isRow || !('table' in event) || !event.table) return;
    const { table } = event;
    if (!this.#subject.sources.some((source) => isSameTable(table, source))) return;
    this.#all = true;
    if (event.kind === 'truncate') this.#truncated = true;
  }

  mapped(event: SourceEvent): void {
    if (this.#all || !('after' in event)) return;
    const binding = this.#bindingOf(event.table);
    if (!binding) return;
    if (event.before) this.#note(binding, event.before, event.after);
    if (event.after) this.#note(binding, event.after, event.before);
  }

  /** A cell that one image of an update leaves out is unchanged, and so is in the other. */
  #note(binding: Binding, image: Image, fallback: Image | null): void {
    const { shape, ordinals } = this.#subject;
    own.load(image);
    other.load(fallback ?? EMPTY);
    const row: (string | null | undefined)[] = [];
    for (const index of shape.key.length > 0 ? shape.key : ordinals.keys()) {
      const column = binding.ordinalOf.indexOf(ordinals[index] as number);
      const given = own.cell(column);
      const text = given === undefined ? other.cell(column) : given;
      if (text === undefined) this.#all = true;
      row[index] = shape.spell(index, typeof text === 'string' ? binding.fit(column, text).text : text);
    }
    const identity = shape.identity(row);
    if (this.#suspects.has(identity)) this.#touched.add(identity);
  }

  #bindingOf(table: Table): Binding | null {
    let binding = this.#bindings.get(table);
    if (binding !== undefined) return binding;
    const isFed = (mine: Table) => isSameTable(table, mine) && mine.target?.route === table.target?.route;
    binding = [...this.#subject.bindings.values()].find((each) => isFed(each.table)) ?? null;
    if (binding && outline(binding.table) !== outline(table)) this.#all = true;
    if ([...this.#subject.unmet.keys()].some(isFed)) this.#all = true;
    this.#bindings.set(table, binding);
    return binding;
  }
}

const outline = ({ columns, key }: Table) =>
  JSON.stringify([columns.filter(({ name }) => name !== '_FIRN_PARTIAL').map(({ name, type }) => [name, type]), key]);
