import { appendFileSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { systemClock } from '../../../../src/core/clock.ts';
import { silentLog } from '../../../../src/core/log.ts';
import { TrailSource } from '../../../../src/sources/goldengate/trail/source.ts';
import { Folder } from '../../../support/folder.ts';
import { EVERYTHING, lines } from '../../formats/records.ts';
import { BinaryWriter, peopleFile, person } from './binary-writer.ts';
import { insert, Reading, readOnce } from './reading.ts';

const rows = (...ids: number[]) => lines(...ids.map((id) => insert(id)));

/** A slow single run, with `meddle` called after its first chunk. Gives the position after each chunk of changes. */
async function readWhile(path: string, meddle: () => void): Promise<(string | null)[]> {
  let now = 0;
  const clock = { ...systemClock, now: () => (now += 5000) };
  const source = new TrailSource({ path, selection: EVERYTHING, log: silentLog, clock });
  const request = { position: null, state: new Map(), once: true, dryRun: false, signal: new AbortController().signal };
  const positions = [];
  for await (const events of source.read({ ...request, start: { kind: 'earliest' } })) {
    if (positions.length === 0) meddle();
    const last = events.at(-1);
    if (last?.kind === 'commit' && events.some(({ kind }) => kind === 'insert')) positions.push(last.position);
  }
  return positions;
}

describe('following a trail', () => {
  test.for([
    ['binary', peopleFile(0, person(1), person(2))],
    ['JSON', Buffer.from(rows(1, 2))],
    ['UTF-16 JSON', Buffer.from(`\uFEFF/* 😀 */${rows(1, 2)}`, 'utf16le'), 'utf-16le'],
    ['gzipped JSON', gzipSync(rows(1, 2))],
  ] as const)('waits for a file that does not exist yet and grows in odd pieces: %s', async ([, bytes, charset]) => {
    using folder = new Folder();
    await using reading = new Reading(folder.path('tr'), { charset });
    for (let at = 0; at < bytes.length; at += at < 30 ? 1 : 13) {
      await reading.idle(100);
      appendFileSync(folder.path('tr000000000'), bytes.subarray(at, at + (at < 30 ? 1 : 13)));
    }
    await reading.idle();
    expect([reading.ids, reading.error, reading.badRecords]).toEqual([[[1], [2]], undefined, []]);
  });

  test('joins a transaction that spans files, and resumes before it', async () => {
    using folder = new Folder();
    const first = folder.write('tr000000008', peopleFile(8, person(1), person(2, { place: 'first' })));
    await using reading = await new Reading(folder.path('tr')).idle();
    const { position } = reading;
    appendFileSync(first, person(3, { place: 'middle' }));
    folder.write('tr000000009', peopleFile(9, person(4, { place: 'last' })));
    expect((await reading.idle()).ids).toEqual([[1], [2, 3, 4]]);
    expect(new Set(reading.transactions.flat().map(({ table }) => table)).size).toBe(1);
    expect((await readOnce(folder.root, { position })).ids).toEqual([[2, 3, 4]]);
  });

  test('has the position stored at once only if no change takes it out of an old file', async () => {
    using folder = new Folder();
    folder.write('tr000000000', peopleFile(0, person(1)));
    await using reading = await new Reading(folder.root).idle();
    folder.write('tr000000001', peopleFile(1, person(2)));
    expect((await reading.idle()).commits.filter(({ urgent }) => urgent)).toEqual([]);
    folder.write('tr000000002', peopleFile(2));
    const urgent = (await reading.idle()).commits.filter((commit) => commit.urgent);
    expect(urgent).toHaveLength(1);

    const position = urgent[0]?.position ?? '';
    expect(reading.source.status().oldestFileNeeded).toBe('tr000000000');
    await reading.source.acknowledge(position);
    expect(reading.source.status()).toMatchObject({ oldestFileNeeded: 'tr000000002', backlogBytes: 0 });
    for (const name of ['tr000000000', 'tr000000001']) rmSync(folder.path(name));
    appendFileSync(folder.path('tr000000002'), person(3));
    expect((await readOnce(folder.root, { position })).ids).toEqual([[3]]);
  });

  test('reports the bytes that it has not read yet', async () => {
    using folder = new Folder();
    folder.write('1.json', rows(1));
    folder.write('2.json', rows(2, 3));
    const { source } = await readOnce(folder.root);
    const signal = new AbortController().signal;
    const request = { position: null, state: new Map(), once: true, dryRun: false, signal };
    const backlogs = [];
    for await (const _ of source.read({ ...request, start: { kind: 'earliest' } })) {
      backlogs.push(source.status().backlogBytes);
    }
    expect(backlogs).toEqual([rows(2, 3).length, 0]);
  });

  test('orders files by number, and passes over what is not a trail', async () => {
    using folder = new Folder();
    for (const id of [9, 10]) folder.write(`part-${id}.json`, rows(id));
    for (const name of ['.hidden', 'part-11.json.tmp', 'README.md', 'old/part-1.json']) folder.write(name, 'junk');
    expect((await readOnce(folder.root)).ids).toEqual([[9], [10]]);
    folder.write('other.json', 'junk');
    expect((await readOnce(folder.path('part'))).ids).toEqual([[9], [10]]);
  });

  test('goes on where an editor has saved the file anew with more records', async () => {
    using folder = new Folder();
    const path = folder.write('a.json', `[${JSON.stringify(insert(1))}]`);
    await using reading = await new Reading(path).idle();
    renameSync(folder.write('new.tmp', JSON.stringify([insert(1), insert(2)])), path);
    expect([(await reading.idle()).ids, reading.error]).toEqual([[[1], [2]], undefined]);
  });

  test('reads the rest of a file that is copied anew just before the next one comes, as by rsync', async () => {
    using folder = new Folder();
    const path = folder.write('tr000000000', peopleFile(0, person(1)));
    await using reading = await new Reading(folder.root).idle();
    await reading.betweenPolls(() => {
      renameSync(folder.write('.copy', peopleFile(0, person(1), person(2))), path);
      folder.write('tr000000001', peopleFile(1, person(3)));
    });
    expect([reading.ids, reading.error]).toEqual([[[1], [2], [3]], undefined]);
  });

  test('goes on if a file is purged while it is open', async () => {
    using folder = new Folder();
    const path = folder.write('a.json', rows(1));
    folder.write('b.json', rows(2));
    expect(await readWhile(folder.root, () => rmSync(path))).toHaveLength(2);
  });

  test('finds the files that are gzipped during a single run, behind it and ahead of it', async () => {
    using folder = new Folder();
    const text = (id: number) => lines(insert(id, { padding: ' '.repeat(200) }));
    const paths = [1, 2, 3].map((id) => folder.write(`${id}.json`, text(id)));
    const positions = await readWhile(folder.root, () => {
      for (const path of paths) {
        writeFileSync(`${path}.gz`, gzipSync(readFileSync(path)));
        rmSync(path);
      }
    });
    expect(positions).toHaveLength(3);
    folder.write('4.json', text(4));
    expect(await readOnce(folder.root, { position: positions.at(-1) })).toMatchObject({ error: undefined, ids: [[4]] });
  });

  test('gives the state entry that a table has no key again when it reads its transaction again', async () => {
    using folder = new Folder();
    const keyless = (id: number, txind: string) => insert(id, { txind, primary_keys: ['ID', 'NAME'] });
    const path = folder.write('a.json', lines(keyless(1, 'BEGIN')));
    await using reading = await new Reading(path).idle();
    const whole = lines(keyless(1, 'BEGIN'), keyless(2, 'END'));
    const { events } = await reading.betweenPolls(() => renameSync(folder.write('.copy', whole), path));
    expect(events.map(({ kind }) => kind).join(' ')).toBe('state insert abort state insert insert commit');
  });

  test('does not read a file again once it has been gzipped', async () => {
    using folder = new Folder();
    folder.write('a.json', rows(1));
    const { position } = await readOnce(folder.root);
    rmSync(folder.path('a.json'));
    folder.write('a.json.gz', gzipSync(rows(1, 2)));
    expect((await readOnce(folder.root, { position })).ids).toEqual([[2]]);
  });

  test('resumes far into a large file', async () => {
    using folder = new Folder();
    const text = rows(...Array.from({ length: 20_000 }, (_, id) => id));
    for (const path of [folder.write('a.json', text), folder.write('b.json.gz', gzipSync(text))]) {
      const { commits } = await readOnce(path);
      expect((await readOnce(path, { position: commits.at(-3)?.position })).ids).toEqual([[19_998], [19_999]]);
    }
  });
});

describe('a single run', () => {
  test.for([
    ['record', rows(1) + rows(2).slice(0, 50), rows(2).slice(50)],
    ['transaction', lines(insert(1), insert(2, { txind: 'BEGIN' })), lines({ id: '1', status: 'END' })],
  ] as const)('leaves an unfinished %s for later, with a warning', async ([what, start, rest]) => {
    using folder = new Folder();
    const path = folder.write('a.json', start);
    const first = await readOnce(path);
    expect([first.ids, first.warnings]).toEqual([[[1]], [expect.stringContaining(`last ${what} is unfinished`)]]);
    appendFileSync(path, rest);
    expect((await readOnce(path, { position: first.position })).ids).toEqual([[2]]);
  });

  test('refuses a path that names nothing, or several trails', async () => {
    using folder = new Folder();
    expect((await readOnce(folder.path('typo.json'))).error).toMatchObject({ code: 'TRAIL_NOT_FOUND', exit: 2 });
    for (const name of ['aa000000000', 'bb000000000']) folder.write(name, peopleFile(0));
    expect((await readOnce(folder.root)).error?.message).toContain('several trails: aa, bb');
  });

  test('warns if the path names one file of a longer trail, and a daemon stops at its end', async () => {
    using folder = new Folder();
    folder.write('tr000000001', peopleFile(1, person(2)));
    const reading = await readOnce(folder.write('tr000000000', peopleFile(0, person(1))));
    expect([reading.ids, reading.warnings]).toEqual([[[1]], [expect.stringContaining('tr000000001 will not be read')]]);
    const daemon = await new Reading(folder.path('tr000000000')).done;
    expect([daemon.ids, daemon.error?.code]).toEqual([[[1]], 'TRAIL_NOT_FOUND']);
  });
});

describe('a gap', () => {
  const writer = new BinaryWriter();
  const binary = peopleFile(0, person(1), person(2));
  const reborn = Buffer.from(binary);
  writer.fileHeader(0, { created: '2025-01-01T00:00:00Z' }).copy(reborn);
  const many = Array.from({ length: 30 }, (_, id) => id + 10);
  const overwrite = (content: string | Buffer) => (path: string) => writeFileSync(path, content, { flag: 'r+' });
  const replace = (content: string | Buffer) => (path: string) => {
    writeFileSync(`${path}.tmp`, content);
    renameSync(`${path}.tmp`, path);
  };

  test.for([
    ['missing', 'JSON', rows(1, 2), (path: string) => rmSync(path)],
    ['shortened', 'JSON', rows(1, 2), (path: string) => truncateSync(path, 50)],
    ['shortened', 'emptied JSON', rows(1, 2), (path: string) => truncateSync(path, 0)],
    ['replaced', 'JSON', rows(1, 2), overwrite(rows(3, 4, 5))],
    ['replaced', 'JSON with the same start', rows(...many, 1), replace(rows(...many, 2, 3))],
    ['shortened', 'binary', binary, (path: string) => truncateSync(path, binary.length - 5)],
    ['replaced', 'binary', binary, overwrite(peopleFile(0, person(3), person(4), person(5)))],
    ['replaced', 'binary made anew', binary, replace(reborn)],
  ] as const)('stops a running read and a later one when the file is %s: %s', async ([word, , content, harm]) => {
    using folder = new Folder();
    const path = folder.write('tr000000000', content);
    await using running = await new Reading(path).idle();
    const { ids, position } = running;
    harm(path);
    const gap = { code: 'TRAIL_GAP', exit: 3, message: expect.stringContaining(word) };
    expect(await running.idle()).toMatchObject({ error: gap, ids });
    expect(await readOnce(path, { position })).toMatchObject({ error: gap, ids: [] });
    expect(await running.source.check({ position })).toMatchObject([{ level: 'error', message: gap.message }]);
  });

  test.for([
    ['missing', []],
    ['shortened', ['a.json']],
  ] as const)('stops the read where a rotated file would be read twice: %s', async ([word, created]) => {
    using folder = new Folder();
    const path = folder.write('a.json', rows(1));
    await using running = await new Reading(folder.root).idle();
    await running.betweenPolls(() => {
      renameSync(path, `${path}.1`);
      for (const name of created) folder.write(name, '');
    });
    const error = { code: 'TRAIL_GAP', message: expect.stringContaining(word) };
    expect(running).toMatchObject({ error, ids: [[1]] });
  });

  test('is not seen where GoldenGate completes the header of a file that it closes', async () => {
    using folder = new Folder();
    const path = folder.write('tr000000000', binary);
    const { position } = await readOnce(path);
    overwrite(writer.fileHeader(0, { size: binary.length }))(path);
    folder.write('tr000000001', peopleFile(1, person(3)));
    expect(await readOnce(folder.root, { position })).toMatchObject({ error: undefined, ids: [[3]] });
    truncateSync(path, binary.length - person(2).length);
    expect((await readOnce(folder.root)).error?.message).toContain('shortened');
  });

  test.for([
    ['tr000000001 is missing', { tr000000000: peopleFile(0, person(1)), tr000000002: peopleFile(2, person(2)) }],
    ['sequence number 5', { tr000000000: peopleFile(0, person(1)), tr000000001: peopleFile(5, person(2)) }],
    ['c-002.json is missing', { 'c-001.json': rows(1), 'c-003.json': rows(2) }],
    ['middle of a record', { 'a.json': rows(1, 2).slice(0, -9), 'b.json': rows(3) }],
  ] as const)('between files stops the read: %s', async ([message, files]) => {
    using folder = new Folder();
    for (const [name, content] of Object.entries(files)) folder.write(name, content);
    const error = { exit: 3, message: expect.stringContaining(message) };
    expect(await readOnce(folder.root)).toMatchObject({ error, ids: [[1]] });
  });

  test('is not seen between files that are named by date', async () => {
    using folder = new Folder();
    folder.write('20240131.json', rows(1));
    folder.write('20240201.json', rows(2));
    expect((await readOnce(folder.root)).ids).toEqual([[1], [2]]);
  });

  test.for(['a.json', 'b.json'])('includes records that turn up in %s, behind the read', async (name) => {
    using folder = new Folder();
    folder.write('b.json', rows(1));
    folder.write('c.json', rows(2));
    await using running = await new Reading(folder.root).idle();
    appendFileSync(folder.path(name), rows(3));
    expect((await running.idle(3000)).error?.code).toBe('TRAIL_ORDER');
    expect((await readOnce(folder.root, { position: running.position })).error?.code).toBe('TRAIL_ORDER');
  });
});

test("another source's checkpoint is refused", async () => {
  using folder = new Folder();
  const { error } = await readOnce(folder.write('a.json', rows(1)), { position: '0/16B3748' });
  expect(error?.code).toBe('TRAIL_CHECKPOINT');
});

test('a checkpoint of this release resumes', async () => {
  using folder = new Folder();
  const position = '{"trail":1,"file":"a.json","head":882698259,"earlier":[0,0],"at":[115,882698259,1,0]}';
  expect((await readOnce(folder.write('a.json', rows(1, 2)), { position })).ids).toEqual([[2]]);
});

test('check names the format, and every missing file', async () => {
  using folder = new Folder();
  for (const sequence of [0, 2, 4]) folder.write(`tr00000000${sequence}`, peopleFile(sequence, person(1)));
  const findings = await (await readOnce(folder.root)).source.check({ position: null });
  expect(findings.map(({ level, message }) => `${level} ${message}`)).toEqual([
    expect.stringMatching(/^error tr000000001 is missing/),
    expect.stringMatching(/^error tr000000003 is missing/),
    expect.stringMatching(/^ok .*GoldenGate binary/),
  ]);
});
