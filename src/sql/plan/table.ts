import type { Action, Segment } from '../../core/batch.ts';
import { rawOrdinalOf } from '../../core/target-table.ts';
import type { Script } from '../script.ts';
import { hasMoreDigits } from '../types.ts';
import type { PlanContext } from './context.ts';
import { applyKeyed, readsOrigins } from './keyed.ts';
import { applyMultiset } from './multiset.ts';
import { checkRekey } from './rekey.ts';
import { keptThrough, publish, truncate } from './replace.ts';
import { list, type TableSql, where } from './table-sql.ts';

export function* applyAction(context: PlanContext, action: Action): Script {
  const { table } = context;
  switch (action.kind) {
    case 'apply':
      return yield* applySegment(context, action.segment);
    case 'truncate':
      return yield* truncate(table, action);
    case 'fill':
      yield fill(table, action);
      return;
    case 'rekey':
      return yield* checkRekey(context, action);
    case 'shadow':
      return yield* context.shadows.add(context, action.shadow, action.segments);
    case 'publish':
      return yield* publish(context, action);
  }
}

/** Whether the action may use `PlanContext.scratch`, which has to be made before the transaction begins. */
export function needsScratch(context: PlanContext, action: Action): boolean {
  if (action.kind === 'publish') return keptThrough(context.table, action).length > 0;
  if (action.kind !== 'apply' || context.table.targetTable.mode === 'history') return false;
  const { segment } = action;
  if (segment.form === 'multiset') return segment.ops.d > 0;
  return context.deletesAndInserts(segment) && readsOrigins(context.table, segment);
}

/** If the column got a smaller scale later in the batch, its raw column keeps the digits that it now rounds away. */
function fill(table: TableSql, { ordinal, value }: Extract<Action, { kind: 'fill' }>): string {
  const { name, column } = table.at(ordinal);
  const assignments = [`${name} = ${table.constant(value, column)}`, ...table.system.touch];
  const raw = rawOrdinalOf(table.targetTable, ordinal);
  if (raw !== undefined && table.targetTable.mappedColumns[ordinal]?.rescaled && column.type.kind === 'decimal') {
    const text = table.dialect.literal(value);
    assignments.push(`${table.at(raw).name} = CASE WHEN ${hasMoreDigits(text, column.type.scale)} THEN ${text} END`);
  }
  return `UPDATE ${table.name} SET ${list(assignments)}${where(table.mine)}`;
}

function* applySegment(context: PlanContext, segment: Segment): Script {
  if (segment.form === 'append') yield context.table.insert(context.rows(segment));
  else if (segment.form === 'multiset') yield* applyMultiset(context, segment);
  else yield* applyKeyed(context, segment);
}
