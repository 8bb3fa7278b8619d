import { FirnError } from '../core/error.ts';
import type { TableReport } from '../core/status.ts';
import { formatNames } from '../monitor/format.ts';

const CODES = { blocked: 'TABLES_BLOCKED', drifted: 'TABLES_DRIFTED' } as const;

/** Throws if any table is in that state. The error of a single table has its reason and its fix. */
export function assertNoTableIs(
  state: keyof typeof CODES,
  tables: readonly Pick<TableReport, 'table' | 'state' | 'reason' | 'fix'>[],
): void {
  const found = tables.filter((table) => table.state === state);
  const [first] = found;
  if (!first) return;
  if (found.length === 1)
    throw new FirnError(CODES[state], `${first.table} is ${state}: ${first.reason}`, { fix: first.fix ?? undefined });
  const names = formatNames(found.map(({ table }) => table));
  throw new FirnError(CODES[state], `${found.length} tables are ${state}: ${names}`);
}
