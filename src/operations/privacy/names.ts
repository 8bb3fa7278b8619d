import { qualifiedName, type SourceName } from '../../core/table.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';

/** What a table and its columns were called before a rename. Older rejects still go by these names. */
export interface FormerNames {
  readonly table: readonly string[];
  /** By ordinal. */
  readonly columns: Readonly<Record<number, readonly string[]>>;
}

export const NO_FORMER_NAMES: FormerNames = { table: [], columns: {} };

/** `known`, and the names that `before` had and `now` has not. */
export function withFormerNames(known: FormerNames, before: TargetTable, now: TargetTable): FormerNames {
  const columns = { ...known.columns };
  for (const [ordinal, { name }] of before.mappedColumns.entries()) {
    if (name !== now.mappedColumns[ordinal]?.name) columns[ordinal] = [...new Set([...(columns[ordinal] ?? []), name])];
  }
  const current = namesInRejects(now);
  const lost = namesInRejects(before).filter((name) => !current.includes(name));
  return { table: [...new Set([...known.table, ...lost])], columns };
}

/** A reject names the target table, or the source table if its record never got that far. */
export function namesInRejects(table: TargetTable): string[] {
  return [displayName(table.name), ...sourceNamesOf(table).map(qualifiedName)];
}

/** The source tables of a target table. One that the source has dropped is known only by the name that it asked for. */
export function sourceNamesOf({ sources, wanted }: TargetTable): SourceName[] {
  if (sources.length === 0) {
    const [, schema, name]: [unknown, string | null, string] = JSON.parse(wanted);
    return [{ schema: schema ?? undefined, name }];
  }
  return sources.map(({ catalog, name }) => {
    const dot = name.indexOf('.');
    return dot < 0 ? { catalog, name } : { catalog, schema: name.slice(0, dot), name: name.slice(dot + 1) };
  });
}
