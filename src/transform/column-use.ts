import type { NamePart } from '../core/table.ts';
import type { Syntax } from './expression/syntax.ts';
import { indexOfName } from './names.ts';
import type { MapRule } from './params/rules.ts';

export function isListed(names: readonly NamePart[] | undefined, column: string): boolean {
  return names?.some((name) => indexOfName([{ name: column }], name) === 0) ?? false;
}

export function columnsIn(syntax: Syntax): NamePart[] {
  if (syntax.kind === 'call') return syntax.args.flatMap(columnsIn);
  return syntax.kind === 'column' ? [syntax] : [];
}

/** Whether a MAP names a source column in COLS, KEYCOLS, an expression or a filter. */
export function readsByName({ only, keys, assignments, filters }: MapRule, column: string): boolean {
  const expressions = [...assignments.map(({ value }) => value), ...filters.map(({ condition }) => condition)];
  return [only, keys, expressions.flatMap(columnsIn)].some((names) => isListed(names, column));
}

/** Whether a MAP sends a source column to the target under its own name, unless a property excludes it. */
export function copiesByDefault({ useDefaults, only, except }: MapRule, column: string): boolean {
  return useDefaults && !isListed(except, column) && (!only || isListed(only, column));
}

/** What COLMAP assigns to a column of the target, if anything. */
export function assignmentTo({ assignments }: MapRule, column: string): Syntax | undefined {
  return assignments.findLast((assignment) => isListed([assignment.column], column))?.value;
}
