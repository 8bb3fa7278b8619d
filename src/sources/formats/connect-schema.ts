import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type Column, qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import { type ConnectField, type ConnectType, connectTypeOf } from './connect-types.ts';
import { RecordFault, ValueFault } from './fault.ts';
import { typeOfValueClasses, valueClassOf } from './inference.ts';
import type { FormatTraits, SettledTable } from './inferred-columns.ts';
import { JsonIndex, type JsonToken, OBJECT, ROOT } from './json-index.ts';
import { doubtOfListedKey } from './listed-key.ts';
import { ByteCache, MemberNames, Members } from './members.ts';
import type { ColumnBinder, ColumnBinding, RowTokens } from './row.ts';

const Field: z.ZodType<ConnectField> = z.object({
  type: z.string(),
  field: z.string().optional(),
  name: z.string().nullish(),
  default: z.unknown().optional(),
  optional: z.boolean().nullish(),
  parameters: z.record(z.string(), z.union([z.string(), z.number()])).nullish(),
  get fields() {
    return z.array(Field).nullish();
  },
  get items() {
    return Field.nullish();
  },
});

/** `JSON.parse` may have rounded a number that takes this many characters. */
const EXACT_DIGITS = 16;

export interface SchemaColumn extends ConnectType {
  readonly name: string;
  readonly optional: boolean;
  /** As in `ConnectField`. */
  readonly default: unknown;
  /** The default's canonical text, if that is known. */
  readonly defaultText: string | undefined;
}

/** What a Kafka Connect schema says of a change's rows. */
export interface RowSchema {
  /** The schema's own name, such as `server.inventory.orders.Envelope`. */
  readonly name: string | undefined;
  /** As a JSON record wrote it. */
  readonly text?: string;
  readonly columns: readonly SchemaColumn[];
  /** A column has a default and may be NULL. */
  readonly hasOptionalDefault: boolean;
}

/** Every record repeats its schema, so each is parsed once and then known by its bytes. */
export class ConnectSchemas {
  readonly #cache = new ByteCache(4096, (json, token) => {
    const text = json.text(token);
    const schema = rowSchemaOf(JSON.parse(text));
    return schema && { ...schema, text };
  });

  /** Undefined if the record has no schema, or one that describes no row. */
  get(json: JsonIndex, token: JsonToken): RowSchema | undefined {
    return json.kind(token) === OBJECT ? this.#cache.get(json, token) : undefined;
  }
}

/** Takes the schema of a whole change record. */
export function rowSchemaOf(json: Partial<ConnectField>): RowSchema | undefined {
  if (json.fields === undefined) return undefined;
  const { data, error } = Field.safeParse(json);
  if (!data) throw new RecordFault(`"schema" is not a Kafka Connect schema, at ${error.issues[0]?.path.join('.')}`);
  const image = (name: string) => data.fields?.find(({ field }) => field === name)?.fields;
  const columns = (image('after') ?? image('before'))?.map((field): SchemaColumn => {
    if (field.field === undefined) throw new RecordFault('The schema has a column with no name');
    const type = connectTypeOf(field);
    const fallback = field.default ?? undefined;
    const defaultText = fallback === undefined ? undefined : canonicalText(fallback, type);
    return { name: field.field, optional: field.optional !== false, default: fallback, defaultText, ...type };
  });
  if (!columns) return undefined;
  const hasOptionalDefault = columns.some((column) => column.optional && column.default !== undefined);
  return { name: data.name ?? undefined, columns, hasOptionalDefault };
}

export function isDefault({ type, defaultText }: SchemaColumn, cell: string): boolean {
  return cell === defaultText || (type.kind === 'float' && Number(cell) === Number(defaultText));
}

function canonicalText(value: unknown, { convert }: ConnectType): string | undefined {
  const bytes = Buffer.from(JSON.stringify(value));
  if (typeof value === 'number' && !Number.isSafeInteger(value) && bytes.length >= EXACT_DIGITS) return undefined;
  const json = new JsonIndex();
  json.parse(bytes, 0, bytes.length);
  try {
    return convert ? convert(json, ROOT) : json.text(ROOT);
  } catch (fault) {
    if (fault instanceof ValueFault) return undefined;
    throw fault;
  }
}

