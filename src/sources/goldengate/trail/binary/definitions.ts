import { isUtf8 } from 'node:buffer';
import { type Selection, usesColumn } from '../../../../core/source.ts';
import { qualifiedName, type SourceName, type Table } from '../../../../core/table.ts';
import { RecordFault } from '../../../formats/fault.ts';
import { doubtOfListedKey } from '../../../formats/listed-key.ts';
import { MAX_COLUMNS, tooManyColumns } from '../../../formats/members.ts';
import { parseTableName } from '../../../formats/table-name.ts';
import { encodingOf } from '../charset.ts';
import { trailError } from '../errors.ts';
import type { FileHeader } from './file-header.ts';
import type { TrailRecord } from './record.ts';
import { decodeText } from './text.ts';
import { type ByteOrder, damaged, inEitherOrder, tokensOf, unsupported } from './tokens.ts';
import { type ColumnSpec, charWidthOf, columnDecoderOf, lobLikelihoodOf, type ValueReader } from './values.ts';

const KIND = { database: 1, table: 2, reference: 3 };
const DATABASE_DEFAULT = 0xffffffff;
const ATTRIBUTES = 44;

export interface TableDefinition {
  readonly table: Table;
  readonly wanted: boolean;
  readonly readers: readonly ValueReader[];
  readonly columns: readonly KeyedColumn[];
  /** For each column, whether the mapping needs its values. */
  readonly used: readonly boolean[];
}

type KeyedColumn = ColumnSpec & { readonly key: boolean };

/** The database and table definitions of the file being read. Each file repeats those it needs, under its own indexes. */
export class TableDefinitions {
  readonly #selection: Selection;
  readonly #override: string | undefined;
  /** The encoding of a trail whose own is not known. */
  readonly #fallback: string | undefined;
  /** By index, what reads a table's columns. Those of a table that is left out are read only if another borrows them. */
  readonly #columnsOf = new Map<number, () => readonly KeyedColumn[]>();
  readonly #charsets = new Map<number, number>();
  readonly #byIndex = new Map<number, TableDefinition>();
  /** Outlives a file, so that a table stays the same object until it changes. */
  readonly #byName = new Map<string, { text: string; definition: TableDefinition }>();
  #fileCharset: number | undefined;
  #highestIndex = 0;

  constructor(selection: Selection, charset: string | undefined) {
    this.#selection = selection;
    const stated = selection.text?.charset;
    this.#fallback = stated && encodingOf(stated.name, stated.place);
    this.#override = charset ?? (stated?.overrides ? this.#fallback : undefined);
  }

  /** The encoding of text that belongs to no column, such as DDL. */
  get encoding(): string | undefined {
    return this.#override ?? encodingOfId(this.#fileCharset) ?? this.#fallback;
  }

  enter(header: FileHeader): void {
    this.#charsets.clear();
    this.#byIndex.clear();
    this.#columnsOf.clear();
    this.#highestIndex = 0;
    this.#fileCharset = header.charset;
  }

  at(index: number): TableDefinition {
    const definition = this.#byIndex.get(index);
    if (definition) return definition;
    throw new RecordFault(
      `The file does not define table number ${index} before it uses it`,
      trailError.kind('TRAIL_DAMAGED'),
    );
  }

