import type { ValueType } from '../../../core/table.ts';
import type { Token, TokenReader } from '../sql-tokens.ts';
import type { DdlDialect } from './dialect.ts';

const UNKNOWN: ValueType = { kind: 'unknown' };

/** A type as a statement declares it, such as `NUMBER` with the sizes 8 and 2. */
interface DeclaredType {
  readonly name: string;
  readonly sizes: readonly number[];
  /** `unknown` for a type whose values firn cannot spell as the source's records would. */
  readonly type: ValueType;
}

const INTEGER = /^((TINY|SMALL|MEDIUM|BIG)?INT|INTEGER|BOOL(EAN)?)$/;
const DECIMAL = /^(NUMBER|NUMERIC|DECIMAL|DEC|FIXED)$/;
const FIXED_TEXT = /^(N?CHAR|CHARACTER)$/;
const TEXT = /^(N?VARCHAR2?|N?CLOB|(TINY|MEDIUM|LONG)?TEXT|ENUM)$/;
/** Words after which the database works out each row's value. */
const COMPUTED = ['AS', 'GENERATED', 'AUTO_INCREMENT', 'SERIAL'];

/** Reads what follows a new column's name, and gives the value that the existing rows get. */
export function addedColumn(
  tokens: TokenReader,
  dialect: DdlDialect,
): { type: ValueType; value: string | null | undefined } {
  if (COMPUTED.some((word) => tokens.has(word))) return { type: UNKNOWN, value: undefined };
  const declared = readType(tokens, dialect);
  // Oracle adds such a column with no default only to an empty table.
  const isImplicit = dialect === 'mysql' && (tokens.has('NOT NULL') || tokens.has('PRIMARY KEY'));
  tokens.until('DEFAULT');
  let value: string | null | undefined = isImplicit ? implicitDefault(declared) : null;
  if (tokens.take('DEFAULT')) {
    tokens.take('ON NULL FOR INSERT ONLY', 'ON NULL FOR INSERT AND UPDATE', 'ON NULL');
    const literal = readLiteral(tokens);
    const isNull = literal === null || (dialect === 'oracle' && literal?.text === '');
    value = isNull ? null : literal && storedValue(literal, declared, dialect);
  }
  // With no value to hold, the column takes its type from the first record that has one.
  return { type: typeof value === 'string' ? declared.type : UNKNOWN, value };
}

/** Reads what follows the name in MODIFY or CHANGE, and gives `Column.convertedTo`. */
export function conversionOf(tokens: TokenReader, dialect: DdlDialect): ValueType | undefined {
  // Oracle refuses a change of type that would lose anything, but pads the values of a CHAR to its new length.
  if (dialect === 'oracle') return FIXED_TEXT.test(tokens.keyword) ? UNKNOWN : undefined;
  if (tokens.has('AS')) return UNKNOWN;
  const { name, sizes, type } = readType(tokens, dialect);
  const dropsFractions = (type.kind === 'timestamp' || type.kind === 'time') && sizes[0] !== 6;
  if (FIXED_TEXT.test(name) || dropsFractions) return UNKNOWN;
  if (/^(VARBINARY|(TINY|MEDIUM|LONG)?BLOB)$/.test(name)) return { kind: 'binary' };
  return name === 'JSON' ? { kind: 'json' } : type;
}

function readType(tokens: TokenReader, dialect: DdlDialect): DeclaredType {
  const name = tokens.take('CHARACTER VARYING', 'CHAR VARYING') ? 'VARCHAR' : tokens.identifier().toUpperCase();
  const given = tokens.keyword === '(' ? tokens.group().list() : [];
  const sizes = given.map((size) => Number(size.next().text));
  const isZoned = tokens.keyword === 'WITH' || (dialect === 'mysql' && name === 'TIMESTAMP');
  return { name, sizes, type: isZoned ? UNKNOWN : valueTypeOf(name, sizes, dialect) };
}

