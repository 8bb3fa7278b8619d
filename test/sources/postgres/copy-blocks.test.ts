import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { CODECS } from '../../../src/batch/avro/codec.ts';
import { cellsOf } from '../../../src/core/image.ts';
import { asBuffer } from '../../../src/core/workers.ts';
import { workerPool } from '../../../src/pipeline/worker-pool.ts';
import { encodeCopyJob } from '../../../src/sources/postgres/copy-job.ts';
import { imageOfLine } from '../../../src/sources/postgres/copy-text.ts';
import { frameOf } from '../../../src/sources/postgres/frames.ts';
import { OID } from '../../../src/sources/postgres/types.ts';
import { codecOf } from '../../../src/sources/postgres/values.ts';
import { startStandin } from '../../standin/index.ts';
import { blockFormat } from '../../support/block-format.ts';
import { Pipeline, sharedServer } from './pipeline.ts';

describe('a worker thread', () => {
  const format = blockFormat('snappy', { kind: 'boolean' });
  const layout = [1700, 25, OID.bool].map((type) => ({ type, modifier: -1 }));
  const workers = workerPool(1);
  const framesOf = (lines: string[]) => Buffer.concat(lines.map((line) => frameOf('d', Buffer.from(`${line}\n`))));
  const encode = (...lines: string[]) => workers.run(encodeCopyJob, { bytes: framesOf(lines), layout, format });

  test('decodes, respells and compresses rows as one block', async () => {
    const block = await encode('1.50\ta\\tb\tt', '\\N\té\tf');
    const cells = await CODECS.snappy.expand(asBuffer(block?.data as Uint8Array));
    expect(block).toMatchObject({ records: 2, rawBytes: cells.length });
    expect(cellsOf(cells)).toEqual(['7', null, '1.5', 'a\tb', 'true', 'false', '7', null, null, 'é', 'false', 'false']);
  });

  test('gives the cells that the main thread would, whatever their length and their bytes', async () => {
    const wide = { ...blockFormat('null', { kind: 'boolean' }), maxRowBytes: 10_000 };
    const pieces = fc.constantFrom('a', ' ', '~', 'x'.repeat(31), 'é', '\x7f', '\x01', '\\t', '\\\\', ']', '[');
    const text = fc.oneof(
      fc.constant('\\N'),
      fc.array(pieces, { maxLength: 30, size: 'max' }).map((all) => all.join('')),
    );
    const property = fc.asyncProperty(fc.array(text, { minLength: 1 }), async (texts) => {
      const lines = texts.map((each, index) => `${index}\t${each}\tt`);
      const block = await encodeCopyJob.run({ bytes: framesOf(lines), layout, format: wide });
      const expected = lines.flatMap((line) => {
        const bytes = Buffer.from(line);
        return ['7', null, ...cellsOf(imageOfLine(layout.map(codecOf), bytes, 0, bytes.length)), 'false'];
      });
      expect(cellsOf(asBuffer(block?.data as Uint8Array))).toEqual(expected);
    });
    await fc.assert(property);
  });

  test.for([
    ['a value that its column cannot hold', 'NaN\ta\tt'],
    ['a row that is too long', `1\t${'a'.repeat(100)}\tt`],
    ['too few cells', '1\ta'],
    ['too many cells', '1\ta\tt\tt'],
  ])('leaves a block with %s to the main thread', async ([, line]) => {
    expect(await encode('1\ta\tt', line as string, '2\ta\tt')).toBeUndefined();
  });
});

