import type { Filters } from './filters.ts';
import { columnOutline, filterOutline } from './fingerprint.ts';
import type { MapRule, Operation } from './params/rules.ts';
import type { RoutePlan } from './route.ts';

/** How a MAP stands to the others that fill its target from the same table. */
export interface Siblings {
  /** The target may have a row through another filter, whose rows take these operations in another way. */
  readonly contested: readonly Operation[];
  /** The filters of the MAPs that update a row just as this one does. */
  readonly twins: readonly Filters[];
  /** The filters of the MAPs that insert rows and never update them. */
  readonly keepers: readonly Filters[];
}

/** Equal for two MAPs that do the same to a row. */
function effectOf(rule: MapRule, operation: 'update' | 'delete'): string {
  const { ignoreUpdates, ignoreDeletes, insertDeletes, updateDeletes } = rule.switches;
  if (operation === 'update' ? ignoreUpdates : ignoreDeletes) return 'none';
  return operation === 'update' || insertDeletes || updateDeletes ? JSON.stringify(columnOutline(rule)) : 'removal';
}

export function siblingsOf(plan: RoutePlan, plans: readonly RoutePlan[]): Siblings {
  const family = plans.filter(({ destination }) => destination === plan.destination);
  const rowsOf = ({ rule }: RoutePlan) => JSON.stringify(filterOutline(rule));
  const alike = (operation: 'update' | 'delete') =>
    family.filter(({ rule }) => effectOf(rule, operation) === effectOf(plan.rule, operation));
  const held = family.filter(({ rule }) => !rule.switches.ignoreInserts).map(rowsOf);
  return {
    contested: (['update', 'delete'] as const).filter((operation) => {
      const covered = alike(operation).map(rowsOf);
      return held.some((rows) => !covered.includes(rows));
    }),
    twins: alike('update').flatMap((other) => (other !== plan && other.table === plan.table ? other.filters : [])),
    keepers: family.flatMap(({ rule: { switches }, filters }) =>
      switches.ignoreUpdates && !switches.ignoreInserts ? filters : [],
    ),
  };
}
