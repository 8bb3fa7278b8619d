/**
 * What to store in place of a value. With a `reason` something is lost, and the value counts as bad; without one it
 * is only spelled another way. Reasons go into the rejects table, where `decodeValueReject` reads them.
 */
export interface Coerced {
  readonly text: string | null;
  readonly reason?: string;
  /** Of a bad value that is kept in a raw column: what its own column gets, if not `text`. */
  readonly nearest?: string;
  /** What the raw column gets. A coercer sets it only where that is not the value's own text. */
  readonly raw?: string;
  /** It has more digits before the point than its column. */
  readonly isTooLarge?: boolean;
}

/**
 * Checks `bytes[start, end)` against a target column. `undefined`, the usual answer, means that the column holds the
 * value as it is. Coercers run for every value, so each tests the common spelling on the bytes before it makes a
 * string.
 */
export type Coercer = (bytes: Buffer, start: number, end: number) => Coerced | undefined;

export const bad = (reason: string): Coerced => ({ text: null, reason });

export const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39;

/** The offset of the first byte from `at` that is not a digit. */
export function skipDigits(bytes: Buffer, at: number, end: number): number {
  let next = at;
  while (next < end && isDigit(bytes[next] as number)) next++;
  return next;
}
