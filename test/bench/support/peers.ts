import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import pg from 'pg';
import { debeziumClasspath, postgresConnector } from '../../support/debezium.ts';
import { compileJava } from '../../support/maven.ts';
import { PostgresServer, Sql } from '../../support/postgres.ts';
import { secondsOf } from '../measure.ts';
import { createOrders } from '../workload.ts';
import { type Backlog, NAME, QUIET, type Site } from './backlog.ts';

const COPY_DATA = 0x64;
/** The most that Node reads from a socket at once. A shorter piece shows that the reader has caught up. */
const FULL_READ = 65536;

/** PostgreSQL's own logical replication into a second server, until it has committed the last transaction. */
export async function subscription(backlog: Backlog): Promise<number> {
  await using subscriber = await PostgresServer.start(18, { ...QUIET, wal_level: 'replica' });
  await using sql = await Sql.open(subscriber.url('postgres'));
  await sql.run(createOrders('postgres'));
  await backlog.rewind();
  const seconds = await secondsOf(async () => {
    await sql.run(`CREATE SUBSCRIPTION ${NAME} CONNECTION '${backlog.site.url}' PUBLICATION ${NAME}
      WITH (create_slot = false, copy_data = false)`);
    const done = `SELECT 1 FROM pg_replication_origin_status WHERE remote_lsn > '${backlog.nearEnd}'`;
    while ((await sql.run(done)).length === 0) await sleep(50);
  });
  const { sql: check, expected } = backlog.workload.check('orders');
  assert.deepEqual(await sql.run(check), [expected]);
  return seconds;
}

/** PostgreSQL's own first copy of a table into a second server that has its primary key, until that has committed. */
export async function initialSync(site: Site, check: string, fsync: 'on' | 'off'): Promise<number> {
  await using subscriber = await PostgresServer.start(18, { ...QUIET, wal_level: 'replica', fsync });
  await using sql = await Sql.open(subscriber.url('postgres'));
  await sql.run(createOrders('postgres'));
  await site.dropSlot();
  const seconds = await secondsOf(async () => {
    await sql.run(`CREATE SUBSCRIPTION ${NAME} CONNECTION '${site.url}' PUBLICATION ${NAME}`);
    const done = "SELECT 1 FROM pg_subscription_rel WHERE srsubstate IN ('f', 's', 'r')";
    while ((await sql.run(done)).length === 0) await sleep(50);
  });
  assert.deepEqual(await sql.run(check), await site.server.run(check));
  await sql.run(`DROP SUBSCRIPTION ${NAME}`);
  return seconds;
}

/** The Debezium engine from the start of its JVM, with larger batches than its defaults. */
export async function debezium(backlog: Backlog): Promise<number> {
  const source = fileURLToPath(new URL('Nowhere.java', import.meta.url));
  const classpath = await compileJava(await debeziumClasspath(), source);
  const properties = Object.entries({
    ...postgresConnector(backlog.site.url, NAME),
    'publication.name': NAME,
    'publication.autocreate.mode': 'disabled',
    'snapshot.mode': 'no_data',
    'tombstones.on.delete': false,
    'message.prefix.exclude.list': 'firn',
    'max.batch.size': 8192,
    'max.queue.size': 32768,
    'poll.interval.ms': 10,
  }).map(([name, value]) => `${name}=${value}`);
  await backlog.rewind();
  const args = ['-XX:+UseParallelGC', '-cp', classpath, 'Nowhere', String(backlog.changes), properties.join('\n')];
  return secondsOf(() => promisify(execFile)('java', args));
}

/** Receives the replication stream, and only counts its changes. It stops listening for `pauseMs` when it has caught up. */
export async function discardStream(backlog: Backlog, pauseMs = 0): Promise<number> {
  await backlog.rewind();
  const command = `START_REPLICATION SLOT ${NAME} LOGICAL 0/0 (proto_version '1', publication_names '${NAME}')`;
  const [xlog, insert, update, remove] = Buffer.from('wIUD');
  const isChange = (data: Buffer, at: number) => {
    const type = data[at + 25];
    return data[at] === xlog && (type === insert || type === update || type === remove);
  };
  const config = { connectionString: backlog.site.url, replication: 'database' };
  return discard(config, command, backlog.changes, isChange, pauseMs);
}

/** Receives a table as text, and only counts its rows. */
export function discardCopy(url: string, table: string, rows: number): Promise<number> {
  return discard({ connectionString: url }, `COPY ${table} TO STDOUT`, rows, () => true);
}

/** Takes the socket from the driver, which would make an object of each message. */
function discard(
  config: object,
  command: string,
  count: number,
  counts: (data: Buffer, at: number) => boolean,
  pauseMs = 0,
) {
  return secondsOf(async () => {
    const client = new pg.Client(config).on('error', () => {});
    await client.connect();
    const socket = client.connection.stream.removeAllListeners('data');
    const query = Buffer.from(`Q    ${command}\0`);
    query.writeInt32BE(query.length - 1, 1);
    socket.write(query);
    let [rest, left] = [Buffer.alloc(0) as Buffer, count];
    await new Promise<void>((resolve, reject) => {
      socket.on('close', () => reject(new Error(`the server hung up ${left} short`)));
      socket.on('data', (piece: Buffer) => {
        const data = rest.length > 0 ? Buffer.concat([rest, piece]) : piece;
        let at = 0;
        for (; at + 5 <= data.length && at + 1 + data.readInt32BE(at + 1) <= data.length; ) {
          if (data[at] === 0x45) reject(new Error(data.toString('latin1', at + 5)));
          if (data[at] === COPY_DATA && counts(data, at + 5)) left--;
          at += 1 + data.readInt32BE(at + 1);
        }
        rest = data.subarray(at);
        if (left === 0) resolve();
        if (pauseMs === 0 || piece.length >= FULL_READ) return;
        socket.pause();
        setTimeout(() => socket.resume(), pauseMs);
      });
    }).finally(() => socket.destroy());
  });
}
