import type { Position, SourceEvent } from '../../core/event.ts';
import type { Start } from '../../core/source.ts';
import { copiesTables, syntheticTransaction } from '../database/context.ts';
import type { Listed } from './catalog.ts';
import { issueOf } from './collection-issues.ts';
import type { MongoCollections } from './collections.ts';
import type { MongoContext } from './context.ts';
import { mongoError } from './errors.ts';
import { type Checkpoint, type ClusterTime, parsePosition, parseTime, SECOND, timeText } from './position.ts';
import type { MongoServer } from './server.ts';

/** Where a pipeline with no checkpoint begins. */
export async function firstCheckpoint({ server, watched }: MongoContext, start: Start): Promise<Checkpoint> {
  const next = (await server.now()) + 1n;
  const asked = timeAskedFor(start) ?? next;
  return { at: asked < next ? asked : next, database: watched, deployment: await server.deploymentId() };
}

function timeAskedFor(start: Start): ClusterTime | undefined {
  if (start.kind === 'time') return BigInt(Math.floor(start.time / 1e6)) * SECOND;
  const text = start.kind === 'position' ? start.text : 'csn' in start ? start.csn : undefined;
  if (text === undefined) return undefined;
  const time = parseTime(text);
  if (time === undefined) throw mongoError('MONGODB_START', `${text} is not a cluster time`);
  return start.kind === 'afterCsn' ? time + 1n : time;
}

/** Unless the start copies the collections, their rows in the target are taken as they are. */
export function beginCollections(
  { catalog, watched, clock, log }: MongoContext,
  collections: MongoCollections,
  selected: readonly Listed[],
  start: Start,
): SourceEvent[] {
  if (selected.length === 0) log.warn({ fix: 'Check firn.source.tables and the roles.' }, 'no collection is selected');
  // What an earlier start left behind says nothing about this one.
  for (const tracked of collections.all) tracked.requireSnapshot('the pipeline was started anew');
  if (copiesTables(start)) return [];
  return selected
    .filter((listed) => !issueOf(listed, catalog, watched))
    .map((listed) => {
      const tracked = collections.adopt(listed);
      tracked.startFollowing();
      return { kind: 'define', table: tracked.table, transaction: syntheticTransaction(clock) };
    });
}

/** The stored checkpoint, for a stream that watches `watched`. Throws unless it belongs to this server's history. */
export async function resumedCheckpoint(
  server: MongoServer,
  watched: string | undefined,
  position: Position,
): Promise<Checkpoint> {
  const { at, token, lastEvent, database, deployment: was } = parsePosition(position);
  const [now, deployment = was] = [await server.now(), await server.deploymentId()];
  if (was !== undefined && was !== deployment)
    throw mongoError('MONGODB_OTHER_HISTORY', `the checkpoint is from deployment ${was}, and this is ${deployment}`);
  if (at > now + 1n) {
    const message = `the checkpoint is at ${timeText(at)}, and the server only at ${timeText(now)}`;
    throw mongoError('MONGODB_OTHER_HISTORY', message);
  }
  // MongoDB 8.0 refuses such a stream itself, and 6.0 passes over the shard's changes.
  if (await server.hasRemovedShardSince(at)) {
    throw mongoError(
      'MONGODB_GAP',
      `a shard was removed after the checkpoint, ${timeText(at)}, and its changes are gone`,
      {
        fix: 'Run firn teardown, then firn run --begin earliest, which copies every collection again.',
      },
    );
  }
  // Another stream may not have the last event, or that of the token.
  if (database !== watched) return { at, database: watched, deployment };
  await server.requireEventAt(watched, lastEvent);
  return { at, token, lastEvent, database, deployment };
}
