import type { ColumnChange } from '../../../core/ddl.ts';
import type { StateEntry } from '../../../core/event.ts';
import { qualifiedName, type SourceName, type Table } from '../../../core/table.ts';
import { RecordFault } from '../../formats/fault.ts';
import { InferredColumns } from '../../formats/inferred-columns.ts';
import { JsonIndex, type JsonToken, NONE, ROOT } from '../../formats/json-index.ts';
import type { DecoderSettings } from '../../formats/record.ts';
import { type ColumnBinding, type RowTokens, rowTokensOf } from '../../formats/row.ts';

/** What firn uses of a stream's object metadata. That has no SQL types, so types are still inferred from the values. */
interface TableMetadata {
  readonly columns: readonly string[];
  /** Undefined if no column is marked. Empty if the marks show that the table has no real key. */
  readonly keys?: readonly string[];
  /** DDL has changed the table since, so `columns` lists only the key. */
  readonly outdated?: true;
}

/**
 * One table of a Data Stream. Its metadata is kept in a state entry, as a server need not send it again after a resume.
 */
export class StreamTable {
  readonly name: SourceName;
  readonly wanted: boolean;
  readonly #keysDeclared: boolean;
  readonly #stateKey: string;
  #storedText: string | undefined;
  #text: string | undefined;
  #metadata: TableMetadata | undefined;
  #rows: InferredColumns;
  #declared: { readonly of: ColumnBinding; readonly table: Table } | undefined;

  constructor(name: SourceName, { selection, state }: DecoderSettings) {
    this.name = name;
    this.wanted = selection.table(name);
    this.#keysDeclared = selection.keys?.(name) !== undefined;
    this.#stateKey = `datastream:table:${qualifiedName(name)}`;
    this.#rows = new InferredColumns(name, { wholeRows: false });
    this.#storedText = state?.get(this.#stateKey);
    if (this.#storedText) this.#adopt(JSON.parse(this.#storedText));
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

  /** DDL has changed or dropped the table. Only its key is kept, until the server describes it again. */
  forgetColumns(changes: readonly ColumnChange[]): void {
    const newName = (key: string) => {
      const change = changes.find(({ kind, name }) => kind !== 'add' && name.toUpperCase() === key.toUpperCase());
      return change?.kind === 'change' ? change.newName : change ? undefined : key;
    };
    const renamed = this.#metadata?.keys?.map(newName);
    const keys = renamed?.every((key) => key !== undefined) ? renamed : undefined;
    this.#text = undefined;
    this.#adopt({ columns: keys ?? [], keys, outdated: true });
  }

  /** DDL has given this name to another table. */
  takeOver(renamed: StreamTable): void {
    if (renamed.#metadata) this.#adopt(renamed.#metadata);
    else this.forgetColumns([]);
    renamed.forgetColumns([]);
  }

  /** The state entry to emit before the next change, if the metadata has changed. */
  takeStateEntry(): StateEntry | undefined {
    if (this.#text === this.#storedText) return undefined;
    this.#storedText = this.#text;
    return { kind: 'state', key: this.#stateKey, value: this.#text ?? null };
  }

  /** Loads a record's rows. `listed` is the key that the record itself names. */
  load(
    json: JsonIndex,
    operation: RowTokens['kind'] | 'upsert',
    before: JsonToken,
    after: JsonToken,
    listed: RowTokens['keys'],
  ) {
    const keys = this.#metadata?.keys ?? listed;
    let rows = rowTokensOf(json, operation === 'upsert' ? 'update' : operation, before, after, keys);
    let binding = this.#rows.load(json, rows);
    // An old row may show a key change, and a column that is left out must keep its value: both need an update.
    if (operation === 'upsert' && !rows.before && binding.ids.every((id) => binding.after.get(id) !== NONE)) {
      rows = { ...rows, kind: 'insert' };
      binding = this.#rows.load(json, rows);
      if (binding.table.key?.length === 0 && !this.#keysDeclared) {
        const fix = `Declare its key with firn.table.${this.name.schema}.${this.name.name}.keys.`;
        throw new RecordFault('An upsert cannot tell which row it replaces, as the table has no key', undefined, fix);
      }
    }
    return { rows, binding, table: this.#tableOf(binding) };
  }

  #tableOf(binding: ColumnBinding): Table {
    if (!this.#metadata || this.#metadata.outdated) return binding.table;
    if (this.#declared?.of !== binding)
      this.#declared = { of: binding, table: { ...binding.table, shape: 'declared' } };
    return this.#declared.table;
  }

  #adopt(metadata: TableMetadata): void {
    const text = JSON.stringify(metadata);
    if (text === this.#text) return;
    // A row of NULLs gives the reader every column, in order, and no type.
    const blank = Buffer.from(`{${metadata.columns.map((name) => `${JSON.stringify(name)}:null`)}}`);
    const json = new JsonIndex();
    json.parse(blank, 0, blank.length);
    const rows = new InferredColumns(this.name, { wholeRows: false });
    rows.load(json, { kind: metadata.outdated ? 'update' : 'insert', before: NONE, after: ROOT, keys: metadata.keys });
    [this.#rows, this.#metadata, this.#text] = [rows, metadata, text];
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
