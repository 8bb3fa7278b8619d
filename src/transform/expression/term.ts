import type { ValueType } from '../../core/table.ts';
import { Mistake } from '../params/tokens.ts';
import { INVALID, type Row, type Value } from '../row.ts';
import type { Call, ColumnName, Syntax } from './syntax.ts';

/** A compiled expression. Its values are the canonical text of its type. */
export interface Term {
  readonly type: ValueType;
  readonly evaluate: (row: Row) => Value;
}

/** What an expression can see of the pipeline. */
export interface Surroundings {
  /** Milliseconds since 1970. */
  now(): number;
  readonly group: string;
}

/** What a function needs to compile a call. */
export interface Scope extends Surroundings {
  compile(syntax: Syntax): Term;
  /** The index of a source column. */
  column(name: ColumnName): number;
  /** The same, for each column of the key, or of the whole row if there is none. */
  keyColumns(place: string): ColumnName[];
  /** Records that the result depends on the change itself, and not only on the row's values. */
  markVolatile(): void;
}

export interface Definition {
  /** The fewest and the most arguments. */
  readonly arity: readonly [number, number];
  readonly build: (call: Call, scope: Scope) => Term;
}

export type Definitions = Readonly<Record<string, Definition>>;

export const TEXT: ValueType = { kind: 'text' };
export const INTEGER: ValueType = { kind: 'integer', bits: 64 };
export const UNKNOWN: ValueType = { kind: 'unknown' };

export function truthText(holds: boolean): string {
  return holds ? '1' : '0';
}

export function termsOf(call: Call, scope: Scope): Term[] {
  return call.args.map((syntax) => scope.compile(syntax));
}

export function termAt(call: Call, index: number, scope: Scope): Term {
  return scope.compile(call.args[index] as Syntax);
}

/** A function of values. An argument that is missing, invalid or NULL is its result, in that order. */
export function strict(type: ValueType, terms: readonly Term[], apply: (...values: string[]) => Value): Term {
  return {
    type,
    evaluate(row) {
      const values = terms.map((term) => term.evaluate(row));
      if (values.includes(undefined)) return undefined;
      if (values.includes(INVALID)) return INVALID;
      return values.includes(null) ? null : apply(...(values as string[]));
    },
  };
}

/** An argument that must be spelled out, such as a format. Old files put these in double quotes or in none. */
export function wordAt(call: Call, index: number): string {
  const syntax = call.args[index];
  if (!syntax || syntax.kind === 'call')
    throw new Mistake(call, `argument ${index + 1} of ${call.text} must be a constant`);
  return syntax.text;
}

export function choiceAt<Choice extends string>(call: Call, index: number, choices: readonly Choice[]): Choice {
  const word = wordAt(call, index);
  const choice = choices.find((each) => each === word.toUpperCase());
  if (!choice) throw new Mistake(call, `${call.text} takes ${choices.join(', ')} here, not ${word}`);
  return choice;
}

export function countAt(call: Call, index: number): number {
  const word = wordAt(call, index);
  if (!/^\d{1,6}$/.test(word)) throw new Mistake(call, `argument ${index + 1} of ${call.text} must be a whole number`);
  return Number(word);
}

export function columnOf(call: Call, syntax: Syntax | undefined, scope: Scope): number {
  if (syntax?.kind !== 'column') throw new Mistake(call, `${call.text} needs the name of a column`);
  return scope.column(syntax);
}
