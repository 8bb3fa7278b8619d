import { MISSING } from '../../core/image.ts';
import type { ValueType } from '../../core/table.ts';
import { type ChangeView, INVALID, type Value } from '../change-view.ts';
import { ParameterError } from '../params/tokens.ts';
import { instantOf, isTemporal } from './dates.ts';
import { isNumeric, numberOf, widerNumber } from './numbers.ts';
import { compareText } from './strings.ts';
import type { Call, Syntax } from './syntax.ts';
import {
  choiceAt,
  columnOf,
  type FunctionDefinition,
  type FunctionDefinitions,
  INTEGER,
  type Scope,
  strict,
  TEXT,
  type Term,
  termAt,
  termsOf,
  truthText,
  UNKNOWN,
} from './term.ts';

export type Truth = boolean | Exclude<Value, string>;

/** A number other than zero is true. */
export function truthOf(value: Value): Truth {
  if (typeof value !== 'string') return value;
  if (value === '1' || value === '0') return value === '1';
  const number = numberOf(value);
  return number ? !number.isZero() : INVALID;
}

/** Without the zeros that pad its fraction. */
const shortTime = (text: string) => text.replace(/\.0+$|(\.\d*[1-9])0+$/, '$1');

function comparator(a: ValueType, b: ValueType): (left: string, right: string) => number | undefined {
  if (isNumeric(a) || isNumeric(b) || a.kind === 'boolean' || b.kind === 'boolean') {
    return (left, right) => {
      const [x, y] = [numberOf(left), numberOf(right)];
      return x && y && x.comparedTo(y);
    };
  }
  if (!isTemporal(a) && !isTemporal(b)) {
    if (a.kind !== 'time' && b.kind !== 'time') return compareText;
    return (left, right) => compareText(shortTime(left), shortTime(right));
  }
  return (left, right) => {
    const [x, y] = [instantOf(left), instantOf(right)];
    return x === undefined || y === undefined ? undefined : Math.sign(Number(x - y));
  };
}

function compared(left: Term, right: Term, holds: (order: number) => boolean): Term {
  const compare = comparator(left.type, right.type);
  return strict(INTEGER, [left, right], (a, b) => {
    const order = compare(a, b);
    return order === undefined ? INVALID : truthText(holds(order));
  });
}

const equal = (left: Term, right: Term) => compared(left, right, (order) => order === 0);

/** `column = @NULL`, `@PRESENT` or `@ABSENT`, if the call is one of those. */
function stateTest(call: Call, scope: Scope): Term | undefined {
  const [left, right] = call.args as [Syntax, Syntax];
  if (right.kind !== 'call' || !/^@(NULL|PRESENT|ABSENT)$/.test(right.text)) return undefined;
  if (call.text !== '=' && call.text !== '<>') throw new ParameterError(call, `${right.text} goes with = or <>`);
  const wanted = call.text === '=';
  if (right.text === '@NULL') {
    const { evaluate } = scope.compile(left);
    const isNull = (value: Value) => (value === undefined ? value : truthText((value === null) === wanted));
    return { type: INTEGER, evaluate: (row) => isNull(evaluate(row)) };
  }
  scope.markVolatile();
  const column = columnOf(right, left, scope);
  const absent = (right.text === '@ABSENT') === wanted;
  return { type: INTEGER, evaluate: (row) => truthText((row.cellsOf(column).tag(column) === MISSING) === absent) };
}

function comparison(holds: (order: number) => boolean): FunctionDefinition {
  return {
    arity: [2, 2],
    build: (call, scope) => stateTest(call, scope) ?? compared(termAt(call, 0, scope), termAt(call, 1, scope), holds),
  };
}

/** AND or OR, as in SQL: one operand that is `decisive` settles it, whatever the others are. */
function junction(decisive: boolean, terms: readonly Term[]): Term {
  return {
    type: INTEGER,
    evaluate(row) {
      const open: Truth[] = [];
      for (const term of terms) {
        const truth = truthOf(term.evaluate(row));
        if (truth === decisive) return truthText(decisive);
        if (truth !== !decisive) open.push(truth);
      }
      if (open.length === 0) return truthText(!decisive);
      return open.includes(undefined) ? undefined : open.includes(INVALID) ? INVALID : null;
    },
  };
}

