import { type SqlMode, type Token, type TokenReader, UnsupportedSqlError } from '../../formats/sql-tokens.ts';
import type { LiveColumn } from '../catalog.ts';
import { type Default, defaultOf, implicitDefault } from '../defaults.ts';
import { charsetName, labelsType } from '../types.ts';

/** A column as an ALTER declares it. */
export interface ColumnDeclaration {
  readonly column: Omit<LiveColumn, 'key'>;
  /** The column that it follows, or null if it comes first. */
  readonly after?: string | null;
}

const SYNONYMS: Record<string, string> = {
  INTEGER: 'int',
  BOOL: 'tinyint',
  BOOLEAN: 'tinyint',
  DEC: 'decimal',
  NUMERIC: 'decimal',
  FIXED: 'decimal',
  'DOUBLE PRECISION': 'double',
  'CHARACTER VARYING': 'varchar',
  'CHAR VARYING': 'varchar',
  CHARACTER: 'char',
};
const TEXT = /^(char|varchar|(tiny|medium|long)?text|enum|set)$/;
/** Types that the catalog shows as they were declared, with any size. */
const SIZED = /^((tiny|small|medium|big)?int|decimal|(var)?(char|binary)|bit|datetime|timestamp|time|year|vector)$/;
const UNSIZED =
  /^((tiny|medium|long)?(text|blob)|float|double|date|json|uuid|inet[46]|geometry|(multi)?(point|linestring|polygon))$/;
const DEFAULT_SIZE: Record<string, string[]> = { decimal: ['10', '0'], char: ['1'], binary: ['1'], bit: ['1'] };

/** Reads a column's name and definition. `tableCharset` is for text that names none. */
export function readColumn(tokens: TokenReader, tableCharset: string, mode: SqlMode): ColumnDeclaration {
  const name = tokens.identifier();
  const { base, type } = readType(tokens, mode);
  const column = { name, type, charset: TEXT.test(base) ? tableCharset : null, nullable: true };
  let literal: Token | null | undefined;
  let saysNull = false;
  let after: ColumnDeclaration['after'];
  let derived: LiveColumn['derived'];
  while (!tokens.done) {
    const charset = readCharset(tokens);
    if (charset) column.charset &&= charset;
    else if (tokens.take('NOT NULL')) column.nullable = false;
    else if (tokens.take('NULL')) saysNull = true;
    else if (tokens.take('DEFAULT')) literal = readLiteral(tokens);
    else if (tokens.take('ON UPDATE')) readLiteral(tokens);
    else if (tokens.take('AUTO_INCREMENT')) derived = 'counter';
    else if (tokens.take('COMMENT', 'SRID', 'COLUMN_FORMAT', 'STORAGE')) tokens.next();
    else if (tokens.take('CHECK')) tokens.group();
    else if (tokens.take('FIRST')) after = null;
    else if (tokens.take('AFTER')) after = tokens.identifier();
    else tokens.expect('VISIBLE', 'INVISIBLE', 'UNIQUE KEY', 'UNIQUE', 'BINARY');
  }
  if (column.charset === 'binary') throw new UnsupportedSqlError();
  if (derived) column.nullable = false;
  // Unless a TIMESTAMP is declared NULL, its default depends on a session setting that the log does not have.
  const isDefaultUnknown = derived || literal === null || (base === 'timestamp' && !saysNull);
  const value = isDefaultUnknown
    ? undefined
    : literal
      ? declaredDefault(column, literal, mode)
      : implicitDefault(column);
  return { column: { ...column, default: value, derived }, after };
}

/** What the server makes of a literal default, which can depend on the session's modes. */
export function declaredDefault(column: Omit<LiveColumn, 'key'>, literal: Token, mode: SqlMode): Default {
  // MySQL lets a large type have no literal default. Outside strict mode it drops one that is empty, with a warning.
  if (!mode.mariadb && /^((tiny|medium|long)?(text|blob)|json)$/.test(column.type)) return implicitDefault(column);
  const isNull = mode.mariadb && mode.emptyStringIsNull && literal.kind === 'string' && literal.text === '';
  return isNull ? implicitDefault(column) : defaultOf(column, literal);
}

/** Reads `CHARACTER SET x` or `COLLATE x`, if one comes next, and returns the character set. */
export function readCharset(tokens: TokenReader): string | undefined {
  if (!tokens.take('CHARACTER SET', 'CHAR SET', 'CHARSET', 'COLLATE')) return undefined;
  tokens.take('=');
  const charset = tokens.next().text.toLowerCase().split('_')[0] as string;
  // These collation names do not tell the character set.
  if (charset === 'default' || charset === 'uca1400') throw new UnsupportedSqlError();
  return charsetName(charset);
}

/** Reads a default. Null if it is an expression. */
export function readLiteral(tokens: TokenReader): Token | null {
  if (tokens.keyword === '(') {
    tokens.group();
    return null;
  }
  const sign = tokens.take('-', '+');
  const token = tokens.next();
  if (sign && token.kind !== 'number') throw new UnsupportedSqlError();
  if (token.kind !== 'word') return sign === '-' ? { kind: 'number', text: `-${token.text}` } : token;
  const truth = ['FALSE', 'TRUE'].indexOf(token.text.toUpperCase());
  if (truth >= 0) return { kind: 'number', text: String(truth) };
  if (token.text.toUpperCase() === 'NULL') return token;
  if (tokens.keyword === '(') tokens.group();
  return null;
}

function readType(tokens: TokenReader, mode: SqlMode): { base: string; type: string } {
  if (mode.oracle) throw new UnsupportedSqlError();
  const synonym = tokens.take(...Object.keys(SYNONYMS), 'REAL');
  const real = mode.realAsFloat ? 'float' : 'double';
  const base = synonym ? (SYNONYMS[synonym] ?? real) : tokens.identifier().toLowerCase();
  const given = tokens.keyword === '(' ? tokens.group().list() : [];
  const values = given.map((item) => {
    const token = item.next();
    if (!item.done || token.kind !== (base === 'enum' || base === 'set' ? 'string' : 'number'))
      throw new UnsupportedSqlError();
    return token.text;
  });
  if (base === 'enum' || base === 'set') {
    const labels = values.map((label) => label.replace(/ +$/, ''));
    return { base, type: labelsType(base, labels) };
  }
  if (!SIZED.test(base) && !(UNSIZED.test(base) && values.length === 0)) throw new UnsupportedSqlError();
  const size = [...values, ...(DEFAULT_SIZE[base] ?? []).slice(values.length)];
  const marks = tokens.skipAll('SIGNED', 'UNSIGNED', 'ZEROFILL');
  const sign = marks.includes('ZEROFILL') ? ' unsigned zerofill' : marks.includes('UNSIGNED') ? ' unsigned' : '';
  return { base, type: `${base}${size.length > 0 ? `(${size})` : ''}${sign}` };
}
