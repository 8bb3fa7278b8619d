import type { ValueType } from '../../core/table.ts';
import type { PostgresSession } from './session.ts';

/** A column's type with its domains unwrapped: all that decides how its values are spelled. */
export interface Format {
  readonly type: number;
  /** The type modifier; for money, the digits after the point. */
  readonly modifier: number;
  readonly enum?: true;
  readonly element?: Format;
  readonly delimiter?: string;
  /** Of a composite, and of a range or a multirange. Present only where an enum or a reference lies inside. */
  readonly fields?: readonly Format[];
  readonly bounds?: Format;
}

export const OID = {
  bool: 16,
  bytea: 17,
  int8: 20,
  int2: 21,
  int4: 23,
  text: 25,
  oid: 26,
  json: 114,
  xml: 142,
  float4: 700,
  float8: 701,
  money: 790,
  varchar: 1043,
  date: 1082,
  time: 1083,
  timestamp: 1114,
  timestamptz: 1184,
  numeric: 1700,
  jsonb: 3802,
} as const;

/** The types whose values refer to an object, and read as its current name. */
export const REFERENCE_TYPES: ReadonlyMap<number, { readonly name: string; readonly catalog: string }> = new Map([
  [24, { name: 'regproc', catalog: 'pg_proc' }],
  [2202, { name: 'regprocedure', catalog: 'pg_proc' }],
  [2203, { name: 'regoper', catalog: 'pg_operator' }],
  [2204, { name: 'regoperator', catalog: 'pg_operator' }],
  [2205, { name: 'regclass', catalog: 'pg_class' }],
  [2206, { name: 'regtype', catalog: 'pg_type' }],
  [3734, { name: 'regconfig', catalog: 'pg_ts_config' }],
  [3769, { name: 'regdictionary', catalog: 'pg_ts_dict' }],
  [4089, { name: 'regnamespace', catalog: 'pg_namespace' }],
  [4096, { name: 'regrole', catalog: 'pg_roles' }],
  [4191, { name: 'regcollation', catalog: 'pg_collation' }],
]);

const PLAIN = new Map<number, ValueType>([
  [OID.bool, { kind: 'boolean' }],
  [OID.bytea, { kind: 'binary' }],
  [OID.int2, { kind: 'integer', bits: 16 }],
  [OID.int4, { kind: 'integer', bits: 32 }],
  [OID.int8, { kind: 'integer', bits: 64 }],
  [OID.oid, { kind: 'integer', bits: 64 }],
  [OID.float4, { kind: 'float' }],
  [OID.float8, { kind: 'float' }],
  [OID.date, { kind: 'date' }],
  [OID.time, { kind: 'time' }],
  [OID.timestamp, { kind: 'timestamp' }],
  [OID.timestamptz, { kind: 'timestamptz' }],
  [OID.json, { kind: 'json' }],
  [OID.jsonb, { kind: 'json' }],
  [OID.text, { kind: 'text', lob: true }],
  [OID.xml, { kind: 'text', lob: true }],
]);

export function valueTypeOf({ type, modifier, element }: Format): ValueType {
  if (element) return { kind: 'array' };
  if (type === OID.money) return { kind: 'decimal', precision: 19, scale: modifier };
  if (type === OID.varchar && (modifier < 0 || modifier > 4_000_000)) return { kind: 'text', lob: true };
  if (type !== OID.numeric) return PLAIN.get(type) ?? { kind: 'text' };
  if (modifier < 0) return { kind: 'number' };
  // The scale is 11 signed bits. It may be negative, or exceed the precision.
  const [precision, scale] = [(modifier - 4) >> 16, ((modifier - 4) << 21) >> 21];
  return { kind: 'decimal', precision: Math.max(precision - Math.min(scale, 0), scale), scale: Math.max(scale, 0) };
}

/** Whether a value that was not rewritten reads the same after a change from one format to the other. */
export function readsAlike(from: Format, to: Format): boolean {
  if (from.element && to.element) return readsAlike(from.element, to.element);
  return from.type === to.type || [from, to].every(({ type }) => type === OID.text || type === OID.varchar);
}

/** Whether a format, or any that it is made of, passes the test. */
export function contains(format: Format, test: (format: Format) => boolean): boolean {
  const { element, bounds, fields = [] } = format;
  return test(format) || [element, bounds, ...fields].some((part) => part !== undefined && contains(part, test));
}