function commonType(a: ValueType, b: ValueType): ValueType {
  if (a.kind === 'unknown' || b.kind === 'unknown') return a.kind === 'unknown' ? b : a;
  if (isNumeric(a) && isNumeric(b)) return widerNumber(a, b);
  if (a.kind === 'text' && b.kind === 'text') return a.lob ? a : b;
  if (a.kind === b.kind) return a;
  return isTemporal(a) && isTemporal(b)
    ? { kind: a.kind === 'timestamptz' || b.kind === 'timestamptz' ? 'timestamptz' : 'timestamp' }
    : TEXT;
}

/**
 * The arguments are pairs of a test and a result, then an optional default. With no match and no default, the result is
 * missing.
 */
function choice(terms: readonly Term[], testOf: (term: Term) => Term = (term) => term): Term {
  const fallback = terms.length % 2 === 1 ? terms.at(-1) : undefined;
  const branches = terms.flatMap((result, index) =>
    index % 2 === 1 ? [{ test: testOf(terms[index - 1] as Term), result }] : [],
  );
  return {
    type: branches.reduce((type, { result }) => commonType(type, result.type), fallback?.type ?? UNKNOWN),
    evaluate(row) {
      for (const { test, result } of branches) {
        const truth = truthOf(test.evaluate(row));
        if (truth === true) return result.evaluate(row);
        if (truth === undefined || truth === INVALID) return truth;
      }
      return fallback?.evaluate(row);
    },
  };
}

const STATES = { NULL: null, MISSING: undefined, INVALID } as const;

function stateOf(value: Value): string {
  return value === undefined ? 'MISSING' : value === null ? 'NULL' : value === INVALID ? 'INVALID' : 'PRESENT';
}

export const CONDITIONS: FunctionDefinitions = {
  '=': comparison((order) => order === 0),
  '<>': comparison((order) => order !== 0),
  '<': comparison((order) => order < 0),
  '<=': comparison((order) => order <= 0),
  '>': comparison((order) => order > 0),
  '>=': comparison((order) => order >= 0),
  AND: { arity: [2, 2], build: (call, scope) => junction(false, termsOf(call, scope)) },
  OR: { arity: [2, 2], build: (call, scope) => junction(true, termsOf(call, scope)) },
  NOT: { arity: [1, 1], build: (call, scope) => equal(termAt(call, 0, scope), { type: INTEGER, evaluate: () => '0' }) },
  '@IF': { arity: [3, 3], build: (call, scope) => choice(termsOf(call, scope)) },
  '@EVAL': { arity: [2, Infinity], build: (call, scope) => choice(termsOf(call, scope)) },
  '@CASE': {
    arity: [3, Infinity],
    build(call, scope) {
      const [value, ...rest] = termsOf(call, scope) as [Term, ...Term[]];
      return choice(rest, (term) => equal(value, term));
    },
  },
  '@VALONEOF': {
    arity: [2, Infinity],
    build(call, scope) {
      const [value, ...rest] = termsOf(call, scope) as [Term, ...Term[]];
      return junction(
        true,
        rest.map((term) => equal(value, term)),
      );
    },
  },
  '@COLSTAT': {
    arity: [1, 1],
    build(call) {
      const value = STATES[choiceAt(call, 0, ['NULL', 'MISSING', 'INVALID'])];
      return { type: UNKNOWN, evaluate: (): Value => value };
    },
  },
  '@COLTEST': {
    arity: [2, 5],
    build(call, scope) {
      const { evaluate } = termAt(call, 0, scope);
      const states: string[] = call.args
        .slice(1)
        .map((_, index) => choiceAt(call, index + 1, ['PRESENT', 'NULL', 'MISSING', 'INVALID']));
      const asksForMissing = states.includes('MISSING');
      if (asksForMissing) scope.markVolatile();
      // A column that an update leaves out keeps its value in the target, so the answer is unknown. If it were false,
      // `@IF (@COLTEST (c, PRESENT), c, 0)` would overwrite that value with 0.
      const isUnknown = (row: ChangeView, value: Value) =>
        value === undefined && !asksForMissing && (row.old || row.change.kind === 'update');
      return {
        type: INTEGER,
        evaluate(row) {
          const value = evaluate(row);
          return isUnknown(row, value) ? undefined : truthText(states.includes(stateOf(value)));
        },
      };
    },
  },
};
