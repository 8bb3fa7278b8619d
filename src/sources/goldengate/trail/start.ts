import { silentLog } from '../../../core/log.ts';
import type { Selection, Start } from '../../../core/source.ts';
import { JsonDecoder } from '../../formats/json-decoder.ts';
import { type Bookmark, parseBookmark, startOf } from './bookmark.ts';
import { trailError } from './errors.ts';
import { Repeats } from './repeats.ts';
import { Walk, type WalkPlan } from './walk.ts';

/** How far back firn looks for the originals of repeated records. */
const RECALL_BYTES = 512 << 20;
const NOTHING: Selection = { table: () => false, column: () => false };

/** What a look at the files needs. */
export type Lookout = Pick<WalkPlan, 'files' | 'clock' | 'signal' | 'charset'>;

/** Where a first read begins, and whether to store that at once, so that a restart begins there too. */
export async function locate(start: Start, lookout: Lookout): Promise<{ from: Bookmark; store: boolean }> {
  switch (start.kind) {
    case 'default':
    case 'earliest':
      return { from: startOf(''), store: false };
    case 'now':
      return { from: await lastBoundary(lookout), store: true };
    case 'position':
      return locatePosition(start.text.trim(), lookout);
    default:
      return { from: startOf('', start), store: true };
  }
}

/** Rebuilds the memory of the records before a bookmark, from the files that are still there. */
export async function recall(upTo: Bookmark, lookout: Lookout): Promise<Repeats> {
  const earlier = lookout.files.before(upTo.file);
  const sizes = await lookout.files.sizes(earlier);
  let first = upTo.file;
  for (let bytes = upTo.at[0]; bytes < RECALL_BYTES && earlier.length > 0; bytes += sizes.pop() as number) {
    const previous = earlier.pop() as string;
    if (lookout.files.missingBetween(previous, first)) break;
    first = previous;
  }
  const repeats = new Repeats();
  await skim(lookout, { from: startOf(first), stopAt: { file: upTo.file, offset: upTo.at[0] }, repeats });
  return repeats;
}

/** Walks over records without decoding their rows. */
export async function skim(lookout: Lookout, plan: Pick<WalkPlan, 'from' | 'stopAt' | 'repeats'>): Promise<Walk> {
  const quiet = { selection: NOTHING, log: silentLog };
  const walk = new Walk({ ...lookout, ...plan, ...quiet, decoder: new JsonDecoder(quiet), midTransaction: 'accept' });
  for await (const _ of walk.events());
  return walk;
}

/** The end of the last whole transaction. The one after it may have begun several files back. */
async function lastBoundary(lookout: Lookout): Promise<Bookmark> {
  await lookout.files.refresh();
  for (const file of lookout.files.names.toReversed()) {
    const stopAt = { file, offset: Number.POSITIVE_INFINITY };
    const { position } = (await skim(lookout, { from: startOf(file), stopAt })).transactions;
    if (position) return parseBookmark(position);
  }
  return startOf('');
}

async function locatePosition(text: string, lookout: Lookout): Promise<{ from: Bookmark; store: boolean }> {
  const { files } = lookout;
  const refuse = (reason: string) => trailError('TRAIL_START', `firn cannot start at ${text}: ${reason}`);
  const [, named, digits] = /^(.+):(\d{1,15})$/.exec(text) ?? [];
  if (named === undefined) throw refuse('a position is SEQNO:RBA for a binary trail, and FILE:OFFSET for JSON');
  await files.refresh();
  const numbered = (name: string) => Number(/(\d{9}|\d{6})$/.exec(name)?.[1]) === Number(named);
  const lone = files.single && /^\d+$/.test(named) ? files.names[0] : undefined;
  const file = files.names.find((name) => name === named.replace(/\.gz$/, '') || numbered(name)) ?? lone;
  if (file === undefined) throw refuse(`${files.path} has no file ${named}`);

  const offset = Number(digits);
  const walk = await skim(lookout, { from: startOf(file), stopAt: { file, offset } });
  const { transactions } = walk;
  const from = parseBookmark(transactions.marked() ?? JSON.stringify(startOf(file)));
  if (lookout.signal.aborted) return { from, store: false };
  if (file !== named && /^\d+$/.test(named) && !numbered(file) && from.sequence !== Number(named) && offset > 0) {
    throw refuse(`${file} does not have that sequence number`);
  }
  if (walk.unfinished) throw refuse(`that is inside the record that begins at ${walk.file?.window.offset}`);
  if (walk.file?.window.offset !== offset) throw refuse(`${file} ends at ${walk.file?.window.offset}`);
  if (transactions.open) throw refuse('that is in the middle of a transaction');
  // With no transaction before it, only the next record can show that the position is a boundary.
  return { from, store: transactions.position !== undefined };
}