/** One table under one schema. */
export class DeclaredColumns implements ColumnBinder {
  readonly schema: RowSchema;
  readonly #name: SourceName;
  readonly #traits: FormatTraits;
  readonly #names: MemberNames;
  readonly #before: Members;
  readonly #after: Members;
  /** Of the columns that records hold and their schema does not list. They are typed by their values. */
  readonly #unlistedValueClasses: number[] = [];
  #keys: readonly string[] | undefined;
  #table: Table | undefined;
  #binding: ColumnBinding | undefined;
  #settled: SettledTable | undefined;

  /** If the table is as it was under the `previous` schema, it stays the same object. */
  constructor(name: SourceName, schema: RowSchema, traits: FormatTraits, previous?: DeclaredColumns) {
    this.#names = new MemberNames(schema.columns.map((column) => column.name));
    if (this.#names.list.length < schema.columns.length) throw new RecordFault('The schema names a column twice');
    this.schema = schema;
    this.#name = name;
    this.#traits = traits;
    this.#before = new Members(this.#names);
    this.#after = new Members(this.#names);
    this.#keys = previous ? previous.#keys : undefined;
    this.#table = previous ? previous.#table : undefined;
  }

  load(json: JsonIndex, rows: RowTokens): ColumnBinding {
    this.#after.load(json, rows.after);
    this.#before.load(json, rows.before);
    const listed = this.schema.columns.length;
    for (let id = listed; id < this.#names.list.length; id++) {
      const known = this.#unlistedValueClasses[id - listed];
      const valueClasses =
        (known ?? 0) | valueClassOf(json, this.#after.get(id)) | valueClassOf(json, this.#before.get(id));
      this.#unlistedValueClasses[id - listed] = valueClasses;
      if (valueClasses !== known) this.#binding = undefined;
    }
    const keys = rows.keys ?? this.#keys;
    if (keys !== this.#keys || !this.#binding) this.#binding = this.#define(keys);
    return this.#binding;
  }

  /** Undefined if records have had columns that the schema does not list. */
  settled(): SettledTable | undefined {
    const table = this.#binding?.table;
    if (!table || this.#unlistedValueClasses.length > 0) return undefined;
    this.#settled ??= { name: this.#name, table, valueClasses: [], keys: this.#keys, isCurrent: true };
    return this.#settled;
  }

  unsettle(): void {
    if (this.#settled) this.#settled.isCurrent = false;
    this.#settled = undefined;
  }

  #define(keys: readonly string[] | undefined): ColumnBinding {
    this.unsettle();
    const listed = this.schema.columns;
    const columns = this.#names.list.map((name, id): Column => {
      const type = listed[id]?.type;
      return type
        ? { name, type, ...(listed[id]?.nanoseconds && { nanoseconds: true }) }
        : { name, type: typeOfValueClasses(this.#unlistedValueClasses[id - listed.length] ?? 0), inferred: true };
    });
    const key = keys?.map((name) => {
      const index = this.#names.idOf(name);
      if (index === undefined) throw new RecordFault(`The key ${name} is not a column of ${qualifiedName(this.#name)}`);
      return index;
    });
    // GoldenGate calls every column a key when a table has none. Debezium, whose rows are whole, does not.
    const keyless = !this.#traits.wholeRows && key?.length === columns.length;
    const table: Table = {
      ...this.#name,
      columns,
      key: keyless ? [] : key,
      keyEnforced: false,
      shape: 'declared',
      ...(!this.#traits.wholeRows && !keyless && doubtOfListedKey(columns, key)),
    };
    if (!this.#table || !isDeepStrictEqual(this.#table, table)) this.#table = table;
    this.#keys = keys;
    const converts = listed.map((column) => column.convert);
    return { table: this.#table, ids: [...columns.keys()], converts, before: this.#before, after: this.#after };
  }
}
