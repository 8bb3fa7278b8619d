import type { PreflightIssue } from '../database/table-registry.ts';
import type { Listing, LiveTable, MysqlCatalog } from './catalog.ts';
import { type Name, sqlName } from './names.ts';
import { type Head, readHead } from './server.ts';
import { issueOf } from './table-issues.ts';

/** The selected tables at one moment. It may be far ahead of the stream. */
export interface CatalogSnapshot extends Listing {
  /** By `sqlName`. */
  readonly live: ReadonlyMap<string, LiveTable>;
  /** By `sqlName`: why a table cannot be replicated. */
  readonly issues: ReadonlyMap<string, PreflightIssue>;
  /** The end of the log just after it was read. */
  readonly head: Head;
}

export async function readCatalogSnapshot(
  catalog: MysqlCatalog,
  isReplicated?: (name: Name) => boolean,
): Promise<CatalogSnapshot> {
  const listing = await catalog.list(isReplicated);
  const live = await catalog.describe(listing.tables);
  const head = await readHead(catalog.connection);
  const tables = listing.tables.filter((table) => live.has(sqlName(table)));
  const issues = tables.flatMap((table) => {
    const issue = issueOf(table, live.get(sqlName(table)) as LiveTable, catalog);
    return issue ? [[sqlName(table), issue] as const] : [];
  });
  return { ...listing, tables, live, head, issues: new Map(issues) };
}