/** Whether its values can hold an enum label or the name of an object. */
export function holdsNames(format: Format): boolean {
  return contains(format, (each) => each.enum === true || REFERENCE_TYPES.has(each.type));
}

/** Whether its values can hold the name of an object. */
export function holdsReferences(format: Format): boolean {
  return contains(format, ({ type }) => REFERENCE_TYPES.has(type));
}

interface TypeRow {
  readonly id: number;
  readonly base: number;
  readonly modifier: number;
  readonly element: number;
  readonly delimiter: string;
  readonly labels: readonly (readonly [label: string, version: string])[] | null;
  readonly fields: string | null;
  /** How many fields a composite has ever had. */
  readonly width: number | null;
  readonly fieldTypes: readonly number[];
  readonly subtype: number | null;
  readonly parts: readonly number[];
}

const PARTS = `
  SELECT t.typbasetype WHERE t.typbasetype <> 0
  UNION SELECT t.typelem WHERE t.typelem <> 0
  UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
  UNION SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped`;

/** Some types and all that they are made of, as the catalog held them at one moment. */
export class Types {
  readonly #rows: ReadonlyMap<number, TypeRow>;

  private constructor(rows: readonly TypeRow[]) {
    this.#rows = new Map(rows.map((row) => [row.id, row]));
  }

  static async read(session: PostgresSession, ids: Iterable<number>): Promise<Types> {
    const rows = await session.query<TypeRow>(`
      WITH RECURSIVE used(id) AS (
        SELECT unnest('{${[...new Set(ids)]}}'::oid[])
        UNION SELECT part.id FROM used JOIN pg_type t ON t.oid = used.id, LATERAL (${PARTS}) part(id))
      SELECT t.oid AS id, typbasetype AS base, typdelim AS delimiter,
        CASE t.oid WHEN ${OID.money} THEN scale(0::money::numeric) ELSE typtypmod END AS modifier,
        CASE WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0 END AS element,
        CASE typtype WHEN 'e' THEN (SELECT coalesce(json_agg(json_build_array(enumlabel, e.oid || '@' || e.xmin)
          ORDER BY e.oid), '[]')
          FROM pg_enum e WHERE enumtypid = t.oid) END AS labels,
        (SELECT string_agg(attnum::text, ',' ORDER BY attnum) FROM pg_attribute
          WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) AS fields,
        ARRAY(SELECT atttypid FROM pg_attribute
          WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS "fieldTypes",
        (SELECT relnatts FROM pg_class WHERE oid = t.typrelid) AS width,
        (SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) AS subtype,
        ARRAY(${PARTS}) AS parts
      FROM used JOIN pg_type t ON t.oid = used.id ORDER BY t.oid`);
    return new Types(rows);
  }

  toJSON(): unknown {
    return [...this.#rows.values()];
  }

  format(type: number, modifier: number): Format {
    const row = this.#rows.get(type);
    if (row?.base) return this.format(row.base, row.modifier);
    if (row?.element) {
      const element = this.format(row.element, modifier);
      return { type, modifier, element, delimiter: this.#rows.get(row.element)?.delimiter };
    }
    if (row?.labels) return { type, modifier, enum: true };
    const fields = row?.fieldTypes.map((field) => this.format(field, -1));
    if (fields?.some(holdsNames)) return { type, modifier, fields };
    const bounds = row?.subtype && this.format(row.subtype, -1);
    if (bounds && holdsNames(bounds)) return { type, modifier, bounds };
    return { type, modifier: type === OID.money && row ? row.modifier : modifier };
  }

  /**
   * The enum labels, composite fields and scale of money that a type's text is made from. If one goes, old rows read
   * differently.
   */
  spellings(type: number): string[] {
    const row = this.#rows.get(type);
    if (!row) return [];
    return [
      ...(row.labels ?? []).flatMap(([label, version]) => [`${type}=${label}`, version]),
      ...(row.fields ? [`${type}(${row.fields})`, `${type}#${row.width}`] : []),
      ...(type === OID.money ? [`${type}.${row.modifier}`] : []),
      ...row.parts.flatMap((part) => this.spellings(part)),
    ];
  }
}
