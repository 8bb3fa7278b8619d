import type { ValueType } from '../../core/table.ts';
import { type ChangeView, INVALID, type Value } from '../change-view.ts';
import { ParameterError } from '../params/tokens.ts';
import type { Call, ColumnName, Syntax } from './syntax.ts';

/** A compiled expression. Its values are the canonical text of its type. */
export interface Term {
  readonly type: ValueType;
  readonly evaluate: (row: ChangeView) => Value;
}

/** What an expression can see of the pipeline. */
export interface PipelineEnvironment {
  /** Milliseconds since 1970. */
  now(): number;
  readonly group: string;
}

/** What a function needs to compile a call. */
export interface Scope extends PipelineEnvironment {
  compile(syntax: Syntax): Term;
  /** The index of a source column. */
  column(name: ColumnName): number;
  /** The names of the key's columns, or of all columns if the table has no key. */
  keyColumns(place: string): ColumnName[];
  /** Records that the result depends on the change itself, and not only on the row's values. */
  markVolatile(): void;
}

export interface FunctionDefinition {
  /** The fewest and the most arguments. */
  readonly arity: readonly [number, number];
  readonly build: (call: Call, scope: Scope) => Term;
}

export type FunctionDefinitions = Readonly<Record<string, FunctionDefinition>>;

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

/**
 * A function that is applied only to real values. If an argument is missing, invalid or NULL, so is the result; missing
 * wins over invalid, and invalid over NULL.
 */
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

/** An argument that must be a constant, such as a format. Old parameter files put these in double quotes or in none. */
export function wordAt(call: Call, index: number): string {
  const syntax = call.args[index];
  if (!syntax || syntax.kind === 'call')
    throw new ParameterError(call, `argument ${index + 1} of ${call.text} must be a constant`);
  return syntax.text;
}

export function choiceAt<Choice extends string>(call: Call, index: number, choices: readonly Choice[]): Choice {
  const word = wordAt(call, index);
  const choice = choices.find((each) => each === word.toUpperCase());
  if (!choice) throw new ParameterError(call, `${call.text} takes ${choices.join(', ')} here, not ${word}`);
  return choice;
}

export function countAt(call: Call, index: number): number {
  const word = wordAt(call, index);
  if (!/^\d{1,6}$/.test(word))
    throw new ParameterError(call, `argument ${index + 1} of ${call.text} must be a whole number`);
  return Number(word);
}

export function columnOf(call: Call, syntax: Syntax | undefined, scope: Scope): number {
  if (syntax?.kind !== 'column') throw new ParameterError(call, `${call.text} needs the name of a column`);
  return scope.column(syntax);
}
