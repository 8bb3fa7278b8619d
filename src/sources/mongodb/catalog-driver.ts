import type { CatalogDriver, CatalogPoll } from '../database/driver.ts';
import { type Listed, namespaceOf } from './catalog.ts';
import { issueOf } from './collection-issues.ts';
import { type MongoCollections, refOf } from './collections.ts';
import type { MongoContext } from './context.ts';
import { mongoError } from './errors.ts';
import type { ClusterTime } from './position.ts';
import type { MongoSnapshotDriver } from './snapshot-driver.ts';

const ARRIVING =
  'it has come from another database, and for up to a minute the stream may still show from which collection';

/** Finds the collections to copy, and checks what firn has made of the stream's DDL against the catalog. */
export class MongoCatalogDriver implements CatalogDriver<ClusterTime> {
  readonly #context: MongoContext;
  readonly #collections: MongoCollections;
  readonly #snapshots: MongoSnapshotDriver;

  constructor(context: MongoContext, collections: MongoCollections, snapshots: MongoSnapshotDriver) {
    this.#context = context;
    this.#collections = collections;
    this.#snapshots = snapshots;
  }

  async poll(): Promise<CatalogPoll<ClusterTime>> {
    const { catalog, server, resyncs } = this.#context;
    const resyncSerial = resyncs.serial;
    this.#collections.altered.clear();
    const { selected, others } = await catalog.list();
    const at = (await server.now()) + 1n;
    return { at, apply: () => this.#reconcile(selected, others, resyncSerial, at) };
  }

  /** The stream shows only what a majority has committed, and queries see that too. */
  async prepareComparison(): Promise<boolean> {
    return true;
  }

  #reconcile(selected: readonly Listed[], others: readonly Listed[], resyncSerial: number, at: ClusterTime): void {
    const { catalog, resyncs } = this.#context;
    const collections = this.#collections;
    const listed = new Set(selected.map(namespaceOf));
    const isGone = (key: string) => !listed.has(key) && !collections.altered.has(key);
    collections.keepOnly(selected.map(refOf));
    const existing = [...selected, ...others];
    for (const each of selected.filter((one) => !collections.altered.has(namespaceOf(one)))) {
      if (collections.renames.isArriving(each, at, existing)) collections.wait(refOf(each), ARRIVING);
      else this.#compare(each);
    }
    for (const tracked of collections.all.filter(({ key, definition }) => isGone(key) && catalog.selects(definition))) {
      if (collections.stateOf(tracked.key) === 'dropped') continue;
      tracked.requireSnapshot('it was gone from the source');
      collections.markDropped(refOf(tracked.definition));
    }
    for (const key of resyncs.keys.map(String).filter((each) => isGone(each) && !resyncs.hasNewer(each, resyncSerial)))
      resyncs.refuse(key, mongoError('MONGODB_NO_COLLECTION', `${key} was dropped or renamed`));
  }

  #compare(listed: Listed): void {
    const { catalog, watched } = this.#context;
    const collections = this.#collections;
    const issue = issueOf(listed, catalog, watched);
    if (issue) {
      const error = mongoError('MONGODB_SETUP', issue.message, { fix: issue.fix });
      if (issue.isSkipped) collections.skip(refOf(listed), error);
      else collections.block(refOf(listed), error);
      return;
    }
    const tracked = collections.named(listed);
    if (tracked?.isFollowing) {
      const { uuid, shardKey } = tracked.definition;
      if (uuid !== listed.uuid) tracked.requireSnapshot('another collection has its name');
      else if (String(shardKey) !== String(listed.shardKey)) tracked.requireSnapshot('its shard key changed');
    }
    if (tracked?.mayCompare) collections.resumeInDoubt(tracked, undefined);
    const reason = collections.admit(refOf(listed), listed);
    if (reason) this.#snapshots.enqueue(listed, reason);
  }
}
