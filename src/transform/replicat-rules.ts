import type { ReplicatRules, SourceName } from '../core/table.ts';
import { matches } from './names.ts';
import type { OutputColumns, ResolvedTableOptions } from './output-columns.ts';
import type { DdlRule, MapRule } from './params/rules.ts';
import { appendsRows } from './target-choice.ts';

/** What one MAP of a parameter file says of a table that a Replicat has filled. */
export function replicatRules(
  table: SourceName,
  rule: MapRule,
  outputs: OutputColumns,
  options: ResolvedTableOptions,
  ddl: readonly DdlRule[],
): ReplicatRules {
  const assigned = new Set(rule.assignments.map(({ column }) => column.text.toUpperCase()));
  const copied = outputs.list.map(({ column }) => column.name).filter((name) => !assigned.has(name.toUpperCase()));
  const added = [options.commitTimeColumn?.text, options.operationColumn?.text];
  return {
    optionalColumns: hasAutoSchema(table, ddl) ? [] : copied.filter((name) => !added.includes(name)),
    declaresKey: (rule.keys ?? options.keys) !== undefined,
    isLogged: options.mode === 'append' && !appendsRows(rule.switches),
    trimsChar: rule.switches.trimSpaces,
    trimsVarchar: rule.switches.trimVarSpaces,
  };
}

function hasAutoSchema(table: SourceName, ddl: readonly DdlRule[]): boolean {
  const rules = ddl.filter(({ autoSchema, object }) => autoSchema && (!object || matches(object, table)));
  return rules.length > 0 && rules.every(({ include }) => include);
}
