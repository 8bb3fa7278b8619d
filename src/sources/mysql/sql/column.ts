import type { LiveColumn } from '../catalog.ts';
import { defaultOf, implicitDefault } from '../defaults.ts';
import { charsetName, labelsType } from '../types.ts';
import { type Dialect, type Token, Unreadable, type Words } from './tokens.ts';

/** A column as an ALTER declares it. */
export interface Declared {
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
/** Types that the catalog spells as they were declared, with any size. */
const SIZED = /^((tiny|small|medium|big)?int|decimal|(var)?(char|binary)|bit|datetime|timestamp|time|year|vector)$/;
const UNSIZED =
  /^((tiny|medium|long)?(text|blob)|float|double|date|json|uuid|inet[46]|geometry|(multi)?(point|linestring|polygon))$/;
const USUAL_SIZE: Record<string, string[]> = { decimal: ['10', '0'], char: ['1'], binary: ['1'], bit: ['1'] };

/** Reads a column's name and definition. `tableCharset` is for text that names none. */
export function readColumn(words: Words, tableCharset: string, dialect: Dialect): Declared {
  const name = words.identifier();
  const { base, type } = readType(words, dialect);
  const column = { name, type, charset: TEXT.test(base) ? tableCharset : null, nullable: true };
  let literal: Token | null | undefined;
  let [saysNull, after]: [boolean, Declared['after']] = [false, undefined];
  let derived: LiveColumn['derived'];
  while (!words.done) {
    const charset = readCharset(words);
    if (charset) column.charset &&= charset;
    else if (words.take('NOT NULL')) column.nullable = false;
    else if (words.take('NULL')) saysNull = true;
    else if (words.take('DEFAULT')) literal = readLiteral(words);
    else if (words.take('ON UPDATE')) readLiteral(words);
    else if (words.take('AUTO_INCREMENT')) derived = 'counter';
    else if (words.take('COMMENT', 'SRID', 'COLUMN_FORMAT', 'STORAGE')) words.next();
    else if (words.take('CHECK')) words.group();
    else if (words.take('FIRST')) after = null;
    else if (words.take('AFTER')) after = words.identifier();
    else words.expect('VISIBLE', 'INVISIBLE', 'UNIQUE KEY', 'UNIQUE', 'BINARY');
  }
  if (column.charset === 'binary') throw new Unreadable();
  if (derived) column.nullable = false;
  // Unless it says NULL, what a TIMESTAMP is given depends on a setting of the session.
  const isOpen = derived || literal === null || (base === 'timestamp' && !saysNull);
  const value = isOpen ? undefined : literal ? defaultOf(column, literal) : implicitDefault(column);
  return { column: { ...column, default: value, derived }, after };
}

/** Reads `CHARACTER SET x` or `COLLATE x`, if one comes next, and returns the character set. */
export function readCharset(words: Words): string | undefined {
  if (!words.take('CHARACTER SET', 'CHAR SET', 'CHARSET', 'COLLATE')) return undefined;
  words.take('=');
  const charset = words.next().text.toLowerCase().split('_')[0] as string;
  // Neither names its character set.
  if (charset === 'default' || charset === 'uca1400') throw new Unreadable();
  return charsetName(charset);
}

/** Reads a default. Null if it is an expression. */
export function readLiteral(words: Words): Token | null {
  if (words.keyword === '(') {
    words.group();
    return null;
  }
  const sign = words.take('-', '+');
  const token = words.next();
  if (sign && token.kind !== 'number') throw new Unreadable();
  if (token.kind !== 'word') return sign === '-' ? { kind: 'number', text: `-${token.text}` } : token;
  const truth = ['FALSE', 'TRUE'].indexOf(token.text.toUpperCase());
  if (truth >= 0) return { kind: 'number', text: String(truth) };
  if (token.text.toUpperCase() === 'NULL') return token;
  if (words.keyword === '(') words.group();
  return null;
}

function readType(words: Words, dialect: Dialect): { base: string; type: string } {
  if (dialect.oracle) throw new Unreadable();
  const synonym = words.take(...Object.keys(SYNONYMS), 'REAL');
  const real = dialect.realAsFloat ? 'float' : 'double';
  const base = synonym ? (SYNONYMS[synonym] ?? real) : words.identifier().toLowerCase();
  const given = words.keyword === '(' ? words.group().list() : [];
  const values = given.map((item) => {
    const token = item.next();
    if (!item.done || token.kind !== (base === 'enum' || base === 'set' ? 'string' : 'number')) throw new Unreadable();
    return token.text;
  });
  if (base === 'enum' || base === 'set') {
    const labels = values.map((label) => label.replace(/ +$/, ''));
    return { base, type: labelsType(base, labels) };
  }
  if (!SIZED.test(base) && !(UNSIZED.test(base) && values.length === 0)) throw new Unreadable();
  const size = [...values, ...(USUAL_SIZE[base] ?? []).slice(values.length)];
  const marks = words.skipAll('SIGNED', 'UNSIGNED', 'ZEROFILL');
  const sign = marks.includes('ZEROFILL') ? ' unsigned zerofill' : marks.includes('UNSIGNED') ? ' unsigned' : '';
  return { base, type: `${base}${size.length > 0 ? `(${size})` : ''}${sign}` };
}
