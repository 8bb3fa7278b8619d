import type { DdlStep } from '../core/batch.ts';
import {
  type MappedColumn,
  rawOrdinalOf,
  type TableName,
  type TargetColumn,
  type TargetRules,
  type TargetTable,
} from '../core/target-table.ts';
import { identity } from './names.ts';
import { sameType } from './widen.ts';

/** A table's definition in the target (`from`, null if it does not exist yet), and its planned definition (`to`). */
export interface Transition {
  readonly from: TargetTable | null;
  readonly to: TargetTable;
}

/** The DDL that must run before a batch's rows. Columns are matched by ordinal, so many changes make one diff. */
export function diffTargetTables(transitions: readonly Transition[], rules: TargetRules): DdlStep[] {
  const moves = transitions.flatMap(({ from, to }) => {
    const temporary = { ...to.name, name: `_FIRN_MOVING_${to.id}` };
    return from ? [{ from: from.name, to: to.name, temporary }] : [];
  });
  const renames = orderRenames<TableName>(moves, rules).map(
    ([table, to]): DdlStep => ({ kind: 'renameTable', table, to }),
  );
  return [...renames, ...transitions.flatMap((transition) => diffColumns(transition, rules))];
}

function diffColumns({ from, to }: Transition, rules: TargetRules): DdlStep[] {
  const table = to.name;
  const definitionOf = (mappedColumn: MappedColumn): TargetColumn => ({
    name: mappedColumn.name,
    type: mappedColumn.type,
    default: mappedColumn.default,
  });
  if (!from) return [{ kind: 'createTable', table, columns: to.mappedColumns.map(definitionOf) }];

  const kept = from.mappedColumns.flatMap((was, ordinal) =>
    was.state === 'dropped' ? [] : [{ was, now: to.mappedColumns[ordinal] as MappedColumn, ordinal }],
  );
  const fresh = to.mappedColumns.slice(from.mappedColumns.length);
  /** The target's own column that a fresh one has taken over, if any. */
  const adopted = ({ owned, name, adoptedAs = name }: MappedColumn) => {
    const namesakes = owned ? [] : from.extras.filter((extra) => extra.name.toUpperCase() === adoptedAs.toUpperCase());
    return namesakes.find((extra) => extra.name === adoptedAs) ?? namesakes[0];
  };
  const moves = [
    ...kept.map(({ was, now }) => ({ from: was.name, to: now.name })),
    ...fresh.filter(adopted).map(({ name, adoptedAs = name }) => ({ from: adoptedAs, to: name })),
  ].map((move, index) => ({ ...move, temporary: `_FIRN_MOVING_${index}` }));
  const steps = orderRenames(moves, rules).map(
    ([old, name]): DdlStep => ({ kind: 'renameColumn', table, from: old, to: name }),
  );
  // A smaller scale needs its raw column, which may be among those that are added below.
  const rescaling: DdlStep[] = [];
  for (const { was, now, ordinal } of kept) {
    const column = now.name;
    if (was.former?.needsRespelling && now.former && !now.former.needsRespelling)
      steps.push({ kind: 'respellColumn', table, column, via: now.former.type });
    if (sameType(was.type, now.type)) continue;
    const empty = was.source?.type.kind === 'unknown';
    const retype: DdlStep = { kind: 'retypeColumn', table, column, from: was.type, to: now.type, empty };
    const raw = to.mappedColumns[rawOrdinalOf(to, ordinal) ?? -1]?.name;
    if (raw && was.type.kind === 'decimal' && now.type.kind === 'decimal' && now.type.scale < was.type.scale)
      rescaling.push({ kind: 'fillRawColumn', table, column, type: was.type, raw, scale: now.type.scale }, retype);
    else steps.push(retype);
  }
  for (const mappedColumn of fresh) {
    const { name: column, type } = mappedColumn;
    const was = adopted(mappedColumn);
    const rawOf = to.mappedColumns[mappedColumn.rawOf ?? -1]?.name;
    if (!was) steps.push({ kind: 'addColumn', table, column: definitionOf(mappedColumn), rawOf });
    else if (!sameType(was.type, type))
      steps.push({ kind: 'retypeColumn', table, column, from: was.type, to: type, empty: false });
  }
  return [...steps, ...rescaling];
}

/**
 * Orders renames so that no name is taken while it is in use. Whatever holds a name that another rename wants moves to
 * a temporary name first.
 */
function orderRenames<Name extends string | TableName>(
  all: readonly { from: Name; to: Name; temporary: Name }[],
  rules: TargetRules,
): [Name, Name][] {
  const moves = all.filter(({ from, to }) => JSON.stringify(from) !== JSON.stringify(to));
  const wanted = new Set(moves.map(({ to }) => identity(to, rules)));
  const needsTemporaryName = (move: { from: Name }) => wanted.has(identity(move.from, rules));
  return [
    ...moves.filter(needsTemporaryName).map(({ from, temporary }): [Name, Name] => [from, temporary]),
    ...moves.map((move): [Name, Name] => [needsTemporaryName(move) ? move.temporary : move.from, move.to]),
  ];
}
