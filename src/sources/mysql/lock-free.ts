import type { Connection } from './binlog/connection.ts';
import type { Place } from './position.ts';
import { evaluate, type MysqlFacts, readHead } from './server.ts';

/** Why a table waits when `beginBetweenCommits` has failed time after time. */
export const NO_PAUSE = {
  reason: 'its copy has found no pause between commits, which it needs without the LOCK TABLES privilege',
  fix: 'Grant the user LOCK TABLES, or wait until the server is less busy.',
};

/**
 * Begins a snapshot with no lock, and returns its place in the log. That is exact only at a moment when every logged
 * commit is visible and no other is logged. Undefined if this was not such a moment.
 */
export async function beginBetweenCommits(connection: Connection, facts: MysqlFacts): Promise<Place | undefined> {
  await connection.query('ROLLBACK');
  const before = await readHead(connection);
  if (await isCommitUnderWay(connection, facts)) return undefined;
  await connection.query('START TRANSACTION WITH CONSISTENT SNAPSHOT');
  const after = await (facts.flavour === 'mariadb' ? readSnapshotPlace(connection) : readHead(connection));
  return after.file === before.file && after.offset === before.offset ? before : undefined;
}

/** Whether a transaction may be in the log and not yet visible. */
async function isCommitUnderWay(connection: Connection, { flavour, hasGtids }: MysqlFacts): Promise<boolean> {
  // MariaDB's place for a snapshot allows for every commit but that of a prepared XA transaction.
  if (flavour === 'mariadb') return (await connection.query('XA RECOVER')).length > 0;
  // A transaction owns its GTID, or counts as anonymous, from before it is logged until it is visible.
  if ((await evaluate(connection, '@@GLOBAL.gtid_owned')) !== '') return true;
  if (hasGtids) return false;
  const [anonymous] = await connection.query("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'");
  return anonymous?.Value !== '0';
}

async function readSnapshotPlace(connection: Connection): Promise<Place> {
  const rows = await connection.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'");
  const [file, offset] = ['file', 'position'].map((end) => rows.find((row) => row.Variable_name?.endsWith(end))?.Value);
  return { file: file ?? '', offset: Number(offset) };
}
