import { conventionsOf, roleOf } from '../../core/conventions.ts';
import type { ColumnRule, Protection } from '../../core/protection.ts';
import type { TargetTable } from '../../core/target-table.ts';
import { sourceNamesOf } from './names.ts';

/** The columns that firn does not fill, and that another tool may have filled before firn took the table over. */
export function foreignColumns(table: TargetTable) {
  const wasTakenOver = table.mappedColumns.some(({ source, owned }) => source && !owned);
  return (wasTakenOver && !table.beganEmpty ? table.extras : [])
    .filter((extra) => !extra.generated && !roleOf(table, extra))
    .map((extra) => ({
      ordinal: Number.POSITIVE_INFINITY,
      column: { ...extra, owned: false, state: 'retired' } as const,
    }));
}

/**
 * The rule that excludes or hashes what such a column may hold, with the source's name for it in `inputs`.
 * `stored` supplies that name at a start, when no source table has shown its columns yet.
 */
export function ruleForForeign(
  protection: Protection,
  table: TargetTable,
  column: string,
  stored: ColumnRule | undefined,
): ColumnRule | undefined {
  const isReplicats = table.takenOver && !conventionsOf(table).withholdsColumns;
  const facts = { destination: table.wanted, isRetired: true, isDocument: false, isReplicats };
  for (const source of sourceNamesOf(table)) {
    for (const name of [...(stored?.inputs ?? []), column, ...protection.namesBehind(source, column)]) {
      const rule = protection.ruleFor({ ...facts, table: source, name }).protection;
      if (rule === 'excluded' || rule === 'hashed') return { protection: rule, inputs: [name] };
    }
  }
  return undefined;
}
