import type { DdlStep } from '../core/batch.ts';
import type { MappedColumn, TableName, TargetColumn, TargetRules, TargetTable } from '../core/target-table.ts';
import { identity } from './names.ts';
import { sameType } from './widen.ts';

/** A table as the target has it, or null if it has yet to be made, and as it should be. */
export interface Transition {
  readonly from: TargetTable | null;
  readonly to: TargetTable;
}

/** The DDL that must run before a batch's rows. Columns are matched by slot, so any number of changes come to one diff. */
export function diffTargetTables(transitions: readonly Transition[], rules: TargetRules): DdlStep[] {
  const moves = transitions.flatMap(({ from, to }) => {
    const parking = { ...to.name, name: `_FIRN_MOVING_${to.id}` };
    return from ? [{ from: from.name, to: to.name, parking }] : [];
  });
  const renames = orderRenames<TableName>(moves, rules).map(
    ([table, to]): DdlStep => ({ kind: 'renameTable', table, to }),
  );
  return [...renames, ...transitions.flatMap((transition) => diffColumns(transition, rules))];
}

function diffColumns({ from, to }: Transition, rules: TargetRules): DdlStep[] {
  const table = to.name;
  const plain = (mappedColumn: MappedColumn): TargetColumn => ({
    name: mappedColumn.name,
    type: mappedColumn.type,
    default: mappedColumn.default,
  });
  if (!from) return [{ kind: 'createTable', table, columns: to.mappedColumns.map(plain) }];

  const kept = from.mappedColumns.flatMap((was, index) =>
    was.state === 'dropped' ? [] : [{ was, now: to.mappedColumns[index] as MappedColumn }],
  );
  const moves = kept.map(({ was, now }, index) => ({ from: was.name, to: now.name, parking: `_FIRN_MOVING_${index}` }));
  const steps = orderRenames(moves, rules).map(
    ([old, name]): DdlStep => ({ kind: 'renameColumn', table, from: old, to: name }),
  );
  for (const { was, now } of kept) {
    if (sameType(was.type, now.type)) continue;
    const empty = was.source?.type.kind === 'unknown';
    steps.push({ kind: 'retypeColumn', table, column: now.name, from: was.type, to: now.type, empty });
  }
  for (const mappedColumn of to.mappedColumns.slice(from.mappedColumns.length)) {
    const adopted =
      !mappedColumn.owned && from.extras.some((extra) => extra.name.toUpperCase() === mappedColumn.name.toUpperCase());
    if (!adopted) steps.push({ kind: 'addColumn', table, column: plain(mappedColumn) });
  }
  return steps;
}

/** Orders renames so that no name is taken while it is in use: a name that another wants is parked first. */
function orderRenames<Name extends string | TableName>(
  all: readonly { from: Name; to: Name; parking: Name }[],
  rules: TargetRules,
): [Name, Name][] {
  const moves = all.filter(({ from, to }) => JSON.stringify(from) !== JSON.stringify(to));
  const wanted = new Set(moves.map(({ to }) => identity(to, rules)));
  const parked = (move: { from: Name }) => wanted.has(identity(move.from, rules));
  return [
    ...moves.filter(parked).map(({ from, parking }): [Name, Name] => [from, parking]),
    ...moves.map((move): [Name, Name] => [parked(move) ? move.parking : move.from, move.to]),
  ];
}
