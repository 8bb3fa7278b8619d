import type { Finding } from '../../core/finding.ts';
import type { CatalogSnapshot, PostgresCatalog } from './catalog.ts';
import { postgresError } from './errors.ts';
import { type PostgresSession, quoteName } from './session.ts';
import { issuesOf, skips } from './table-issues.ts';

export interface PostgresFacts {
  readonly version: number;
  readonly release: string;
  readonly user: string;
  readonly database: string;
  readonly standby: boolean;
  readonly walLevel: string;
  readonly replicates: boolean;
  readonly mayCreate: boolean;
  readonly slots: number;
  readonly freeSlots: number;
  readonly senders: number;
  readonly keepsAnyAmount: boolean;
  /** Milliseconds. */
  readonly senderTimeout: number;
}

export function readFacts(session: PostgresSession): Promise<PostgresFacts> {
  return session.row<PostgresFacts>(`
    SELECT current_setting('server_version_num')::int AS version, current_setting('server_version') AS release,
      current_user AS user, current_database() AS database, pg_is_in_recovery() AS standby,
      current_setting('wal_level') AS "walLevel",
      (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user) OR EXISTS (
        SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')) AS replicates,
      has_database_privilege(current_database(), 'CREATE') AS "mayCreate",
      current_setting('max_replication_slots')::int AS slots,
      current_setting('max_replication_slots')::int - (SELECT count(*)::int FROM pg_replication_slots) AS "freeSlots",
      current_setting('max_wal_senders')::int AS senders,
      current_setting('max_slot_wal_keep_size') = '-1' AS "keepsAnyAmount",
      (SELECT setting::int FROM pg_settings WHERE name = 'wal_sender_timeout') AS "senderTimeout"`);
}

export function finding(level: Finding['level'], message: string, fix?: string): Finding {
  return { level, subject: 'source', message, fix };
}

/** What rules the server out altogether. firn cannot read its catalog then. */
export function unsupported(facts: PostgresFacts): Finding[] {
  if (facts.version < 150000) return [finding('error', `PostgreSQL ${facts.release} is too old`, 'Use 15 or later.')];
  return facts.standby ? [finding('error', 'the server is a standby', 'Point firn.source.url at the primary.')] : [];
}

export function serverFindings(facts: PostgresFacts): Finding[] {
  const found: Finding[] = [];
  const restart = '-- then restart the server';
  if (facts.walLevel !== 'logical') {
    found.push(finding('error', `wal_level is ${facts.walLevel}`, `ALTER SYSTEM SET wal_level = logical; ${restart}`));
  }
  if (facts.senders < 2) {
    const message = `max_wal_senders is ${facts.senders}, and firn needs one to stream and one to copy`;
    found.push(finding('error', message, `ALTER SYSTEM SET max_wal_senders = 10; ${restart}`));
  }
  if (!facts.replicates) {
    found.push(finding('error', `${facts.user} may not replicate`, `ALTER ROLE ${quoteName(facts.user)} REPLICATION;`));
  }
  return found;
}

/** What stands in the way of making the slot and the publication. */
export function setupFindings(
  facts: PostgresFacts,
  catalogSnapshot: CatalogSnapshot,
  catalog: PostgresCatalog,
  hasSlot: boolean,
): Finding[] {
  const found: Finding[] = [];
  const spare = facts.freeSlots - (hasSlot ? 0 : 1);
  if (spare < 1) {
    const fix = `ALTER SYSTEM SET max_replication_slots = ${facts.slots + 4}; -- then restart the server`;
    const message = `no replication slot is free for ${spare < 0 ? 'the stream' : 'copying a table later on'}`;
    found.push(finding(spare < 0 ? 'error' : 'warning', message, fix));
  }
  if (!catalogSnapshot.publication && !facts.mayCreate) {
    const fix = `GRANT CREATE ON DATABASE ${quoteName(facts.database)} TO ${quoteName(facts.user)};`;
    found.push(finding('error', `${facts.user} may not create the publication ${catalog.publication}`, fix));
  }
  if (catalogSnapshot.tables.size === 0) {
    const fix = 'Check firn.source.tables. A partition is replicated through its root, and a view not at all.';
    found.push(finding('warning', `no table in the database ${facts.database} is selected`, fix));
  }
  return found;
}

/** What stands in the way of replicating each selected table. It is an error if the table would be blocked. */
export function tableFindings(catalogSnapshot: CatalogSnapshot, catalog: PostgresCatalog): Finding[] {
  return [...catalogSnapshot.tables.values()].flatMap((table) =>
    issuesOf(table, catalogSnapshot, catalog).map((issue) => {
      const isHarmless = skips(issue, table, catalog.selection);
      return finding(isHarmless ? 'warning' : 'error', issue.message, issue.fix);
    }),
  );
}

/** Throws the errors among the findings, all in one. */
export function requireNone(findings: readonly Finding[]): void {
  const errors = findings.filter(({ level }) => level === 'error');
  if (errors.length === 0) return;
  const shown = errors.slice(0, 10);
  const more = errors.length > shown.length ? `; and ${errors.length - shown.length} more, which firn check lists` : '';
  throw postgresError('POSTGRES_SETUP', shown.map(({ message }) => message).join('; ') + more, {
    fix: shown.map(({ fix }) => fix).join('\n'),
  });
}
