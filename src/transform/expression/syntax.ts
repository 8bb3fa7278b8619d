import type { NamePart } from '../../core/table.ts';
import { type Cursor, keywordOf, ParameterError, spells } from '../params/tokens.ts';
import { validateExpression } from './compiler.ts';

export interface ColumnName extends NamePart {
  readonly place: string;
}

export type Syntax =
  | ({ readonly kind: 'column' } & ColumnName)
  | { readonly kind: 'string' | 'number'; readonly text: string; readonly place: string }
  /** A function, named with its `@`, or an operator. */
  | { readonly kind: 'call'; readonly text: string; readonly place: string; readonly args: readonly Syntax[] };

export type Call = Extract<Syntax, { kind: 'call' }>;

/** From the loosest binding to the tightest. */
const LEVELS = [['OR'], ['AND'], ['=', '<>', '!=', '<', '<=', '>', '>='], ['+', '-'], ['*', '/', '\\']];
const COMPARISON_LEVEL = 2;
/** Compiling and evaluating recurse over the tree, so its size must be bounded. */
const MAX_DEPTH = 60;
const MAX_OPERATORS = 500;

export function parseColumnName(cursor: Cursor): ColumnName {
  const { kind, text, place } = cursor.take('a column name', 'word', 'quoted');
  if (!text) throw new ParameterError({ place }, 'a name cannot be empty');
  return kind === 'quoted' ? { text, place, verbatim: true } : { text, place };
}

/** Reads one expression, and checks all that can be checked before its table is known. */
export function parseExpression(cursor: Cursor, doubleQuotedStrings = false): Syntax {
  let depth = 0;
  let operators = 0;

  function binary(level: number): Syntax {
    const symbols = LEVELS[level];
    if (!symbols) return operand();
    let left = binary(level + 1);
    for (let text = cursor.accept(...symbols); text; text = cursor.accept(...symbols)) {
      if (++operators > MAX_OPERATORS)
        throw new ParameterError(cursor, 'the expression is too long; @VALONEOF takes a list');
      left = { kind: 'call', text: text === '!=' ? '<>' : text, place: left.place, args: [left, binary(level + 1)] };
    }
    return left;
  }

  function operand(): Syntax {
    if (++depth > MAX_DEPTH) throw new ParameterError(cursor, 'the expression is nested too deeply');
    const syntax = prefixed() ?? number() ?? named();
    depth--;
    return syntax;
  }

  function prefixed(): Syntax | undefined {
    const place = cursor.place;
    const prefix = cursor.accept('(', '-', '+', 'NOT');
    if (prefix === 'NOT') return { kind: 'call', text: prefix, place, args: [binary(COMPARISON_LEVEL)] };
    if (prefix === '(') {
      const inner = binary(0);
      cursor.expect(')');
      return inner;
    }
    if (!prefix) return undefined;
    const value = operand();
    if (prefix === '-' && value.kind === 'number' && /^\d/.test(value.text))
      return { ...value, text: `-${value.text}` };
    return { kind: 'call', text: prefix, place, args: [{ kind: 'number', text: '0', place }, value] };
  }

  function number(): Syntax | undefined {
    const place = cursor.place;
    const digits = () => (/^\d+$/.test(keywordOf(cursor.peek())) ? cursor.take('digits').text : '');
    const whole = digits().replace(/^0+(?=\d)/, '');
    if (!cursor.accept('.')) return whole ? { kind: 'number', text: whole, place } : undefined;
    const fraction = digits();
    if (!fraction) throw cursor.expected('digits after the point');
    return { kind: 'number', text: `${whole || '0'}.${fraction}`, place };
  }

  function named(): Syntax {
    const token = cursor.peek();
    const place = cursor.place;
    if (token?.kind === 'string' || (token?.kind === 'quoted' && doubleQuotedStrings)) {
      return { kind: 'string', text: cursor.take('a string').text, place };
    }
    if (keywordOf(token).startsWith('@')) {
      return { kind: 'call', text: keywordOf(cursor.take('a function')), place, args: argumentList() };
    }
    if (token?.kind !== 'word' && token?.kind !== 'quoted') throw cursor.expected('a column, a value or a function');
    if (spells(token, 'BEFORE') && spells(cursor.peek(1), '.')) {
      cursor.expect('BEFORE');
      cursor.expect('.');
      return { kind: 'call', text: '@BEFORE', place, args: [{ kind: 'column', ...parseColumnName(cursor) }] };
    }
    return { kind: 'column', ...parseColumnName(cursor) };
  }

  function argumentList(): Syntax[] {
    if (!spells(cursor.peek(), '(')) return [];
    if (!spells(cursor.peek(1), ')')) return cursor.list(() => binary(0));
    cursor.skipGroup();
    return [];
  }

  const syntax = binary(0);
  validateExpression(syntax);
  return syntax;
}
