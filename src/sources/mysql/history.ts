import { randomInt } from 'node:crypto';
import { Notifier } from '../database/notifier.ts';
import type { BinlogEvent, DumpStart } from './binlog/events.ts';
import { GtidSet } from './binlog/gtid.ts';
import { BinlogStream } from './binlog/stream.ts';
import type { MysqlCatalog } from './catalog.ts';
import type { StreamStart } from './cursor.ts';
import { mysqlError } from './errors.ts';
import { type Checkpoint, fileNumber, isAtOrPast, type Place, placeText } from './position.ts';
import { evaluate, type MysqlFacts, type MysqlServer, readFiles, readGtids, readHead, requireSame } from './server.ts';

/** Milliseconds. Only a heartbeat tells that the server has passed over the rest of its log. */
const HEARTBEAT = 250;

export function openStream(
  server: MysqlServer,
  facts: MysqlFacts,
  from: DumpStart,
  wake: () => void,
): Promise<BinlogStream> {
  const serverId = server.serverId ?? randomInt(2 ** 30, 2 ** 31);
  return BinlogStream.open(server, {
    from,
    serverId,
    heartbeat: HEARTBEAT,
    wake,
    onConnect: (each) => requireSame(each, facts),
  });
}

/** The events from `from` to `end`, on a connection that displaces no running reader. */
export async function* eventsBetween(
  server: MysqlServer,
  facts: MysqlFacts,
  from: DumpStart,
  end: Place,
  signal: AbortSignal,
): AsyncGenerator<BinlogEvent> {
  const notifier = new Notifier();
  const stream = await openStream({ ...server, serverId: undefined }, facts, from, notifier.notify);
  try {
    for (;;) {
      signal.throwIfAborted();
      const event = stream.next();
      if (!event) await notifier.wait(1000);
      else {
        yield event;
        // A stream begins by saying where it is, before the server has looked whether it can go on from there.
        const isOpening = event.kind === 'rotate' || event.kind === 'format';
        if (!isOpening && isAtOrPast({ file: event.file, offset: event.end }, end)) return;
      }
    }
  } finally {
    stream.close();
  }
}

/** How to go on from a checkpoint on this server: by its own file where that is still there, and otherwise by GTID. */
export async function locate({ connection, facts }: MysqlCatalog, checkpoint: Checkpoint): Promise<StreamStart> {
  const point = checkpoint.prepared?.from ?? checkpoint;
  const other = (message: string) => mysqlError('MYSQL_OTHER_HISTORY', message);
  const setOf = (text: string) => GtidSet.parse(facts.flavour, text);
  const [files, head] = [await readFiles(connection), await readHead(connection)];
  const isOwn = checkpoint.server === facts.identity;
  if (isOwn) {
    const end = files.find(({ file }) => file === checkpoint.file);
    if (end ? end.offset < checkpoint.offset : fileNumber(checkpoint.file) > fileNumber(head.file)) {
      throw other(`the server's log ends before the checkpoint, ${placeText(checkpoint)}`);
    }
    if (point.server === facts.identity && files.some(({ file }) => file === point.file)) {
      return { from: { file: point.file, offset: point.offset }, checkpoint, head };
    }
  }
  if (!facts.hasGtids || point.gtids === undefined || checkpoint.gtids === undefined) {
    if (isOwn) throw mysqlError('BINLOG_GAP', `${point.file} has been purged, and the checkpoint is in it`);
    throw other(
      `the checkpoint is in the log of the server ${checkpoint.server}, and this is ${facts.identity}, with no GTIDs to go by`,
    );
  }
  const isOtherFlavour = checkpoint.gtids !== '' && checkpoint.gtids.includes(':') !== (facts.flavour === 'mysql');
  const isUnrelated = isOtherFlavour || (checkpoint.gtids === '' && checkpoint.server !== undefined && !isOwn);
  if (isUnrelated || !setOf(await readGtids(connection)).contains(setOf(checkpoint.gtids))) {
    throw other(
      `the server lacks transactions that the target has, which are ${checkpoint.gtids || "another server's"}`,
    );
  }
  if (
    facts.flavour === 'mysql' &&
    !setOf(point.gtids).contains(setOf(await evaluate(connection, '@@GLOBAL.gtid_purged')))
  ) {
    throw mysqlError('BINLOG_GAP', 'the server has purged transactions that come after the checkpoint');
  }
  // Read after the GTIDs, so that no applied transaction can lie beyond it.
  return { from: { gtids: point.gtids }, checkpoint, head: await readHead(connection) };
}
