import type { Position } from '../../core/event.ts';
import { type Finding, Findings } from '../../core/finding.ts';
import { type MongoCatalog, namespaceOf } from './catalog.ts';
import { enablePostImages, issueOf } from './collection-issues.ts';
import { isUnauthorized, unlessUnauthorized } from './failure.ts';
import { timeText } from './position.ts';
import type { MongoServer } from './server.ts';
import { resumedCheckpoint } from './start.ts';

/** How many collections one finding names. */
const NAMED = 5;

/** `withCatalog` connects, runs its argument, and disconnects. */
export async function check(
  withCatalog: (work: (catalog: MongoCatalog) => Promise<void>) => Promise<void>,
  position: Position | null,
): Promise<Finding[]> {
  const findings = new Findings('source');
  await withCatalog(async (catalog) => {
    const { server } = catalog;
    findings.add(
      'ok',
      `MongoDB ${server.version.join('.')}, a ${server.isSharded ? 'sharded cluster' : 'replica set'}`,
    );
    const watched = await catalog.databaseToWatch();
    try {
      await server.requireWatchable(watched);
      await server.hasRemovedShardSince(await server.now());
      await checkCollections(catalog, watched, findings);
    } catch (error) {
      if (!isUnauthorized(error)) throw error;
      const message = `the user may not list, read and watch ${watched ? `the database ${watched}` : 'every database'}`;
      return findings.add('error', message, await grantsFor(server, watched));
    }
    if (!(await server.deploymentId())) {
      const message =
        'the user may not read the id of the deployment, so firn cannot tell it from one that is restored from its backup';
      findings.add('warning', message, await grantsFor(server, watched));
    }
    if (position === null) return;
    const checkpoint = await resumedCheckpoint(server, watched, position);
    await server.requireWatchable(watched, checkpoint);
    findings.add('ok', `the oplog reaches back to the checkpoint, ${timeText(checkpoint.at)}`);
  }).catch((error) => findings.report(error));
  return findings.all;
}

async function checkCollections(catalog: MongoCatalog, watched: string | undefined, findings: Findings): Promise<void> {
  const { selected } = await catalog.list();
  const usable = selected.filter((listed) => {
    const issue = issueOf(listed, catalog, watched);
    if (issue) findings.add(issue.isSkipped ? 'warning' : 'error', issue.message, issue.fix);
    return !issue;
  });
  if (selected.length === 0)
    findings.add('warning', 'no collection is selected', 'Check firn.source.tables and the URL.');
  else findings.add('ok', `${usable.length} of ${selected.length} selected collections can be replicated`);

  const lacking = usable.filter(({ hasPostImages }) => !hasPostImages);
  if (lacking.length === 0) return;
  const named = lacking.slice(0, NAMED);
  const names =
    named.map(namespaceOf).join(', ') + (lacking.length > NAMED ? ` and ${lacking.length - NAMED} more` : '');
  const message = `post-images are off for ${names}, so firn looks up each updated document, and rows can be ahead of the checkpoint after a long stop`;
  findings.add('warning', message, named.map(enablePostImages).join('\n'));
}

/** The commands for mongosh that give the user all that firn needs. */
async function grantsFor(server: MongoServer, watched: string | undefined): Promise<string> {
  const find = (collection: string) => ({ resource: { db: 'config', collection }, actions: ['find'] });
  const privileges = [
    { resource: { db: watched ?? '', collection: '' }, actions: ['find', 'changeStream', 'listCollections'] },
    ...(server.isSharded
      ? [find('collections'), find('version'), find('changelog')]
      : [{ resource: { cluster: true }, actions: ['replSetGetConfig'] }]),
  ];
  const status = await server.client.db('admin').command({ connectionStatus: 1 }).catch(unlessUnauthorized);
  const { user = 'firn', db = 'admin' } = status?.authInfo.authenticatedUsers[0] ?? {};
  return [
    `db.getSiblingDB("admin").createRole(${JSON.stringify({ role: 'firn', privileges, roles: [] })})`,
    `db.getSiblingDB(${JSON.stringify(db)}).grantRolesToUser(${JSON.stringify(user)}, [{"role":"firn","db":"admin"}])`,
  ].join('\n');
}