describe('a copy that is large enough to go in blocks', () => {
  const server = sharedServer(18);
  const ROWS = 10_000;
  /** About a kilobyte to a row, so that a table has several blocks. */
  const create = (table: string, key = 'PRIMARY KEY') => `
    CREATE TABLE ${table} (id int ${key}, amount numeric(9,2), gift boolean, note text, tags int[], secret text);
    INSERT INTO ${table} SELECT n, n / 4.0, CASE WHEN n % 7 > 0 THEN n % 2 = 0 END,
      n || E'\\t\\\\é\\n' || repeat(md5(n::text), 30), ARRAY[n, 1], 'secret ' || n FROM generate_series(1, ${ROWS}) n`;
  /** Each new batch has a new encoder, which the blocks that are under way then miss. */
  const ONE_BATCH = { 'gg.handler.snowflake.fileRollInterval': '1h', 'firn.postgres.copyConnections': 1 };
  const SAME = 'id, amount, md5(note) AS note, CASE WHEN gift THEN 1 WHEN NOT gift THEN 0 END AS gift';

  test('has the same rows as one made row by row, whatever its mapping and its values', async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({
      ...ONE_BATCH,
      'firn.hash.columns': 'public.hashed.secret',
      'firn.hash.key': 'a key that is long enough',
      'firn.table.public.soft.mode': 'softDelete',
      'firn.table.public.logged.mode': 'append',
    });
    const tables = ['plain', 'odd', 'hashed', 'soft', 'logged'];
    await pipeline.sync(
      ...tables.map((table) => create(table)),
      `${create('keyless', '')}; ALTER TABLE keyless REPLICA IDENTITY FULL`,
      // The update moves these rows to the end of the table, where workers are well under way.
      "UPDATE odd SET amount = 'NaN' WHERE id = 1",
      "UPDATE odd SET tags = '[0:1]={7,8}' WHERE id = 2",
    );

    for (const table of ['plain', 'hashed', 'soft', 'logged', 'keyless']) await pipeline.expectEqual(table, SAME);
    await pipeline.expectEqual('odd', 'id, md5(note) AS note');
    const count = async (from: string) => Number((await pipeline.target(`SELECT COUNT(*) AS n FROM ${from}`))[0]?.n);
    expect(await count("public.hashed WHERE secret LIKE 'secret%'")).toBe(0);
    expect(await count('public.soft WHERE NOT _FIRN_DELETED')).toBe(ROWS);
    expect(await count("public.plain WHERE tags::VARCHAR = '[' || id || ',1]'")).toBe(ROWS);
    const raw = 'SELECT id, amount_FIRN_RAW AS amount, tags_FIRN_RAW AS tags FROM public.odd';
    expect(await pipeline.target(`${raw} WHERE COALESCE(amount_FIRN_RAW, tags_FIRN_RAW) NOTNULL ORDER BY id`)).toEqual([
      { id: '1', amount: 'NaN', tags: null },
      { id: '2', amount: null, tags: '[0:1]={7,8}' },
    ]);
  });

  test('reaches Snowflake as compressed Avro', async () => {
    await using standin = await startStandin();
    await using pipeline = await Pipeline.on(server());
    pipeline.writeTo(standin);
    pipeline.set(ONE_BATCH);
    await pipeline.sync(create('plain'));
    const sums = 'SUM(id * amount) AS "total", COUNT(gift) AS "gifts", SUM(id * LENGTH(note)) AS "notes"';
    const query = `SELECT COUNT(*) AS "n", ${sums}, MAX(note) AS "last" FROM public.plain`;
    const [{ total, ...rest } = {}] = await pipeline.sql.run(query.replace('MAX(note)', 'MAX(note COLLATE "C")'));
    const [{ total: copiedTotal, ...copied } = {}] = await pipeline.target(query);
    expect([Number(copiedTotal), copied]).toEqual([Number(total), rest]);
  });

  test('goes slice by slice, and a shard takes only its own rows', async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({ ...ONE_BATCH, 'firn.postgres.sliceRows': 9000 });
    await pipeline.sync(create('sliced'), 'ANALYZE');
    await pipeline.expectEqual('sliced', SAME);

    await using shard = await Pipeline.on(server());
    shard.set({
      'firn.shard': '2/2',
      'firn.table.public.split.splitAt': 9001,
      'firn.duckdb.path': `${shard.database}.duckdb`,
    });
    await shard.sync(create('split'));
    expect(await shard.target('SELECT COUNT(*) AS n, MIN(id) AS least FROM public.split')).toEqual([
      { n: '1000', least: '9001' },
    ]);
  });
});
