import type { ColumnType } from '../../core/target-table.ts';
import { bad, type Coerced, type Coercer, skipDigits } from './coercer.ts';

type Decimal = Extract<ColumnType, { kind: 'decimal' }>;

const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
/** PostgreSQL writes numbers of up to this many digits in full. */
const MAX_PLAIN_EXPONENT = 131_072;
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

/** How many digits a finite number needs before and after the point. */
export function digitsOf(text: string): { whole: number; fraction: number } | undefined {
  const value = parse(text.trim());
  if (!value) return undefined;
  return { whole: Math.max(value.digits.length + value.exponent, 0), fraction: Math.max(-value.exponent, 0) };
}

/** The one spelling of a finite number: no zeros end its fraction, and it has an exponent only if it is vast. */
export function plainNumber(text: string): string | undefined {
  const value = parse(text.trim());
  if (!value) return undefined;
  const { digits, exponent } = value;
  const sign = value.negative ? '-' : '';
  if (Math.abs(exponent) > MAX_PLAIN_EXPONENT) return `${sign}${digits}e${exponent}`;
  if (exponent >= 0) return sign + (digits || '0') + '0'.repeat(exponent);
  const padded = digits.padStart(1 - exponent, '0');
  return `${sign}${padded.slice(0, exponent)}.${padded.slice(exponent)}`;
}

/** The least or the greatest number of a type. */
function extremeOf({ range, precision, scale }: Decimal, negative: boolean): string {
  if (range) return range[negative ? 0 : 1];
  return `${negative ? '-' : ''}${'9'.repeat(precision - scale) || '0'}${scale > 0 ? '.' : ''}${'9'.repeat(scale)}`;
}

/** The type holds every whole number of this many digits. */
export function safeDigitsOf({ range, precision, scale }: Decimal): number {
  return range ? precision - 1 : precision - scale;
}

/** With `canonical`, equal numbers come out as equal bytes, as keys must. */
export function decimalCoercer(type: Decimal, canonical: boolean): Coercer {
  const safeDigits = safeDigitsOf(type);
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
  if (!value) {
    const signOfInfinity = SPECIAL.exec(text)?.[1];
    const nearest = signOfInfinity === undefined ? undefined : extremeOf(type, signOfInfinity === '-');
    return { ...bad(`not a number that ${type.sql} can hold`), nearest };
  }
  const tooLarge = () => ({ ...bad(`too large for ${type.sql}`), nearest: extremeOf(type, value.negative) });
  if (value.digits !== '' && value.digits.length + value.exponent > type.precision - type.scale)
    return { ...tooLarge(), isTooLarge: true };

  const kept = value.digits.length + value.exponent + type.scale;
  const lost = kept < value.digits.length;
  let units = BigInt(value.digits.slice(0, Math.max(kept, 0)).padEnd(kept, '0') || '0');
  if (lost && (value.digits[kept] ?? '0') >= '5') units++;
  if (units >= 10n ** BigInt(type.precision)) return tooLarge();
  const signed = value.negative ? -units : units;
  if (type.range && (signed < BigInt(type.range[0]) || signed > BigInt(type.range[1]))) return tooLarge();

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
  const greatest = type.single ? 3.402823e38 : Number.MAX_VALUE;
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
    if (!Number.isFinite(held))
      return { ...bad(`too large for ${type.sql}`), nearest: String(Math.sign(held) * greatest) };
    const coerced = { text: Object.is(held, -0) && !canonical ? '-0' : String(held) };
    if (approximate && !type.single) return coerced;
    const same = sameNumber(text, held.toPrecision(Math.min(Math.max(exact.digits.length, 1), 100)));
    return same || sameNumber(text, String(held)) ? coerced : { ...coerced, reason: `rounded to fit ${type.sql}` };
  };
}