  named({ schema, name }: SourceName): Table[] {
    const tables = [...this.#byName.values()].map(({ definition }) => definition.table);
    return tables.filter((table) => table.schema === schema && table.name === name);
  }

  add(record: TrailRecord): void {
    const { header, order, data } = record;
    const [database, index] = [order.u16(header, 24), order.u16(header, 26)];
    if (record.unsupportedFeature) throw unsupported(`${record.unsupportedFeature}, in a definition`);
    if (header[7] === KIND.database) {
      const charset = inEitherOrder(order, (inner) => charsetOf(data, inner));
      if (charset !== undefined) this.#charsets.set(database, charset);
    } else if (header[7] === KIND.table) {
      const charset = this.#charsets.get(database) ?? this.#fileCharset;
      const kept = Buffer.from(data);
      this.#define(index, record, () => inEitherOrder(order, (inner) => this.#columns(kept, inner, charset)));
    } else if (header[7] === KIND.reference) {
      // It carries the index of the table whose columns it borrows, and takes the next free one itself.
      this.#define(this.#highestIndex + 1, record, this.#columnsOf.get(index) ?? (() => this.at(index).columns));
    } else throw unsupported(`a definition of kind ${header[7]}`);
  }

  #define(index: number, record: TrailRecord, readColumns: () => readonly KeyedColumn[]): void {
    const name = parseTableName(this.#name(record.name));
    const columns = this.#selection.table(name) ? readColumns() : [];
    this.#columnsOf.set(index, readColumns);
    const text = JSON.stringify(columns);
    let known = this.#byName.get(qualifiedName(name));
    if (known?.text !== text) known = { text, definition: this.#definition(name, columns) };
    this.#byName.set(qualifiedName(name), known);
    this.#byIndex.set(index, known.definition);
    this.#highestIndex = Math.max(this.#highestIndex, index);
  }

  #definition(name: SourceName, specs: readonly KeyedColumn[]): TableDefinition {
    const decoders = specs.map((spec) => ({ name: spec.name, ...columnDecoderOf(spec) }));
    const key = keyOf(specs);
    const columns = decoders.map(({ name, type }, index) => ({
      name,
      type,
      ...charWidthOf(specs[index] as ColumnSpec, type),
    }));
    const table: Table = {
      ...name,
      columns,
      key,
      keyEnforced: false,
      shape: 'declared',
      ...doubtOfListedKey(columns, key, (_, index) => lobLikelihoodOf(specs[index] as ColumnSpec) === 'likely'),
    };
    const used = specs.map((spec) => usesColumn(this.#selection, name, spec.name));
    return { table, wanted: this.#selection.table(name), readers: readersOf(specs, used), columns: specs, used };
  }

  #columns(data: Buffer, order: ByteOrder, databaseCharset: number | undefined): KeyedColumn[] {
    const body = bodyOf(data, order);
    const block = body.get(3);
    if (!block) throw damaged('a table definition has no columns');
    const keyCount = tokensOf(tokensOf(body.get(2), order, true).get(1), order, true).get(1);
    return inEitherOrder(order, (inner) => {
      const columns = entriesOf(block, inner).map(({ name, attributes }): KeyedColumn => {
        const charset = inner.u32(attributes, 26);
        const id = charset === DATABASE_DEFAULT ? databaseCharset : charset;
        const known = encodingOfId(id, inner);
        return {
          name: this.#name(name),
          code: inner.u16(attributes, 0),
          nativeType: inner.u16(attributes, 30),
          subtype: inner.u16(attributes, 32),
          scale: inner.u16(attributes, 38),
          length: inner.u32(attributes, 2),
          leastDatePart: inner.u16(attributes, 36),
          badCharacters: this.#selection.text?.badCharacters,
          key: (inner.u16(attributes, 42) & 1) === 1,
          encoding: id === databaseCharset ? (this.#override ?? known ?? this.#fallback) : known,
        };
      });
      const keys = columns.filter((column) => column.key).length;
      if (keyCount && ![inner.u16(keyCount, 0), order.u16(keyCount, 0)].includes(keys)) {
        throw unsupported('a table definition whose count of key columns disagrees with their flags');
      }
      if (new Set(columns.map((column) => column.name)).size < columns.length)
        throw damaged('a column is defined twice');
      return columns;
    });
  }

  /** Names are UTF-8 where they can be read so, and otherwise in the database's character set. */
  #name(bytes: Buffer): string {
    return decodeText(bytes, isUtf8(bytes) ? 'utf8' : this.encoding, 'A name');
  }
}

/** GoldenGate calls every column a key when a table has none, and such a table may hold equal rows. */
function keyOf(specs: readonly KeyedColumn[]): number[] {
  const flagged = specs.flatMap((spec, index) => (spec.key ? [index] : []));
  return flagged.length === specs.length ? [] : flagged;
}

/** NULL and not missing, as an update that leaves a column out has another OPTYPE. So does one that changes its key. */
const omit: ValueReader = (_data, _start, _end, _order, writer) => writer.null();

export function readersOf(specs: readonly KeyedColumn[], used: readonly boolean[]): ValueReader[] {
  const key = keyOf(specs);
  return specs
    .map(columnDecoderOf)
    .map(({ read, unsupported }, index) => (used[index] || (key.includes(index) && !unsupported) ? read : omit));
}

/** firn knows only two character set ids, and does not know the byte order of UTF-16 in a little-endian trail. */
function encodingOfId(id: number | undefined, order?: ByteOrder): string | undefined {
  if (id === 1 && order?.little === false) return 'utf16be';
  return id === 0 ? 'utf8' : undefined;
}

function bodyOf(data: Buffer, order: ByteOrder): Map<number, Buffer> {
  const body = tokensOf(data, order, true).get(0x30);
  if (!body) throw damaged('a definition is empty');
  return tokensOf(body, order, true);
}

function charsetOf(data: Buffer, order: ByteOrder): number | undefined {
  const charset = tokensOf(bodyOf(data, order).get(2), order, true).get(1);
  return charset && order.u32(charset, 0);
}

/** Later releases drop the extension that follows the attributes, so entries are stepped over by their lengths. */
function entriesOf(block: Buffer, order: ByteOrder): { name: Buffer; attributes: Buffer }[] {
  const entries = [];
  let at = 2;
  for (let count = order.u16(block, 0); count > 0; count--) {
    const end = at + 2 + order.u16(block, at);
    const nameEnd = at + 6 + order.u16(block, at + 4);
    if (nameEnd === at + 6 || nameEnd + ATTRIBUTES > end || end > block.length) throw damaged('a column does not fit');
    entries.push({ name: block.subarray(at + 6, nameEnd), attributes: block.subarray(nameEnd, nameEnd + ATTRIBUTES) });
    at = end;
  }
  if (at !== block.length || entries.length === 0) throw damaged('the columns do not add up to their definition');
  if (entries.length > MAX_COLUMNS) throw tooManyColumns();
  return entries;
}
