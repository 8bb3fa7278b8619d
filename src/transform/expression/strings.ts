import { INVALID, type Value } from '../change-view.ts';
import { ParameterError } from '../params/tokens.ts';
import {
  countAt,
  type FunctionDefinition,
  type FunctionDefinitions,
  INTEGER,
  strict,
  TEXT,
  type Term,
  termAt,
  termsOf,
  truthText,
} from './term.ts';

function trimRight(text: string): string {
  let end = text.length;
  while (text[end - 1] === ' ') end--;
  return text.slice(0, end);
}

const trimLeft = (text: string) => text.replace(/^ +/, '');

/** Trailing spaces do not count, as CHAR columns are padded with them. */
export function compareText(left: string, right: string): number {
  const [a, b] = [trimRight(left), trimRight(right)];
  return a === b ? 0 : Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** Counts characters, from 1, so that no cut can split one. */
function characters(text: string, first: number, last = Infinity): string {
  return Array.from(text)
    .slice(first - 1, last)
    .join('');
}

/** Oracle has no empty string apart from NULL, and files written for it compare and join the two alike. */
function nullAsEmpty(term: Term): Term {
  const emptied = (value: Value) => (value === null ? '' : value);
  return { type: term.type, evaluate: (row) => emptied(term.evaluate(row)) };
}

function positionOf(text: string): number | undefined {
  return /^\d{1,9}$/.test(text) ? Number(text) : undefined;
}

function plain(
  arity: FunctionDefinition['arity'],
  type: Term['type'],
  apply: (...values: string[]) => Value,
): FunctionDefinition {
  return { arity, build: (call, scope) => strict(type, termsOf(call, scope), apply) };
}

function lenient(
  arity: FunctionDefinition['arity'],
  type: Term['type'],
  apply: (...values: string[]) => Value,
): FunctionDefinition {
  return { arity, build: (call, scope) => strict(type, termsOf(call, scope).map(nullAsEmpty), apply) };
}

export const STRINGS: FunctionDefinitions = {
  '@STRCAT': lenient([1, Infinity], TEXT, (...texts) => texts.join('')),
  '@STREQ': lenient([2, 2], INTEGER, (a, b) => truthText(compareText(a, b) === 0)),
  '@STRCMP': lenient([2, 2], INTEGER, (a, b) => String(compareText(a, b))),
  '@STRNCMP': lenient([3, 3], INTEGER, (a, b, count) => {
    const length = positionOf(count);
    return length === undefined ? INVALID : String(compareText(characters(a, 1, length), characters(b, 1, length)));
  }),
  '@STRUP': plain([1, 1], TEXT, (text) => text.toUpperCase()),
  '@STRLTRIM': plain([1, 1], TEXT, trimLeft),
  '@STRRTRIM': plain([1, 1], TEXT, trimRight),
  '@STRTRIM': plain([1, 1], TEXT, (text) => trimLeft(trimRight(text))),
  '@STRLEN': plain([1, 1], INTEGER, (text) => String(Array.from(text).length)),
  '@STREXT': plain([3, 3], TEXT, (text, from, to) => {
    const [first, last] = [positionOf(from), positionOf(to)];
    return !first || last === undefined ? INVALID : characters(text, first, last);
  }),
  '@STRFIND': lenient([2, 3], INTEGER, (text, sought, from = '1') => {
    const first = positionOf(from);
    if (!first) return INVALID;
    const rest = characters(text, first);
    const found = rest.indexOf(sought);
    return found < 0 ? '0' : String(first + Array.from(rest.slice(0, found)).length);
  }),
  '@STRNCAT': {
    arity: [2, Infinity],
    build(call, scope) {
      if (call.args.length % 2 === 1) throw new ParameterError(call, '@STRNCAT takes a length after each string');
      const pairs = Array.from({ length: call.args.length / 2 }, (_, pair) => pair * 2);
      const lengths = pairs.map((at) => countAt(call, at + 1));
      const terms = pairs.map((at) => nullAsEmpty(termAt(call, at, scope)));
      return strict(TEXT, terms, (...texts) =>
        texts.map((text, index) => characters(text, 1, lengths[index])).join(''),
      );
    },
  },
  '@STRSUB': {
    arity: [3, Infinity],
    build(call, scope) {
      if (call.args.length % 2 === 0)
        throw new ParameterError(call, '@STRSUB takes a replacement after each string to find');
      return strict(TEXT, termsOf(call, scope), (text, ...pairs) => {
        let result = text;
        for (let at = 0; at < pairs.length; at += 2) {
          if (pairs[at]) result = result.split(pairs[at] as string).join(pairs[at + 1]);
        }
        return result;
      });
    },
  },
  '@BINTOHEX': {
    arity: [1, 1],
    build(call, scope) {
      const term = termAt(call, 0, scope);
      return strict(TEXT, [term], (text) =>
        (term.type.kind === 'binary' ? text : Buffer.from(text).toString('hex')).toUpperCase(),
      );
    },
  },
  '@HEXTOBIN': plain([1, 1], { kind: 'binary' }, (text) =>
    text.length % 2 || /[^\da-f]/i.test(text) ? INVALID : text.toLowerCase(),
  ),
};
