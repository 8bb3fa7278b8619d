import type { ColumnType } from '../../core/target-table.ts';
import { bad, type Coerced, type Coercer, skipDigits } from './coercer.ts';

type Decimal = Extract<ColumnType, { kind: 'decimal' }>;

const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,9}))?$/;
const SPECIAL = /^(?:nan|([+-]?)inf(?:inity)?)$/i;

/** `digits` x 10^`exponent`, with no zero at either end of `digits`. Zero has no digits. */
interface Exact {
  readonly negative: boolean;
  readonly digits: string;
  readonly exponent: number;
}

function parse(text: string): Exact | null {
  const [, sign, whole = '', fraction = '', exponent = '0'] = NUMBER.exec(text) ?? [];
  if (whole === '' && fraction === '') return null;
  const all = whole + fraction;
  let [first, last] = [0, all.length];
  while (all[first] === '0') first++;
  while (last > first && all[last - 1] === '0') last--;
  if (first === last) return { negative: false, digits: '', exponent: 0 };
  const digits = all.slice(first, last);
  return { negative: sign === '-', digits, exponent: Number(exponent) - fraction.length + all.length - last };
}

/** Whether two decimal texts are one number. */
export function sameNumber(a: string, b: string): boolean {
  const [x, y] = [parse(a), parse(b)];
  return x !== null && y !== null && x.negative === y.negative && x.digits === y.digits && x.exponent === y.exponent;
}

/** With `canonical`, equal numbers come out as equal bytes, as keys must. */
export function decimalCoercer(type: Decimal, canonical: boolean): Coercer {
  const safeDigits = type.range ? type.precision - 1 : type.precision - type.scale;
  const signed = type.range?.[0] !== '0';
  return (bytes, start, end) => {
    const first = signed && bytes[start] === MINUS ? start + 1 : start;
    const point = skipDigits(bytes, first, end);
    const whole = point - first;
    if (whole > 0 && whole <= safeDigits) {
      const padded = bytes[first] === ZERO && (whole > 1 || (first > start && point === end));
      if (point === end && !padded) return undefined;
      const fraction = end - point - 1;
      const plain = bytes[point] === POINT && fraction > 0 && skipDigits(bytes, point + 1, end) === end;
      if (plain && fraction <= type.scale && !padded && !(canonical && bytes[end - 1] === ZERO)) return undefined;
    }
    return coerceDecimal(bytes.toString('latin1', start, end).trim(), type);
  };
}

function coerceDecimal(text: string, type: Decimal): Coerced {
  const value = parse(text === 'true' ? '1' : text === 'false' ? '0' : text);
  if (!value) return bad(`not a number that ${type.sql} can hold`);
  const tooLarge = bad(`too large for ${type.sql}`);
  if (value.digits !== '' && value.digits.length + value.exponent > type.precision - type.scale) return tooLarge;

  const kept = value.digits.length + value.exponent + type.scale;
  const lost = kept < value.digits.length;
  let units = BigInt(value.digits.slice(0, Math.max(kept, 0)).padEnd(kept, '0') || '0');
  if (lost && (value.digits[kept] ?? '0') >= '5') units++;
  if (units >= 10n ** BigInt(type.precision)) return tooLarge;
  const signed = value.negative ? -units : units;
  if (type.range && (signed < BigInt(type.range[0]) || signed > BigInt(type.range[1]))) return tooLarge;

  const digits = String(units).padStart(type.scale + 1, '0');
  const fraction = digits.slice(digits.length - type.scale).replace(/0+$/, '');
  const plain = (signed < 0n ? '-' : '') + digits.slice(0, digits.length - type.scale) + (fraction && `.${fraction}`);
  return lost ? { text: plain, reason: `rounded to fit ${type.sql}` } : { text: plain };
}

/** `approximate`: the source's value is itself a float, so reading its text back loses nothing. */
export function floatCoercer(
  type: Extract<ColumnType, { kind: 'float' }>,
  approximate: boolean,
  canonical: boolean,
): Coercer {
  const safeLength = type.single ? 6 : approximate ? 30 : 15;
  return (bytes, start, end) => {
    if (!canonical && end - start <= safeLength) {
      const first = bytes[start] === MINUS ? start + 1 : start;
      const point = skipDigits(bytes, first, end);
      if (point > first && (point === end || (bytes[point] === POINT && skipDigits(bytes, point + 1, end) === end))) {
        return undefined;
      }
    }
    const text = bytes.toString('latin1', start, end).trim();
    const special = SPECIAL.exec(text);
    if (special) return { text: special[1] === undefined ? 'NaN' : special[1] === '-' ? '-inf' : 'inf' };
    const exact = parse(text);
    if (!exact) return bad(`not a number that ${type.sql} can hold`);
    const held = type.single ? Math.fround(Number(text)) : Number(text);
    if (!Number.isFinite(held)) return bad(`too large for ${type.sql}`);
    const coerced = { text: Object.is(held, -0) && !canonical ? '-0' : String(held) };
    if (approximate && !type.single) return coerced;
    const same = sameNumber(text, held.toPrecision(Math.min(Math.max(exact.digits.length, 1), 100)));
    return same || sameNumber(text, String(held)) ? coerced : { ...coerced, reason: `rounded to fit ${type.sql}` };
  };
}
