import type { Selection } from '../../core/source.ts';
import { qualifiedName } from '../../core/table.ts';
import type { PreflightIssue } from '../database/table-registry.ts';
import { type CatalogSnapshot, childIdsOf, type Leaf, type LiveTable, sqlName } from './catalog.ts';
import { childIssues } from './children.ts';
import { computedColumns, identityOf, publishedColumns } from './definition.ts';
import { quoteName } from './session.ts';

export interface TableIssue extends PreflightIssue {
  /**
   * - `unfit`: the stream cannot describe its changes, and publishing it could make the application's writes fail.
   * - `absent`: the stream has nothing of it: it has no log or no column, or a publication that firn did not make omits it.
   * - `access`: it cannot be published or copied, though a table that was copied before can go on following.
   */
  readonly kind: 'unfit' | 'absent' | 'access';
}

export interface ReplicationChoice {
  readonly publication: string;
  readonly selection: Selection;
}

const OR_EXCLUDE = '-- or list it in firn.source.excludeTables';

/** All that stands in the way of replicating a table. */
export function issuesOf(table: LiveTable, catalogSnapshot: CatalogSnapshot, chosen: ReplicationChoice): TableIssue[] {
  const found: TableIssue[] = [];
  const add = (kind: TableIssue['kind'], message: string, fix: string) =>
    void found.push({ kind, message: `${qualifiedName(table)} ${message}`, fix });
  const [name, user, publication] = [sqlName(table), quoteName(catalogSnapshot.user), quoteName(chosen.publication)];
  const theirs = catalogSnapshot.publication?.madeByFirn === false;
  const published = publishedColumns(table, catalogSnapshot);
  const { key, full } = identityOf(table, catalogSnapshot);
  const wanted = published.filter((column) => chosen.selection.column(table, column.name) || key.includes(column.num));
  const children = new Set(childIdsOf(table));
  const isChild = (leaf: Leaf) => children.has(leaf.id);

  const unlogged = table.leaves.filter((leaf) => !leaf.logged && !isChild(leaf));
  if (unlogged.length > 0) {
    const fix = unlogged.map((leaf) => `ALTER TABLE ${sqlName(leaf)} SET LOGGED;`).join(' ');
    add('absent', 'keeps rows in an unlogged or foreign table, which the log does not cover', `${fix} ${OR_EXCLUDE}`);
  } else if (theirs && !table.member) {
    const fix = `ALTER PUBLICATION ${publication} ADD TABLE ONLY ${name}; ${OR_EXCLUDE}`;
    add('absent', `is not in the publication ${chosen.publication}`, fix);
  } else if (
    catalogSnapshot.charset.name === 'SQL_ASCII' &&
    [name, ...wanted.map((column) => column.name)].join().includes('\ufffd')
  ) {
    add('unfit', 'has a name, or a column with a name, that is not UTF-8', 'Rename it.');
  } else if (wanted.length === 0) {
    add('absent', 'has no column to replicate', 'List it in firn.source.excludeTables.');
  }
  if (found.length > 0) return found;
  found.push(...childIssues(table, catalogSnapshot, chosen.publication));

  const keyNames = key.map((num) => table.columns[num - 1]?.name ?? '');
  const lacking = table.leaves.filter(
    (leaf) => !leaf.full && !(key.length > 0 && keyNames.every((column) => leaf.identity?.includes(column))),
  );
  if (table.partitioned && !theirs && (key.length === 0 || table.primaryKey === 0)) {
    const message =
      'is partitioned and has no usable primary key, so once published a new partition would refuse updates';
    const fix = `ALTER TABLE ${name} ADD PRIMARY KEY (...); -- or name a DBA's publication in firn.postgres.publication, and give each partition REPLICA IDENTITY FULL`;
    add('unfit', message, `${fix} ${OR_EXCLUDE}`);
  } else if (!full && lacking.length > 0) {
    const fix = lacking.map((leaf) => `ALTER TABLE ${sqlName(leaf)} REPLICA IDENTITY FULL;`).join(' ');
    const child = lacking.find(isChild);
    const subject = child ? `has rows in ${qualifiedName(child)}, which has` : 'has';
    const message = `${subject} no usable replica identity: a key that is not deferrable, or FULL`;
    add('unfit', message, `${fix} ${OR_EXCLUDE}`);
  }
  const generated = computedColumns(table, catalogSnapshot);
  if (generated.length > 0 && catalogSnapshot.version >= 180000 && table.leaves.some((leaf) => leaf.full)) {
    const fix = `Give it a primary key, then ALTER TABLE ${name} REPLICA IDENTITY DEFAULT; ${OR_EXCLUDE}`;
    add('unfit', 'has replica identity FULL and a generated column that cannot be published', fix);
  }
  if (table.member?.filtered) {
    const fix = `ALTER PUBLICATION ${publication} DROP TABLE ONLY ${name}; ALTER PUBLICATION ${publication} ADD TABLE ONLY ${name};`;
    add('unfit', 'has a row filter in the publication, under which a row can arrive without its large values', fix);
  }
  if (table.partitioned && catalogSnapshot.publication?.viaRoot === false) {
    const fix = `ALTER PUBLICATION ${publication} SET (publish_via_partition_root = true);`;
    add('unfit', 'is partitioned, and the publication does not publish it as one table', fix);
  }

  if (!table.member && !table.owned) {
    const fix = `ALTER TABLE ${name} OWNER TO ${user}; -- or grant the owner's role, or name a DBA's publication in firn.postgres.publication`;
    add('access', 'can be published only by its owner', fix);
  }
  if (!table.schemaUsable) {
    add(
      'access',
      'is in a schema that firn may not use',
      `GRANT USAGE ON SCHEMA ${quoteName(table.schema)} TO ${user};`,
    );
  }
  const copied = [...wanted, ...generated.filter((column) => chosen.selection.column(table, column.name))];
  if (copied.some((column) => !column.readable))
    add('access', 'may not be read', `GRANT SELECT ON ${name} TO ${user};`);
  if (table.rowSecurity) add('access', 'hides rows by a security policy', `ALTER ROLE ${user} BYPASSRLS;`);
  return found;
}

export function canCopy(table: LiveTable, catalogSnapshot: CatalogSnapshot, chosen: ReplicationChoice): boolean {
  return issuesOf(table, catalogSnapshot, chosen).length === 0;
}

/** A table that the stream has nothing of is passed over, unless the user asked for it by name. */
export function skips(issue: TableIssue, table: LiveTable, selection: Selection): boolean {
  return issue.kind === 'absent' && !selection.isNamed?.(table);
}

export function stopsStream(issue: TableIssue): boolean {
  return issue.kind === 'unfit' || issue.kind === 'absent';
}
