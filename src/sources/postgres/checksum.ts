import type { ChecksumSyntax, SqlColumn } from '../../core/sql-table.ts';
import { floatText, isPlainConstant } from '../../sql/slice.ts';
import type { DefinedColumn, PostgresDefinition } from './definition.ts';
import { quoteName, quoteText } from './session.ts';
import { type Format, OID, valueTypeOf } from './types.ts';

const [UUID, BPCHAR] = [2950, 1042];
/** A function takes at most 100 arguments, and each text brings a comma. */
const TEXTS_PER_CALL = 50;
const INTEGERS: readonly number[] = [OID.int2, OID.int4, OID.int8];
const ORDERED: readonly number[] = [...INTEGERS, OID.numeric, OID.date, OID.timestamp, OID.timestamptz, UUID];
/** `array_to_json` spells arrays of these as firn stores them. */
const PLAIN_ELEMENTS: readonly number[] = [...INTEGERS, OID.bool, OID.numeric, OID.text, OID.varchar, UUID];

const digest = (text: string) => `encode(sha256(textsend(${text})), 'hex')`;

function join(texts: readonly string[]): string {
  const call = `concat(${texts.slice(0, TEXTS_PER_CALL).join(", ',', ")})`;
  return texts.length > TEXTS_PER_CALL ? `${call} || ',' || ${join(texts.slice(TEXTS_PER_CALL))}` : call;
}

export const POSTGRES_CHECKSUMS: ChecksumSyntax = {
  join,
  bytes: (text) => `octet_length(${text})`,
  digest,
  hash: (text) => `('x' || encode(substr(sha256(textsend(${text})), 1, 8), 'hex'))::bit(60)::int8`,
};

/** Unless the database `isUtf8`, its text is left to be compared row by row, where one bad byte fails no statement. */
export function sqlColumns({ columns }: PostgresDefinition, isUtf8: boolean): Map<string, SqlColumn> {
  return new Map(columns.filter(({ wanted }) => wanted).map((column) => [column.name, sqlColumn(column, isUtf8)]));
}

function sqlColumn(column: DefinedColumn, isUtf8: boolean): SqlColumn {
  const { format } = column;
  const [name, { kind }] = [quoteName(column.name), valueTypeOf(format)];
  const holdsText = format.type !== UUID && (kind === 'text' || kind === 'json' || kind === 'array');
  return {
    name,
    kind,
    text: holdsText && !isUtf8 ? undefined : textOf(name, format),
    bytes: format.type === UUID ? `CASE WHEN ${name} IS NOT NULL THEN 36 END` : undefined,
    exact: isExact(format, isUtf8) ? name : undefined,
    isOrdered: ORDERED.includes(format.type),
    constant: (text) => constantOf(text, format),
  };
}

/** Text is so under any deterministic collation, and `partsInDoubt` names no column that has another. */
function isExact(format: Format, isUtf8: boolean): boolean {
  const isText = format.enum || [OID.text, OID.varchar, BPCHAR].includes(format.type);
  return isText ? isUtf8 : ORDERED.includes(format.type);
}

/** `join` prints a value of any type as COPY does, so most need no cast. */
function textOf(name: string, { type, element }: Format): string | undefined {
  if (element) {
    // JSON has no bounds, so an array that does not begin at 1 keeps PostgreSQL's own text.
    const json = `CASE WHEN ${name}::text LIKE '[%' THEN ${name}::text ELSE array_to_json(${name})::text END`;
    return PLAIN_ELEMENTS.includes(element.type) && !element.element ? json : undefined;
  }
  switch (type) {
    case OID.int2:
    case OID.int4:
    case OID.int8:
    case OID.date:
    case OID.time:
    case OID.timestamp:
    case OID.timestamptz:
      return name;
    case OID.bool:
      return `${name}::bool::int4`;
    case OID.numeric:
    case OID.money:
      return `trim_scale(${name}::numeric)`;
    case OID.float4:
      // The target holds the double nearest to the printed digits, not the float itself.
      return doubleText(`${name}::text::float8`);
    case OID.float8:
      return doubleText(name);
    case OID.bytea:
      return `encode(${name}, 'hex')`;
    case OID.oid:
      return undefined;
    case OID.text:
    case OID.varchar:
    case OID.json:
    case OID.jsonb:
    case UUID:
      return `${name}::text`;
    default:
      // A cast would drop the padding of char(n), and IS NULL is true of a row of NULLs.
      return `CASE WHEN num_nulls(${name}) = 0 THEN concat(${name}) END`;
  }
}

function doubleText(value: string): string {
  const finite = floatText(value, (double) => `(${double})::int8`, join);
  const special = `WHEN ${value} = 'NaN' THEN 'nan,' WHEN ${value} = 'Infinity' THEN 'inf,' WHEN ${value} = '-Infinity' THEN '-inf,'`;
  return `CASE ${special} ELSE ${finite} END`;
}

function constantOf(text: string, format: Format): string | undefined {
  const { kind } = valueTypeOf(format);
  if (format.type === UUID) return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(text) ? `'${text}'` : undefined;
  if (kind === 'binary') return /^([0-9a-f]{2})*$/.test(text) ? `'\\x${text}'` : undefined;
  if (!isPlainConstant(text, kind) || text.includes('\0') || format.type === OID.money) return undefined;
  return kind === 'integer' || kind === 'decimal' || kind === 'number' ? text : quoteText(text);
}
