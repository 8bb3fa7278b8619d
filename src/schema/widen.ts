import type { ColumnType, TargetRules } from '../core/target-table.ts';

const MAX_PRECISION = 38;
const FLOAT_DIGITS = 15;
const TEMPORAL: readonly string[] = ['date', 'timestamp', 'timestamptz'];

export function sameType(a: ColumnType, b: ColumnType): boolean {
  return a === b || JSON.stringify({ ...a, sql: '' }) === JSON.stringify({ ...b, sql: '' });
}

/**
 * The narrowest type that holds both what a column has and what the source now sends: `current` itself if it does.
 * Types only ever widen, so a replay of older changes always fits.
 */
export function widen(current: ColumnType, wanted: ColumnType, rules: TargetRules): ColumnType {
  const text = rules.typeFor({ kind: 'text', lob: 'maxBytes' in current || 'maxBytes' in wanted });
  if (current.kind === 'other') return current;
  if (current.kind === 'text') {
    if (wanted.kind !== 'text') return current;
    const limit = (type: typeof current) => type.maxCharacters ?? type.maxBytes;
    return limit(wanted) > limit(current) ? wanted : current;
  }
  if (current.kind === 'decimal' && wanted.kind === 'decimal') {
    if (holds(current, wanted)) return current;
    if (holds(wanted, current)) return wanted;
    const scale = Math.max(current.scale, wanted.scale);
    const precision = scale + Math.max(current.precision - current.scale, wanted.precision - wanted.scale);
    return precision > MAX_PRECISION ? text : rules.typeFor({ kind: 'decimal', precision, scale });
  }
  if (current.kind === 'decimal' && wanted.kind === 'float') return wanted;
  if (current.kind === 'float' && wanted.kind === 'decimal') return wanted.precision <= FLOAT_DIGITS ? current : text;
  if (current.kind === 'float' && wanted.kind === 'float') return current.single ? wanted : current;
  if (current.kind === wanted.kind) return current;
  if (TEMPORAL.includes(current.kind) && TEMPORAL.includes(wanted.kind)) {
    return TEMPORAL.indexOf(wanted.kind) > TEMPORAL.indexOf(current.kind) ? wanted : current;
  }
  if (current.kind === 'json' && wanted.kind === 'array') return current;
  return current.kind === 'array' && wanted.kind === 'json' ? wanted : text;
}

type Decimal = Extract<ColumnType, { kind: 'decimal' }>;

function holds(outer: Decimal, inner: Decimal): boolean {
  const limits = (type: Decimal): [bigint, bigint] => {
    const most = 10n ** BigInt(type.precision - type.scale) - 1n;
    return type.range ? [BigInt(type.range[0]), BigInt(type.range[1])] : [-most, most];
  };
  const [[outerMin, outerMax], [innerMin, innerMax]] = [limits(outer), limits(inner)];
  return outer.scale >= inner.scale && outerMin <= innerMin && outerMax >= innerMax;
}
