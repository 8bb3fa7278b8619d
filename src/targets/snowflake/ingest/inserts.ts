import { placeOf, type State } from '../../../core/event.ts';
import { qualifiedName, type Table } from '../../../core/table.ts';
import type { Emit, Transform } from '../../../core/transform.ts';
import { storedTargetTables } from '../../../schema/schema-plan.ts';
import { snowflakeError } from '../errors.ts';

const NAMES = { update: 'an update', delete: 'a delete', truncate: 'a truncate' } as const;

/** Lets only inserts through, as rows that are never folded: a replay must give the same rows in the same order. */
export const onlyInserts: Transform = { open };

function open(state: State, emit: Emit): Emit {
  const relabelled = new WeakMap<Table, Table>();
  const sources = storedTargetTables(state).flatMap((targetTable) => targetTable.sources);
  const met = new Set(sources.flatMap(({ id, name }) => [id, name]).filter((each) => each !== undefined));
  let endsBatch = false;

  return (event) => {
    if (event.kind === 'commit' && endsBatch) {
      endsBatch = false;
      return emit({ ...event, urgent: true });
    }
    if (!('table' in event) || event.kind === 'badRecord') return emit(event);
    if (event.kind === 'update' || event.kind === 'delete' || event.kind === 'truncate') {
      const message = `${NAMES[event.kind]} of ${qualifiedName(event.table)} cannot be delivered as an added row`;
      throw snowflakeError('NOT_AN_INSERT', message, { place: placeOf(event) });
    }
    let table = relabelled.get(event.table);
    if (!table || event.kind === 'copyStart') {
      const names = [event.table.id ?? [], qualifiedName({ ...event.table, catalog: undefined })].flat();
      // Copied rows cannot be taken back, so the source's state entry that says the table needs a copy must be stored before them.
      endsBatch ||= event.kind === 'copyStart' && names.some((name) => met.has(name));
      for (const name of names) met.add(name);
      table ??= appended(event.table);
      relabelled.set(event.table, table);
    }
    emit(table === event.table ? event : { ...event, table });
  };
}

function appended(table: Table): Table {
  const mode = table.target?.mode ?? 'merge';
  if (mode === 'append' && table.key?.length === 0) return table;
  if (mode === 'softDelete' || mode === 'history')
    throw snowflakeError('DELIVERY_UNFIT', `${qualifiedName(table)} is in mode ${mode}, which changes rows in place`);
  return { ...table, key: [], keyEnforced: false, target: { ...table.target, mode: 'append' } };
}
