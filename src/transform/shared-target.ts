import type { Filters } from './filters.ts';
import { columnOutline, filterOutline } from './fingerprint.ts';
import type { MapRule, Operation } from './params/rules.ts';
import type { MapPlan } from './table-mapper.ts';

/** What a MAP must know of the other MAPs that write the same source table to the same target table. */
export interface SharedTarget {
  /**
   * Operations that these MAPs treat differently. For those, that the target has a row does not prove that it passed
   * this MAP's filter, so an undecided filter is an error.
   */
  readonly ambiguousOperations: readonly Operation[];
  /** The filters of the other MAPs that update a row in the same way as this one. */
  readonly sameUpdateFilters: readonly Filters[];
  /** The filters of the MAPs that insert rows and never update them. */
  readonly insertOnlyFilters: readonly Filters[];
}

/** Equal for two MAPs that do the same to a row. */
function effectOf(rule: MapRule, operation: 'update' | 'delete'): string {
  const { ignoreUpdates, ignoreDeletes, insertDeletes, updateDeletes } = rule.switches;
  if (operation === 'update' ? ignoreUpdates : ignoreDeletes) return 'none';
  return operation === 'update' || insertDeletes || updateDeletes ? JSON.stringify(columnOutline(rule)) : 'removal';
}

export function sharedTargetOf(plan: MapPlan, plans: readonly MapPlan[]): SharedTarget {
  const sameTarget = plans.filter(({ destination }) => destination === plan.destination);
  const rowsOf = ({ rule }: MapPlan) => JSON.stringify(filterOutline(rule));
  const alike = (operation: 'update' | 'delete') =>
    sameTarget.filter(({ rule }) => effectOf(rule, operation) === effectOf(plan.rule, operation));
  const insertedRows = sameTarget.filter(({ rule }) => !rule.switches.ignoreInserts).map(rowsOf);
  return {
    ambiguousOperations: (['update', 'delete'] as const).filter((operation) => {
      const covered = alike(operation).map(rowsOf);
      return insertedRows.some((rows) => !covered.includes(rows));
    }),
    sameUpdateFilters: alike('update').flatMap((other) =>
      other !== plan && other.table === plan.table ? other.filters : [],
    ),
    insertOnlyFilters: sameTarget.flatMap(({ rule: { switches }, filters }) =>
      switches.ignoreUpdates && !switches.ignoreInserts ? filters : [],
    ),
  };
}
