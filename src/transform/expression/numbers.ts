import { crc32 } from 'node:zlib';
import { Decimal } from 'decimal.js';
import type { ValueType } from '../../core/table.ts';
import { INVALID } from '../change-view.ts';
import { ParameterError } from '../params/tokens.ts';
import {
  choiceAt,
  countAt,
  type FunctionDefinition,
  type FunctionDefinitions,
  INTEGER,
  strict,
  TEXT,
  termAt,
  termsOf,
  truthText,
} from './term.ts';

/** Operands are at most `MAX_DIGITS` long, so with this precision a sum, product or remainder is never rounded. */
const MAX_DIGITS = 400;
const Exact = Decimal.clone({ precision: 4 * MAX_DIGITS });
const QUOTIENT_SCALE = 18;
const NUMBER: ValueType = { kind: 'number' };

export function numberOf(text: string): Decimal | undefined {
  const trimmed = text === 'true' ? '1' : text === 'false' ? '0' : text.trim();
  if (trimmed.length > MAX_DIGITS || !/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?$/i.test(trimmed)) return undefined;
  const number = new Exact(trimmed);
  return Math.abs(number.e) <= MAX_DIGITS ? number : undefined;
}

export function isNumeric(type: ValueType): boolean {
  return type.kind === 'integer' || type.kind === 'decimal' || type.kind === 'number' || type.kind === 'float';
}

interface Digits {
  readonly whole: number;
  readonly scale: number;
}

function digitsOf(type: ValueType): Digits | undefined {
  if (type.kind === 'integer') return { whole: { 16: 5, 32: 10, 64: 19 }[type.bits], scale: 0 };
  return type.kind === 'decimal' ? { whole: type.precision - type.scale, scale: Math.max(0, type.scale) } : undefined;
}

function decimalType({ whole, scale }: Digits): ValueType {
  return scale > QUOTIENT_SCALE
    ? NUMBER
    : { kind: 'decimal', precision: Math.min(38, Math.max(1, whole + scale)), scale };
}

export function typeOfLiteral(text: string): ValueType {
  const [whole = '', fraction = ''] = text.replace('-', '').split('.');
  if (!fraction && whole.length <= 18) return { kind: 'integer', bits: whole.length <= 9 ? 32 : 64 };
  return decimalType({ whole: whole.length, scale: fraction.length });
}

function combined(types: readonly ValueType[], combine: (a: Digits, b: Digits) => Digits | undefined): ValueType {
  if (types.some((type) => type.kind === 'float')) return { kind: 'float' };
  const [a, b] = types.map(digitsOf);
  const digits = a && b && combine(a, b);
  return digits ? decimalType(digits) : NUMBER;
}

const wider = (a: Digits, b: Digits) => ({ whole: Math.max(a.whole, b.whole), scale: Math.max(a.scale, b.scale) });
const sum = (a: Digits, b: Digits) => ({ ...wider(a, b), whole: wider(a, b).whole + 1 });
const product = (a: Digits, b: Digits) => ({ whole: a.whole + b.whole, scale: a.scale + b.scale });

/** The type that holds the values of two numeric types. */
export function widerNumber(a: ValueType, b: ValueType): ValueType {
  if (a.kind === 'integer' && b.kind === 'integer') return a.bits > b.bits ? a : b;
  return combined([a, b], wider);
}

function operator(
  digits: (a: Digits, b: Digits) => Digits | undefined,
  apply: (a: Decimal, b: Decimal) => Decimal,
): FunctionDefinition {
  return {
    arity: [2, 2],
    build(call, scope) {
      const terms = termsOf(call, scope);
      const type = combined(
        terms.map((term) => term.type),
        digits,
      );
      return strict(type, terms, (left, right) => {
        const [a, b] = [numberOf(left), numberOf(right)];
        const result = a && b && apply(a, b);
        return result?.isFinite() ? result.toFixed() : INVALID;
      });
    },
  };
}

/** Divides only as far as the digit that decides the rounding. */
function quotient(a: Decimal, b: Decimal): Decimal {
  const shifted = a.times(`1e${QUOTIENT_SCALE + 1}`).dividedToIntegerBy(b);
  return shifted.times(`1e-${QUOTIENT_SCALE + 1}`).toDecimalPlaces(QUOTIENT_SCALE, Decimal.ROUND_HALF_UP);
}

export const NUMBERS: FunctionDefinitions = {
  '+': operator(sum, (a, b) => a.plus(b)),
  '-': operator(sum, (a, b) => a.minus(b)),
  '*': operator(product, (a, b) => a.times(b)),
  '/': operator(() => undefined, quotient),
  '\\': operator(wider, (a, b) => a.modulo(b)),
  '@COMPUTE': { arity: [1, 1], build: (call, scope) => termAt(call, 0, scope) },
  '@NUMSTR': {
    arity: [1, 1],
    build: (call, scope) => strict(NUMBER, termsOf(call, scope), (text) => numberOf(text)?.toFixed() ?? INVALID),
  },
  '@STRNUM': {
    arity: [2, 3],
    build(call, scope) {
      const style = choiceAt(call, 1, ['LEFT', 'LEFTSPACE', 'RIGHT', 'RIGHTZERO']);
      if (style !== 'LEFT' && call.args.length < 3) {
        throw new ParameterError(call, `@STRNUM needs a length to pad to, as in @STRNUM (n, ${style}, 10)`);
      }
      const length = style === 'LEFT' ? 0 : countAt(call, 2);
      return strict(TEXT, [termAt(call, 0, scope)], (value) => {
        const text = numberOf(value)?.toFixed();
        if (text === undefined) return INVALID;
        if (style !== 'RIGHTZERO') return style === 'RIGHT' ? text.padStart(length) : text.padEnd(length);
        return text.startsWith('-') ? `-${text.slice(1).padStart(length - 1, '0')}` : text.padStart(length, '0');
      });
    },
  },
  '@RANGE': {
    arity: [2, Infinity],
    build(call, scope) {
      const [range, total] = [countAt(call, 0), countAt(call, 1)];
      if (range < 1 || range > total)
        throw new ParameterError(call, `@RANGE (${range}, ${total}) needs a range from 1 to ${total}`);
      const key = () => scope.keyColumns(call.place).map((name) => ({ kind: 'column' as const, ...name }));
      const terms = (call.args.length > 2 ? call.args.slice(2) : key()).map((syntax) => scope.compile(syntax));
      return {
        type: INTEGER,
        // Running pipelines depend on this hash: a change to it would move rows between them.
        evaluate(row) {
          let hash = 0;
          for (const term of terms) {
            const value = term.evaluate(row);
            if (value === undefined || value === INVALID) return value;
            hash = crc32(`${value === null ? '' : (numberOf(value)?.toFixed() ?? value)}\0`, hash);
          }
          return truthText(hash % total === range - 1);
        },
      };
    },
  },
};
