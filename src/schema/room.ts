import { FirnError } from '../core/error.ts';
import {
  type ColumnType,
  displayName,
  identifiesRows,
  type MappedColumn,
  RAW_SUFFIX,
  rawOrdinalOf,
  type TargetRules,
  type TargetTable,
} from '../core/target-table.ts';
import { digitsOf } from './coerce/number.ts';
import { addRawColumn } from './raw-columns.ts';
import { retypedByFirn } from './retyped.ts';

type Decimal = Extract<ColumnType, { kind: 'decimal' }>;
type Text = Extract<ColumnType, { kind: 'text' }>;

const MAX_PRECISION = 38;
/** A new type may rewrite the table, so a column changes by this many digits at a time. */
const DIGITS_STEP = 6;

const roundedUp = (digits: number) => Math.ceil(digits / DIGITS_STEP) * DIGITS_STEP;

/** A value needs a wider column, or with no `type` a raw column. Nothing of its row has been applied. */
export class ColumnOutgrown extends Error {
  readonly ordinal: number;
  readonly type: ColumnType | undefined;

  constructor(ordinal: number, type?: ColumnType) {
    super('a value needs more than its column holds');
    this.ordinal = ordinal;
    this.type = type;
  }
}

/** The type that a column should take for a value that it cannot hold. Undefined if a raw column must keep the value. */
export function widerType(
  table: TargetTable,
  ordinal: number,
  value: string,
  rules: TargetRules,
): ColumnType | undefined {
  const { type, owned } = table.mappedColumns[ordinal] as MappedColumn;
  if (type.kind === 'text') return longerText(type, value, rules);
  // Shards do not wait for each other's DDL, so they may only add columns.
  return type.kind === 'decimal' && owned && !table.range ? widerNumber(table, ordinal, type, value, rules) : undefined;
}

/** The table with room for the value, and that change in words. */
export function makeRoom(
  table: TargetTable,
  { ordinal, type }: ColumnOutgrown,
  rules: TargetRules,
): { planned: TargetTable; change: string } {
  const column = table.mappedColumns[ordinal] as MappedColumn;
  if (!type) {
    if (column.masked) throw maskedConflict(table, column);
    const planned = addRawColumn(table, ordinal, rules);
    return { planned, change: `new column ${planned.mappedColumns.at(-1)?.name}, for what ${column.name} cannot hold` };
  }
  const widenedFrom = table.key.length === 0 ? (column.widenedFrom ?? column.type) : undefined;
  const retyped = { ...retypedByFirn(table, ordinal, type), widenedFrom };
  const widened = { ...table, mappedColumns: table.mappedColumns.with(ordinal, retyped) };
  return {
    planned: retyped.rescaled ? addRawColumn(widened, ordinal, rules) : widened,
    change: `column ${column.name} widens from ${column.type.sql} to ${type.sql}`,
  };
}

function longerText(type: Text, value: string, rules: TargetRules): ColumnType | undefined {
  const bytes = Buffer.byteLength(value);
  const isTooLong =
    bytes > type.maxBytes || (type.maxCharacters !== undefined && [...value].length > type.maxCharacters);
  if (!isTooLong || type.collated) return undefined;
  const candidates = [false, true].map((lob) => rules.typeFor({ kind: 'text', lob }) as Text);
  return candidates.find(({ maxBytes }) => maxBytes >= bytes);
}

function widerNumber(
  table: TargetTable,
  ordinal: number,
  type: Decimal,
  value: string,
  rules: TargetRules,
): ColumnType | undefined {
  const needed = digitsOf(value);
  if (!needed) return undefined;
  const { masked } = table.mappedColumns[ordinal] as MappedColumn;
  const isIdentity = identifiesRows(table, ordinal);
  const wholeDigits = type.precision - type.scale;
  const whole = Math.max(wholeDigits, roundedUp(needed.whole));
  const withScale = (scale: number, precision = whole + scale) =>
    rules.typeFor({ kind: 'decimal', precision: Math.min(precision, MAX_PRECISION), scale });
  /** The greatest scale that leaves room for the digits before the point, of this value and of those stored. */
  const maxScale = MAX_PRECISION - Math.max(wholeDigits, needed.whole, 1);

  // A key that is stored rounded would no longer match once its column held it whole.
  const mayRaiseScale = !masked && !(isIdentity && rawOrdinalOf(table, ordinal) !== undefined);
  if (needed.fraction > type.scale && needed.fraction <= maxScale && mayRaiseScale)
    return withScale(Math.min(roundedUp(needed.fraction), maxScale));
  if (needed.whole <= (type.range ? wholeDigits - 1 : wholeDigits)) return undefined;
  if (type.scale <= maxScale) return withScale(type.scale);
  if (masked) return undefined;
  // A smaller scale rounds stored values, and so would change their rows' identity.
  if (maxScale >= 0 && !isIdentity) return withScale(maxScale - (maxScale % DIGITS_STEP), MAX_PRECISION);
  return rules.typeFor({ kind: 'text' });
}

function maskedConflict(table: TargetTable, { name }: MappedColumn): FirnError {
  const message = `column ${name} of ${displayName(table.name)} has a masking policy, and cannot hold a value`;
  const fix = `Add the text column ${name}${RAW_SUFFIX} with a masking policy of its own, and start firn again.`;
  return new FirnError('SCHEMA_CONFLICT', message, { fix });
}