function valueTypeOf(name: string, [precision, scale = 0]: readonly number[], dialect: DdlDialect): ValueType {
  if (INTEGER.test(name))
    return dialect === 'oracle' && name.startsWith('BOOL') ? UNKNOWN : { kind: 'integer', bits: 64 };
  if (name === 'NUMBER' && precision === undefined) return { kind: 'number' };
  if (DECIMAL.test(name)) {
    if (!(scale >= 0)) return UNKNOWN;
    return { kind: 'decimal', precision: Math.max(precision || 38, scale), scale };
  }
  if (TEXT.test(name) || FIXED_TEXT.test(name)) return { kind: 'text' };
  if (name === 'DOUBLE' || name === 'BINARY_DOUBLE') return precision === undefined ? { kind: 'float' } : UNKNOWN;
  if (name === 'DATE') return { kind: dialect === 'oracle' ? 'timestamp' : 'date' };
  if (name === 'TIME') return { kind: 'time' };
  return name === 'DATETIME' || name === 'TIMESTAMP' ? { kind: 'timestamp' } : UNKNOWN;
}

/** What MySQL gives the existing rows in a NOT NULL column with no default. */
function implicitDefault({ name, type }: DeclaredType): string | undefined {
  if (type.kind === 'text') return name === 'ENUM' ? undefined : '';
  return type.kind === 'integer' || type.kind === 'decimal' || type.kind === 'float' ? '0' : undefined;
}

/** A constant. A `date` is text that its statement marks as an ISO date or timestamp. */
type Literal = { readonly kind: 'number' | 'string' | 'date'; readonly text: string };

/** Null for NULL, and undefined for an expression. */
function readLiteral(tokens: TokenReader): Literal | null | undefined {
  const literal = tokens.keyword === '(' ? readWhole(tokens.group()) : readConstant(tokens);
  const continues = tokens.peek !== undefined && tokens.peek.kind !== 'word';
  return continues ? undefined : literal;
}

function readWhole(tokens: TokenReader): Literal | null | undefined {
  const literal = readLiteral(tokens);
  return tokens.done ? literal : undefined;
}

function readConstant(tokens: TokenReader): Literal | null | undefined {
  if (tokens.take('NULL')) return null;
  const truth = tokens.take('TRUE', 'FALSE');
  if (truth) return { kind: 'number', text: truth === 'TRUE' ? '1' : '0' };
  if (tokens.take('TO_DATE', 'TO_TIMESTAMP')) {
    const [text, format] = tokens.group().list().map(readWhole);
    const isIso = /^YYYY-MM-DD( HH24:MI:SS)?$/i.test(format?.text ?? '');
    return text && isIso ? { kind: 'date', text: text.text } : undefined;
  }
  const prefix = tokens.take('DATE', 'TIMESTAMP', 'N', '_UTF8MB4', '-', '+');
  const token: Token = tokens.take('.') ? { kind: 'number', text: `0.${tokens.next().text}` } : tokens.next();
  if (token.kind === 'number') return { kind: 'number', text: `${prefix === '-' ? '-' : ''}${token.text}` };
  if (token.kind !== 'string' || prefix === '-') return undefined;
  return { kind: prefix === 'DATE' || prefix === 'TIMESTAMP' ? 'date' : 'string', text: token.text };
}

/** A constant as its column stores it. Undefined where the database would round it, or read it by a session's settings. */
function storedValue(
  { kind, text }: Literal,
  { name, sizes, type }: DeclaredType,
  dialect: DdlDialect,
): string | undefined {
  const number = /^-?(?:0|[1-9]\d*)(?:\.(?=\d)(\d*?)0*)?$/.exec(text);
  const isDate = kind === 'date' || dialect === 'mysql';
  switch (type.kind) {
    case 'integer':
      return number && !number[1] ? text.split('.')[0] : undefined;
    case 'decimal':
      return number && (number[1] ?? '').length <= type.scale ? text : undefined;
    case 'number':
    case 'float':
      return number ? text : undefined;
    case 'text':
      if (kind !== 'string' && !/^-?(0|[1-9]\d*)$/.test(text)) return undefined;
      if (!FIXED_TEXT.test(name)) return text;
      return dialect === 'mysql' ? text.replace(/ +$/, '') : padded(text, sizes[0] ?? 1);
    case 'date':
      return isDate && /^\d{4}-\d\d-\d\d$/.test(text) ? text : undefined;
    case 'time':
      return /^\d\d:\d\d:\d\d$/.test(text) ? text : undefined;
    case 'timestamp':
      return isDate && /^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?$/.test(text) ? `${text} 00:00:00`.slice(0, 19) : undefined;
    default:
      return undefined;
  }
}

/** Outside ASCII the padding depends on the character set, and on whether the length counts bytes. */
function padded(text: string, length: number): string | undefined {
  return Buffer.byteLength(text) === text.length ? text.padEnd(length) : undefined;
}
