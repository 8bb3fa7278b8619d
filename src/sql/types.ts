import type { ValueType } from '../core/table.ts';

const MAX_PRECISION = 38;
const MAX_SCALE = 37;

export interface NumberBounds {
  readonly precision: number;
  readonly scale: number;
}

/** The decimal type that holds all of a source's decimal type, or null if none does. A scale may be negative, or pass the precision. */
export function boundsOf(type: Extract<ValueType, { kind: 'decimal' }>): NumberBounds | null {
  const scale = Math.max(type.scale, 0);
  const precision = Math.max(type.precision - type.scale, 0) + scale;
  return precision <= MAX_PRECISION && scale <= MAX_SCALE ? { precision: Math.max(precision, 1), scale } : null;
}
