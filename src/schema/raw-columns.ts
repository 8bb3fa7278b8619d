import {
  type MappedColumn,
  RAW_SUFFIX,
  rawOrdinalOf,
  type TargetRules,
  type TargetTable,
  withRaw,
} from '../core/target-table.ts';
import { identity, substitute, targetName } from './names.ts';

/** Gives a column its raw column, which joins every key that the column is part of. */
export function addRawColumn(table: TargetTable, ordinal: number, rules: TargetRules): TargetTable {
  if (rawOrdinalOf(table, ordinal) !== undefined) return table;
  const name = freeRawName(table, ordinal, rules);
  const raw: MappedColumn = { name, type: rules.typeFor({ kind: 'text', lob: true }), owned: true, rawOf: ordinal };
  const added = { ...table, mappedColumns: [...table.mappedColumns, raw] };
  return { ...added, key: withRaw(added, table.key), logKey: table.logKey && withRaw(added, table.logKey) };
}

/** Renames, retires and drops each raw column along with its column. `before` is the table before those changed. */
export function alignRawColumns(before: TargetTable, planned: TargetTable, rules: TargetRules): TargetTable {
  const isRenamed = (ordinal: number) => before.mappedColumns[ordinal]?.name !== planned.mappedColumns[ordinal]?.name;
  // All old names are given up before any new one is taken, so that two columns can swap names.
  const mappedColumns = planned.mappedColumns.map((column) => {
    if (column.rawOf === undefined || column.state === 'dropped') return column;
    const { state } = planned.mappedColumns[column.rawOf] as MappedColumn;
    return { ...column, state, name: isRenamed(column.rawOf) ? '' : column.name };
  });
  const aligned = { ...planned, mappedColumns };
  for (const [ordinal, column] of mappedColumns.entries()) {
    if (column.rawOf !== undefined && column.name === '')
      mappedColumns[ordinal] = { ...column, name: freeRawName(aligned, column.rawOf, rules) };
  }
  return aligned;
}

/** Takes over the raw columns that the target has already, as from another shard, an initial load or the user. */
export function adoptRawColumns(table: TargetTable, rules: TargetRules): TargetTable {
  let adopted = table;
  for (const [ordinal, { name, source, state }] of table.mappedColumns.entries()) {
    if (!source || state || adopted.extras.length === 0) continue;
    const wanted = identity(rawName(name, rules), rules);
    const extra = adopted.extras.find((other) => other.type.kind === 'text' && identity(other.name, rules) === wanted);
    if (!extra || rawOrdinalOf(adopted, ordinal) !== undefined) continue;
    adopted = {
      ...adopted,
      mappedColumns: [...adopted.mappedColumns, { ...extra, owned: false, rawOf: ordinal }],
      extras: adopted.extras.filter((other) => other !== extra),
    };
  }
  return adopted;
}

function rawName(column: string, rules: TargetRules): string {
  return targetName(column + RAW_SUFFIX, true, rules);
}

function freeRawName({ mappedColumns, extras }: TargetTable, ordinal: number, rules: TargetRules): string {
  const name = rawName(mappedColumns[ordinal]?.name ?? '', rules);
  // A raw column that was dropped by hand has left its name free.
  const holders = [...mappedColumns.filter(({ rawOf, state }) => rawOf !== ordinal || state !== 'dropped'), ...extras];
  const isTaken = holders.some((other) => identity(other.name, rules) === identity(name, rules));
  return isTaken ? substitute(name, `${name}:${ordinal}`) : name;
}
