import type { StateEntry } from '../../core/event.ts';
import { qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import { RecordFault } from './fault.ts';
import { InferredRows } from './inferred-rows.ts';
import type { DecoderSettings } from './record.ts';
import { type Layout, type Rows, rowsOf } from './row.ts';
import { NONE, ROOT, Tape, type Token } from './tape.ts';

/** What object metadata is good for: it has no SQL types, so those are still inferred from the values. */
interface Definition {
  readonly columns: readonly string[];
  /** Undefined if no column is marked. Empty if the marks show that the table has no real key. */
  readonly keys?: readonly string[];
}

/** One table of a Data Stream. Its metadata is kept in a note, as a server need not send it again after a resume. */
export class StreamTable {
  readonly name: SourceName;
  readonly wanted: boolean;
  readonly #keysDeclared: boolean;
  readonly #noteKey: string;
  #noted: string | undefined;
  #text: string | undefined;
  #definition: Definition | undefined;
  #rows: InferredRows;
  #declared: { readonly of: Layout; readonly table: Table } | undefined;

  constructor(name: SourceName, { selection, state }: DecoderSettings) {
    this.name = name;
    this.wanted = selection.table(name);
    this.#keysDeclared = selection.keys?.(name) !== undefined;
    this.#noteKey = `datastream:table:${qualifiedName(name)}`;
    this.#rows = new InferredRows(name, { wholeRows: false });
    this.#noted = state?.get(this.#noteKey);
    if (this.#noted) this.#adopt(JSON.parse(this.#noted));
  }

  /** Takes the `columns` of an object metadata record. */
  describe(columns: unknown): void {
    if (!isObject(columns) || Object.keys(columns).length === 0) {
      throw new RecordFault(`The metadata of ${qualifiedName(this.name)} has no object "columns"`);
    }
    const names = Object.keys(columns);
    const has = (flag: string) => (name: string) => {
      const column = columns[name];
      return isObject(column) && String(column[flag]) === 'true';
    };
    const keys = names.filter(has('key'));
    // GoldenGate calls every column a key when a table has none. A primary key of one column cannot be null.
    const keyless = keys.length === names.length && (keys.length > 1 || keys.some(has('null')));
    this.#adopt({ columns: names, keys: keyless ? [] : keys.length > 0 ? keys : undefined });
  }

  /** The note that the next change must carry, if the definition has changed. */
  takeNote(): StateEntry | undefined {
    if (this.#text === this.#noted) return undefined;
    this.#noted = this.#text;
    return { kind: 'state', key: this.#noteKey, value: this.#text ?? null };
  }

  /** Loads a record's rows. `listed` is the key that the record itself names. */
  load(tape: Tape, operation: Rows['kind'] | 'upsert', before: Token, after: Token, listed: Rows['keys']) {
    const keys = this.#definition?.keys ?? listed;
    let rows = rowsOf(tape, operation === 'upsert' ? 'update' : operation, before, after, keys);
    let layout = this.#rows.load(tape, rows);
    // An old row may show a key change, and a column that is left out must keep its value: both need an update.
    if (operation === 'upsert' && !rows.before && layout.ids.every((id) => layout.after.get(id) !== NONE)) {
      rows = { ...rows, kind: 'insert' };
      layout = this.#rows.load(tape, rows);
      if (layout.table.key?.length === 0 && !this.#keysDeclared) {
        const fix = `Declare its key with firn.table.${this.name.schema}.${this.name.name}.keys.`;
        throw new RecordFault('An upsert cannot tell which row it replaces, as the table has no key', undefined, fix);
      }
    }
    return { rows, layout, table: this.#tableOf(layout) };
  }

  #tableOf(layout: Layout): Table {
    if (!this.#definition) return layout.table;
    if (this.#declared?.of !== layout) this.#declared = { of: layout, table: { ...layout.table, shape: 'declared' } };
    return this.#declared.table;
  }

  #adopt(definition: Definition): void {
    const text = JSON.stringify(definition);
    if (text === this.#text) return;
    // A row of NULLs gives the reader every column, in order, and no type.
    const blank = Buffer.from(`{${definition.columns.map((name) => `${JSON.stringify(name)}:null`)}}`);
    const tape = new Tape();
    tape.parse(blank, 0, blank.length);
    const rows = new InferredRows(this.name, { wholeRows: false });
    rows.load(tape, { kind: 'insert', before: NONE, after: ROOT, keys: definition.keys });
    [this.#rows, this.#definition, this.#text] = [rows, definition, text];
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
