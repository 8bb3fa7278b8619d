import { type Connection, quoteName } from './binlog/connection.ts';
import { type Name, sqlName } from './names.ts';

/** Whether a write waits for firn's lock on a table. It may instead time out waiting for a lock, which means the same. */
export type WriteProbe = (lookout: Connection) => Promise<boolean>;

/** Call it just before the table is locked. Other users' sessions are hidden from firn's, so it looks for their effects. */
export async function writeProbeOf(connection: Connection, table: Name): Promise<WriteProbe> {
  if (connection.flavour === 'mysql') return (lookout) => lockBehindWrites(lookout, table);
  // On MariaDB a new lock goes ahead of an insert that waits. But that insert has the table open, and is counted as a wait.
  const waitsBefore = await countLockWaits(connection);
  return async (lookout) => (await countUsers(lookout, table)) > 1 && (await countLockWaits(lookout)) > waitsBefore;
}

/** On MySQL a new lock waits behind the writes that are waiting. */
async function lockBehindWrites(lookout: Connection, table: Name): Promise<false> {
  await lookout.query(`LOCK TABLES ${sqlName(table)} READ`);
  await lookout.query('UNLOCK TABLES');
  return false;
}

/** How often any session has had to wait for a table's lock. */
async function countLockWaits(connection: Connection): Promise<number> {
  const [status] = await connection.query("SHOW GLOBAL STATUS LIKE 'Table_locks_waited'");
  return Number(status?.Value);
}

/** The sessions that have the table open, with firn's own. */
async function countUsers(connection: Connection, { schema, name }: Name): Promise<number> {
  const open = await connection.query(`SHOW OPEN TABLES FROM ${quoteName(schema)}`);
  return Number(open.find((row) => row.Table === name)?.In_use ?? 0);
}
