import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import type { Position } from '../../src/core/event.ts';
import { cellsOf } from '../../src/core/image.ts';
import { silentLog } from '../../src/core/log.ts';
import type { Source } from '../../src/core/source.ts';
import { openMapping, openSource } from '../../src/operations/open.ts';

/** A source with one empty table, whose first column is its key. */
export interface Subject extends AsyncDisposable {
  /** A properties file that reads it. */
  readonly config: string;
  /** Inserts rows with these keys, in one transaction. */
  commit(...ids: number[]): Promise<void>;
}

interface Stored {
  readonly position: Position | null;
  readonly state: ReadonlyMap<string, string>;
  /** The keys that the transaction inserted. */
  readonly ids: readonly string[];
}

const NOTHING: Stored = { position: null, state: new Map(), ids: [] };

async function open({ config }: Subject): Promise<Source & AsyncDisposable> {
  const { settings } = loadSettings(config);
  const source = await openSource(settings, (await openMapping(settings, silentLog)).selection, silentLog);
  return Object.assign(source, { [Symbol.asyncDispose]: () => source.close() });
}

/** Reads as a target that stores every commit at once, and acknowledges none. `onCommit` may end the read. */
async function read(
  subject: Subject,
  from: Stored,
  onCommit?: (stored: Stored, stop: () => void) => void,
): Promise<Stored[]> {
  await using source = await open(subject);
  const reading = new AbortController();
  const request = {
    ...from,
    start: { kind: 'default' },
    once: !onCommit,
    dryRun: false,
    signal: reading.signal,
  } as const;
  const [commits, state] = [[from], new Map(from.state)];
  let ids: string[] = [];
  for await (const events of source.read(request)) {
    for (const event of events) {
      if (event.kind === 'insert' && event.after) ids.push(String(cellsOf(event.after)[0]));
      if (event.kind === 'state' && event.value === null) state.delete(event.key);
      if (event.kind === 'state' && event.value !== null) state.set(event.key, event.value);
      if (event.kind !== 'commit') continue;
      const stored = { position: event.position ?? commits.at(-1)?.position ?? null, state: new Map(state), ids };
      commits.push(stored);
      ids = [];
      event.onStored?.();
      onCommit?.(stored, () => reading.abort());
    }
  }
  reading.abort();
  return commits.slice(1);
}

const transactions = (commits: readonly Stored[]) => commits.flatMap(({ ids }) => (ids.length ? [ids.join()] : []));

/** What every source must do. */
export function sourceContract(create: () => Promise<Subject>): void {
  test('it yields whole transactions in commit order, and resumes after any that was not acknowledged', async () => {
    await using subject = await create();
    const begun = (await read(subject, NOTHING)).at(-1) ?? NOTHING;
    for (const ids of [[1, 2], [3], [4, 5, 6]]) await subject.commit(...ids);
    const commits = (await read(subject, begun)).filter(({ ids }) => ids.length > 0);
    expect(transactions(commits)).toEqual(['1,2', '3', '4,5,6']);
    for (const [index, commit] of commits.entries()) {
      expect(transactions(await read(subject, commit))).toEqual(transactions(commits.slice(index + 1)));
    }
  });

  test('it follows what is committed while it reads, and ends when its signal aborts', async () => {
    await using subject = await create();
    const begun = (await read(subject, NOTHING)).at(-1) ?? NOTHING;
    await subject.commit(1);
    let written: Promise<void> | undefined;
    const commits = await read(subject, begun, ({ ids }, stop) => {
      if (ids.includes('1')) written = subject.commit(2);
      if (ids.includes('2')) setTimeout(stop, 50);
    });
    await written;
    expect(transactions(commits)).toEqual(['1', '2']);
  });

  test('it finds no problem with its own checkpoint, and describes it in short', async () => {
    await using subject = await create();
    const begun = (await read(subject, NOTHING)).at(-1) ?? NOTHING;
    await subject.commit(1);
    const last = (await read(subject, begun)).at(-1) ?? NOTHING;
    await using source = await open(subject);
    expect((await source.check(last)).filter(({ level }) => level === 'error')).toEqual([]);
    expect(source.describe(last.position ?? '')).toMatch(/^[^\s{"]{3,80}$/);
  });
}
