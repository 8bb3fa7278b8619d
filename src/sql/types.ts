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

/** SQL for the text of a number or a time without the zeros that end its fraction. */
export const withoutTrailingZeros = (text: string): string =>
  `CASE WHEN ${text} LIKE '%.%' THEN RTRIM(RTRIM(${text}, '0'), '.') ELSE ${text} END`;

/** SQL that tells whether the text of a number needs more than `scale` digits after the point. */
export const hasMoreDigits = (text: string, scale: number): string =>
  `RTRIM(${text}, '0') LIKE '%.${'_'.repeat(scale + 1)}%'`;
