import { z } from 'zod';
import type { ValueType } from './section.ts';

const SECOND = 1000;
const TIME_UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(ms|msecs?|millis|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, 60 * SECOND],
  [/^(h|hrs?|hours?)$/, 3600 * SECOND],
  [/^(d|days?)$/, 86_400 * SECOND],
];
const SIZE_UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(b|bytes?)$/, 1],
  [/^k(i?b)?$/, 2 ** 10],
  [/^m(i?b)?$/, 2 ** 20],
  [/^g(i?b)?$/, 2 ** 30],
  [/^t(i?b)?$/, 2 ** 40],
];

/**
 * Makes a type from a function that returns undefined for text it cannot read. `expected` completes "the value must be",
 * and `label` is a shorter name for the reference of properties.
 */
export function parsed<T>(expected: string, parse: (text: string) => T | undefined, label = expected): ValueType<T> {
  return z
    .string()
    .transform((text, context) => {
      const value = parse(text);
      if (value !== undefined) return value;
      context.addIssue({ code: 'custom', message: `must be ${expected}` });
      return z.NEVER;
    })
    .describe(label);
}

export const text: ValueType<string> = z.string().describe('text');

export const flag: ValueType<boolean> = z
  .stringbool({
    truthy: ['true', 'yes', 'on'],
    falsy: ['false', 'no', 'off'],
    error: 'must be true or false',
  })
  .describe('true or false');

/** Such as `a, b or c`. */
export function alternatives(words: readonly string[]): string {
  return words.length > 1 ? `${words.slice(0, -1).join(', ')} or ${words.at(-1)}` : words.join();
}

/** One of the words, in any letter case. */
export function choice<const T extends string>(...words: readonly T[]): ValueType<T> {
  return parsed(alternatives(words), (given) => words.find((word) => word.toLowerCase() === given.toLowerCase()));
}

export function integer(min: number, max = 2 ** 31 - 1): ValueType<number> {
  return parsed(`a whole number from ${min} to ${max}`, (given) =>
    /^\d+$/.test(given) && Number(given) >= min && Number(given) <= max ? Number(given) : undefined,
  );
}

/** Items between commas. */
export const list: ValueType<string[]> = z
  .string()
  .transform((given) =>
    given
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean),
  )
  .describe('a comma list');

/** Milliseconds. */
export const duration = parsed(
  'a time above zero with its unit, such as 500ms, 30s, 15m or 1h',
  (given) => measure(given, TIME_UNITS),
  'a time',
);

/** Milliseconds, which is also what GoldenGate takes a bare number for. */
export const goldenGateDuration = parsed(
  'a time above zero, such as 500ms, 30s, 15m or 1h',
  (given) => measure(/^\d+$/.test(given) ? `${given}ms` : given, TIME_UNITS),
  'a time',
);

/** Bytes. */
export const size = parsed(
  'a size above zero with its unit, such as 64k, 256m or 2g',
  (given) => measure(given, SIZE_UNITS),
  'a size',
);

function measure(given: string, units: typeof TIME_UNITS): number | undefined {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/.exec(given.toLowerCase()) ?? [];
  const value = Math.round(Number(amount) * (units.find(([name]) => name.test(unit))?.[1] ?? Number.NaN));
  return Number.isSafeInteger(value) && value > 0 ? value : undefined;
}
