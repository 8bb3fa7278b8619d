import { systemClock } from '../../core/clock.ts';
import { type Connection, quoteName } from './binlog/connection.ts';
import { type Name, sqlName } from './names.ts';

/** These take most of a second, so that a short read is not taken for a write that waits. */
const LOOKS = 15;
const LOOK_INTERVAL_MS = 50;

/** Whether a write waits for firn's lock on a table. It may instead time out waiting for a lock, which means the same. */
export type WriteProbe = (lookout: Connection) => Promise<boolean>;

/** Call it just before the table is locked. Other users' sessions are hidden from firn's, so it looks for their effects. */
export async function writeProbeOf(connection: Connection, table: Name): Promise<WriteProbe> {
  if (connection.flavour === 'mysql') return (lookout) => lockBehindWrites(lookout, table);
  return lastingUserProbe(table, await countLockWaits(connection));
}

/** On MySQL a new lock waits behind the writes that are waiting. */
async function lockBehindWrites(lookout: Connection, table: Name): Promise<false> {
  await lookout.query(`LOCK TABLES ${sqlName(table)} READ`);
  await lookout.query('UNLOCK TABLES');
  return false;
}

/**
 * On MariaDB a new lock goes ahead of an insert that waits. But that insert keeps the table open, and the server has
 * counted a wait since firn last had the table to itself.
 */
function lastingUserProbe(table: Name, waitsAtStart: number): WriteProbe {
  let waitsWhenAlone = waitsAtStart;
  return async (lookout) => {
    for (let look = 0; look < LOOKS; look++) {
      if (look > 0) await systemClock.sleep(LOOK_INTERVAL_MS);
      const waits = await countLockWaits(lookout);
      if ((await countUsers(lookout, table)) <= 1) waitsWhenAlone = waits;
      if (waits === waitsWhenAlone) return false;
    }
    return true;
  };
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
