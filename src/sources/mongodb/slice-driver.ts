import type { Change } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import { syntheticTransaction } from '../database/context.ts';
import type { SliceDriver, SliceQuery, SliceSnapshot, Slicing, SlicingSurvey } from '../database/slices/driver.ts';
import { spellingOf } from '../database/slices/keys.ts';
import type { TrackedTable } from '../database/table-state.ts';
import type { Listed } from './catalog.ts';
import type { MongoCollection, MongoCollections } from './collections.ts';
import type { MongoContext } from './context.ts';
import { DocumentReader, type Found } from './documents.ts';
import { type ClusterTime, parsePosition } from './position.ts';

/** A slice must not end between two documents whose ids sort as equal, and firn can tell that only without a collation. */
export function slicingOf({ shardKey, hasCollation }: Listed, { columns, key = [] }: Table): Slicing {
  if (shardKey.length > 0 && hasCollation) return { obstacle: 'it is sharded, and has a collation' };
  return { key: key.map((index) => columns[index]?.name as string) };
}

export class MongoSliceDriver implements SliceDriver<ClusterTime> {
  readonly sliceRows: number;
  readonly selection: Selection;
  readonly #context: MongoContext;
  readonly #collections: MongoCollections;

  constructor(context: MongoContext, collections: MongoCollections) {
    this.sliceRows = context.settings.sliceRows;
    this.selection = context.catalog.selection;
    this.#context = context;
    this.#collections = collections;
  }

  async survey({ key }: TrackedTable): Promise<SlicingSurvey | undefined> {
    const { catalog, server } = this.#context;
    const tracked = this.#collections.get(key);
    const listed = tracked && (await catalog.find(tracked.definition));
    if (!listed) return undefined;
    const estimate = await server.client.db(listed.schema).collection(listed.name).estimatedDocumentCount();
    return { slicing: slicingOf(listed, tracked.table), estimate };
  }

  async snapshot({ key }: TrackedTable, table: Table, mustHold?: readonly string[]) {
    const { server, clock } = this.#context;
    const tracked = this.#collections.get(key);
    if (tracked?.table !== table) return 'changed';
    const time = await server.now();
    const reader = new DocumentReader(server, tracked, mustHold ? { notBefore: time } : { exact: time });
    const transaction = syntheticTransaction(clock);
    const snapshot: SliceSnapshot<ClusterTime> = {
      at: time + 1n,
      transaction,
      // A change that the snapshot holds does no harm if it is applied again, as it carries its whole document.
      holds: (commit) => parsePosition(commit).at <= time + 1n,
      async *rows(query): AsyncGenerator<readonly Change[]> {
        for await (const found of read(tracked, reader, query)) yield reader.rowsOf(found, table, transaction);
      },
      close() {},
    };
    return snapshot;
  }
}

async function* read(tracked: MongoCollection, reader: DocumentReader, query: SliceQuery): AsyncGenerator<Found[]> {
  const [bound] = (query.kind === 'after' ? query.key : query.upTo) ?? [];
  if (bound !== undefined && !reader.canQuery(bound)) {
    // This abandons the slices. After the second time, the collection is copied from one snapshot.
    if (tracked.isSlicing) tracked.requireSnapshot('it has an _id that no query can name');
  } else if (query.kind === 'after') yield* reader.read({ after: bound, limit: query.limit });
  else {
    const wanted = new Set(query.keys.map(spellingOf));
    const ids = reader.ifQueryable(query.keys.map(([id]) => id as string));
    for await (const found of reader.read({ ids, upTo: bound }))
      yield found.filter(({ key }) => wanted.has(spellingOf(key.cells)));
  }
}
