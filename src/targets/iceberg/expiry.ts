import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import type { Catalog } from './catalog.ts';
import { REQUESTS_AT_ONCE } from './failure.ts';
import type { Metadata, Snapshot } from './metadata.ts';
import { isUnchanged } from './snapshot.ts';
import type { IcebergTable } from './table.ts';

/** Snapshots expire several at a time: when a table has this many times what it is to keep. */
const SLACK = 1.25;

/** What a table's own settings ask to keep. Those of its main branch come before its properties, as in Iceberg. */
function retentionOf({ properties, refs }: Metadata): { readonly snapshots: number; readonly ageMs: number } {
  return {
    snapshots: Number(refs?.main?.['min-snapshots-to-keep'] ?? properties['history.expire.min-snapshots-to-keep'] ?? 0),
    ageMs: Number(refs?.main?.['max-snapshot-age-ms'] ?? properties['history.expire.max-snapshot-age-ms'] ?? 0),
  };
}

/**
 * Expires old snapshots, and deletes what only they needed. It keeps the newest `kept`, those that a tag or branch
 * names, and those that the table's own retention settings ask for.
 */
export async function expire(catalog: Catalog, table: IcebergTable, kept: number, now: number): Promise<void> {
  const { snapshots, refs, properties } = table.metadata;
  if (properties['gc.enabled']?.toLowerCase() === 'false') return;
  const named = new Set(Object.values(refs ?? {}).map((ref) => ref['snapshot-id']));
  const newestFirst = snapshots.toSorted((a, b) => b['timestamp-ms'] - a['timestamp-ms']);
  const retention = retentionOf(table.metadata);
  // A setting that is no number keeps everything, since NaN fails each comparison.
  const old = newestFirst
    .filter((each, newer) => newer >= Math.max(kept, retention.snapshots) && isOlder(each, retention.ageMs, now))
    .filter((each) => each !== table.snapshot && !named.has(each['snapshot-id']));
  if (old.length === 0 || old.length < kept * (SLACK - 1)) return;

  // A file belongs to an unbroken run of snapshots. So if both an expired and a staying snapshot have it, so does a
  // staying one that borders on an expired one, and only those need to be read.
  const expired = new Set(old.map((each) => each['snapshot-id']));
  const staying = snapshots.filter((each) => !expired.has(each['snapshot-id']));
  const [ids, parents] = [staying.map((each) => each['snapshot-id']), old.map((each) => each['parent-snapshot-id'])];
  const isAtEdge = (each: Snapshot) =>
    !ids.includes(each['parent-snapshot-id'] ?? -1) || parents.includes(each['snapshot-id']);
  const needed = await filesOf(
    table,
    staying.filter((each) => isAtEdge(each) || each === table.snapshot || named.has(each['snapshot-id'])),
  );
  const unneeded = [...(await filesOf(table, old))].filter((uri) => !needed.has(uri));
  // No requirement can say that there is no new tag, and a catalog may remove one along with its snapshot.
  const fresh = await catalog.load(table.name);
  if (!fresh || !isDeepStrictEqual(fresh.metadata.refs, refs)) return;
  const others = Object.entries(refs ?? {}).filter(([ref]) => ref !== 'main');
  const requirements = [
    ...isUnchanged(table),
    ...others.map(([ref, { 'snapshot-id': id }]) => ({ type: 'assert-ref-snapshot-id', ref, 'snapshot-id': id })),
  ];
  // Older Java catalogs take exactly one id in each.
  const updates = [...expired].map((id) => ({ action: 'remove-snapshots', 'snapshot-ids': [id] }));
  const next = await catalog.commit(fresh, { requirements, updates });
  // Someone may have tagged one of them meanwhile, and the catalog kept it.
  if (next?.metadata.snapshots.every((each) => !expired.has(each['snapshot-id']))) await table.storage.remove(unneeded);
}

const isOlder = (snapshot: Snapshot, ageMs: number, now: number) =>
  ageMs === 0 || now - snapshot['timestamp-ms'] > ageMs;

async function filesOf(table: IcebergTable, snapshots: readonly Snapshot[]): Promise<Set<string>> {
  const uris = new Set<string>();
  const collect = async (snapshot: Snapshot) => {
    const { manifests, entries } = await table.read(snapshot);
    uris.add(snapshot['manifest-list']);
    for (const manifest of manifests) uris.add(manifest.manifest_path);
    for (const entry of entries) uris.add(entry.data_file.file_path);
  };
  await pMap(snapshots, collect, { concurrency: REQUESTS_AT_ONCE });
  return uris;
}
