import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { typeOf, valueTypeOf } from '../../../../src/sources/mysql/binlog/columns.ts';
import { Connection } from '../../../../src/sources/mysql/binlog/connection.ts';
import { literalOf } from '../../../../src/sources/mysql/binlog/literals.ts';
import { IS_LONG_RUN, inLongRun } from '../../../support/long.ts';
import { sample } from '../../../support/samples.ts';
import { fuzz } from './damage.ts';
import { definitionsOf } from './metadata.ts';
import { specimenTable } from './specimens.ts';
import { changesOf, decodeAll, KINDS, type Logged, rowsOf, serverAt, split, Tap } from './tap.ts';

const afters = (changes: Logged[]) => changes.map(({ after }) => after);

describe.each(KINDS)('values in %s', (kind) => {
  const isMaria = kind === 'mariadb';
  let tap: Tap;
  const metadata = (level: string) => tap.sql.run(`SET GLOBAL binlog_row_metadata = '${level}'`);
  beforeAll(async () => {
    // Neither may show in a value.
    tap = await Tap.start(kind, { default_time_zone: '+05:30', sql_mode: 'PAD_CHAR_TO_FULL_LENGTH' });
  });
  afterAll(() => tap?.close());

  test.each([isMaria ? 'NO_LOG' : 'MINIMAL', 'FULL'])(
    'every type is exact by both paths, with %s metadata',
    async (level) => {
      await metadata(level);
      const name = `types_${level.toLowerCase()}`;
      const { types, rows, create, insert } = specimenTable(kind, name, IS_LONG_RUN ? 500 : 100, level.length);
      const events = await tap.events(create, insert);
      const [streamed, copied] = [afters(await tap.streamed(events, name)), afters(await tap.copied(name))];
      const wrong = new Map<string, unknown>();
      for (const [index, row] of rows.entries()) {
        for (const [column, [sql, text]] of row.entries()) {
          const [stream, copy] = [streamed[index]?.[column], copied[index]?.[column]];
          const isRight = stream === copy && (text === undefined ? typeof copy === 'string' : copy === text);
          if (!isRight) wrong.set(`${column} ${types[column]}`, { sql, text, stream, copy });
          else if (types[column] === 'float' && copy && !text)
            expect(Math.fround(Number(copy)) + 0).toBe(Number(sql) + 0);
        }
      }
      expect(Object.fromEntries(wrong)).toEqual({});

      const definitions = await tap.definitions(name);
      for (const [column, definition] of definitions.entries()) {
        const row = copied.find((cells) => typeof cells?.[column] === 'string');
        const literal = literalOf(definition, String(row?.[column]));
        if (!literal) expect(typeOf(definition).family).toMatch(/json|geometry|vector/);
        else if (!/^0000|-00|^\d{4}-(0[2469]|11)-(29|3)/.test(String(row?.[column]))) {
          const found = await tap.connection.query(`SELECT id FROM shop.${name} WHERE ${definition.name} = ${literal}`);
          expect.soft(found, `${definition.type} = ${literal}`).toContainEqual({ id: row?.[0] });
        }
      }

      const logged = await definitionsOf(rowsOf(events)[0]?.map ?? expect.fail(), tap.charsets);
      if (level !== 'FULL') return expect(logged).toBeUndefined();
      const essence = (columns: typeof definitions = []) =>
        columns
          .filter((_, column) => !/uuid|inet/.test(types[column] ?? ''))
          .map((column) => [column.name, column.charset, valueTypeOf(column), typeOf(column).labels]);
      expect(essence(logged)).toEqual(essence(definitions));
    },
  );

  test('Chinook is equal by both paths', async () => {
    const events = await tap.events(readFileSync(sample('chinook/Chinook_MySql.sql'), 'utf8').replace(/^\uFEFF/, ''));
    let total = 0;
    for (const table of new Set(rowsOf(events).map(({ map }) => map.name))) {
      const streamed = afters(await tap.streamed(events, table, 'Chinook')).map((row) => JSON.stringify(row));
      const copied = afters(await tap.copied(table, '', 'Chinook')).map((row) => JSON.stringify(row));
      expect(streamed.sort()).toEqual(copied.sort());
      total += copied.length;
    }
    expect(total).toBe(15_607);
  });

  test("every character of a character set arrives as the server's own conversion gives it", async () => {
    const sets = await tap.sql.run(
      'SELECT CHARACTER_SET_NAME name, MAXLEN size FROM information_schema.CHARACTER_SETS',
    );
    const names = sets.filter(
      ({ name, size }) => name !== 'binary' && (IS_LONG_RUN || size === '1' || name === 'ujis'),
    );
    const isCharacter = (point: number) => point < 0xd800 || (point > 0xdfff && point !== 0xfffd);
    const points = Array.from({ length: 0x11000 }, (_, point) => point).filter(isCharacter);
    const all = Buffer.from([...points, 0x10ffff].map((point) => String.fromCodePoint(point)).join(''));
    const events = await tap.events(
      `CREATE TABLE alphabets (${names.map(({ name }) => `\`${name}\` mediumtext charset ${name}`)})`,
      `SET @all = CONVERT(X'${all.toString('hex')}' USING utf8mb4)`,
      `INSERT INTO alphabets VALUES (${names.map(({ name }) => `REPLACE(CONVERT(@all USING ${name}), '?', '')`)})`,
    );
    const [converted = {}] = await tap.connection.query('SELECT * FROM shop.alphabets');
    const [[streamed], [copied]] = [await tap.streamed(events, 'alphabets'), await tap.copied('alphabets', '')];
    const differs = (row: Logged | undefined) =>
      names.filter(({ name }, column) => row?.after?.[column] !== converted[String(name)]);
    expect(names.length).toBeGreaterThan(20);
    expect([differs(streamed), differs(copied)]).toEqual([[], []]);
  });

  test('bytes that are no character are an invalid value on both paths, never a question mark', async () => {
    const events = await tap.events(
      'CREATE TABLE holes (id int, a varchar(5) charset cp1250, b varchar(5) charset ucs2)',
      "INSERT INTO holes VALUES (1, X'4181', X'd800'), (2, '?', '?')",
    );
    const rows = [{ after: ['1', null, null], invalidValues: [1, 2] }, { after: ['2', '?', '?'] }];
    expect([await tap.streamed(events, 'holes'), await tap.copied('holes')]).toEqual([rows, rows]);
  });

  test('a label that the catalog cannot spell comes from full metadata, and is an invalid value without it', async () => {
    await tap.events("CREATE TABLE moods (mood enum('ok', '😀'))");
    const read = async (level: string) => {
      await metadata(level);
      return tap.streamed(await tap.events("INSERT INTO moods VALUES ('ok'), ('😀')"), 'moods');
    };
    expect(await read('MINIMAL')).toEqual([{ after: ['ok'] }, { after: [null], invalidValues: [0] }]);
    expect(await read('FULL')).toEqual([{ after: ['ok'] }, { after: ['😀'] }]);
  });

  test('minimal and noblob images have missing cells, and columns can be left out', async () => {
    await tap.events(
      'CREATE TABLE parts (id int PRIMARY KEY, a int, b text, c int)',
      "INSERT INTO parts VALUES (1, 2, 'x', 3)",
    );
    const events = await tap.events(
      "SET binlog_row_image = 'MINIMAL'",
      'UPDATE parts SET c = NULL',
      "SET binlog_row_image = 'NOBLOB'",
      'UPDATE parts SET a = 5',
      "SET binlog_row_image = 'FULL'",
      'DELETE FROM parts',
    );
    const _ = undefined;
    expect(rowsOf(events).map(({ whole }) => whole)).toEqual([false, false, true]);
    expect(await tap.streamed(events, 'parts')).toEqual([
      { before: ['1', _, _, _], after: [_, _, _, null] },
      { before: ['1', '2', _, null], after: ['1', '5', _, null] },
      { before: ['1', '5', 'x', null] },
    ]);
    const [id = null, , b = null] = await tap.definitions('parts');
    expect((await changesOf(rowsOf(events), [id, null, b, null], tap.charsets)).at(-1)).toEqual({ before: ['1', 'x'] });
  });

  test('rows are refused under a definition that is not theirs', async () => {
    await metadata('FULL');
    const rows = rowsOf(
      await tap.events('CREATE TABLE fixed (a int, b varchar(8) charset latin1)', "INSERT INTO fixed VALUES (-1, 'é')"),
    );
    const [a, b] = [
      { name: 'a', type: 'int', charset: null },
      { name: 'b', type: 'varchar(8)', charset: 'latin1' },
    ];
    expect(afters(await changesOf(rows, [a, b], tap.charsets))).toEqual([['-1', 'é']]);
    const changes = [{ type: 'int unsigned' }, { type: 'float' }, { name: 'z' }];
    for (const columns of [
      [a],
      [a, { ...b, charset: 'koi8r' }],
      ...changes.map((change) => [{ ...a, ...change }, b]),
    ]) {
      await expect(changesOf(rows, columns, tap.charsets)).rejects.toMatchObject({ code: 'BINLOG_MISMATCH' });
    }
  });

  test.runIf(isMaria || IS_LONG_RUN)('a value longer than a packet arrives whole', async () => {
    // The second makes the copied row exactly as long as a packet, which an empty one must follow.
    const lengths = [17_000_000, ...inLongRun(0xffffff - 4)];
    const events = await tap.events(
      'CREATE TABLE wide (a longtext)',
      ...lengths.map((n) => `INSERT INTO wide VALUES (REPEAT('x', ${n}))`),
    );
    for (const rows of [await tap.streamed(events, 'wide'), await tap.copied('wide', '')]) {
      expect(rows.map(({ after }) => (/[^x]/.test(String(after?.[0])) ? -1 : after?.[0]?.length))).toEqual(lengths);
    }
  });

  test('compressed statements and rows are expanded, and damage to them or to any other gives a coded error', async () => {
    await tap.sql.run('FLUSH BINARY LOGS');
    const { file } = await tap.place();
    const { create, insert } = specimenTable(kind, 'packed', 2, 1);
    const compress = isMaria ? 'SET GLOBAL log_bin_compress = ON' : 'SET binlog_transaction_compression = ON';
    const events = await tap.events(compress, create, insert);
    if (isMaria) await tap.sql.run('SET GLOBAL log_bin_compress = OFF');
    expect(await tap.streamed(events, 'packed')).toEqual(await tap.copied('packed'));
    expect(events).toContainEqual(expect.objectContaining({ sql: create }));
    await tap.events('UPDATE packed SET id = id + 10', 'FLUSH BINARY LOGS');

    const log = split(readFileSync(join(tap.server.data, file)));
    expect(log.map((event) => event[4])).toEqual(expect.arrayContaining(isMaria ? [165, 166] : [40]));
    const columns = await tap.definitions('packed');
    const read = async (damaged: Buffer[]) => changesOf(rowsOf(await decodeAll(damaged)), columns, tap.charsets);
    expect(await read(log)).toHaveLength(4);
    expect((await fuzz(log, IS_LONG_RUN ? 500 : 100, read)).BINLOG_CORRUPT).toBeGreaterThan(10);
  });

  test.runIf(isMaria)('a server with no TLS is refused where the URL requires it', async () => {
    const required = serverAt(`${tap.server.url()}?ssl-mode=REQUIRED`);
    await expect(Connection.open(required)).rejects.toMatchObject({ code: 'MYSQL_TLS' });
  });

  test.runIf(isMaria)('times in the format of MariaDB 5.3 are read, unless they have a fraction', async () => {
    const events = await tap.events(
      'SET GLOBAL mysql56_temporal_format = OFF',
      'CREATE TABLE aged (a time, b datetime, c timestamp NULL); CREATE TABLE finer (a time(3))',
      'SET GLOBAL mysql56_temporal_format = ON',
      "INSERT INTO aged VALUES ('-838:00:01', '0001-00-03 04:05:06', '2020-01-02 03:04:05'); INSERT INTO finer VALUES (1)",
    );
    const rows = [{ after: ['-838:00:01', '0001-00-03 04:05:06', '2020-01-02 03:04:05+00:00'] }];
    expect([await tap.streamed(events, 'aged'), await tap.copied('aged')]).toEqual([rows, rows]);
    await expect(tap.streamed(events, 'finer')).rejects.toMatchObject({ code: 'BINLOG_TYPE' });
  });

  test.skipIf(isMaria)('a compressed transaction of many blocks is read to its last row', async () => {
    const events = await tap.events(
      'CREATE TABLE bulk (id int PRIMARY KEY, a text)',
      'SET binlog_transaction_compression = ON, cte_max_recursion_depth = 5000',
      ...inLongRun('SET binlog_transaction_compression_level_zstd = 22'),
      `INSERT INTO bulk WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        SELECT i, REPEAT(SHA2(i, 256), IF(i = 7, 1000, 8)) FROM n`,
    );
    expect(new Set(rowsOf(events).map(({ offset }) => offset)).size).toBe(1);
    expect(await tap.streamed(events, 'bulk')).toEqual(await tap.copied('bulk'));
  });

  describe.skipIf(isMaria)('partial JSON updates', () => {
    const PARTIAL = "SET binlog_row_value_options = 'PARTIAL_JSON'";
    const document = JSON.stringify({
      a: [1, [2, 3], { x: 'y' }],
      'b "c': { é: 1.5 },
      zz: 'text',
      pad: 'p'.repeat(500),
    });

    test('give the value that the server holds after each', async () => {
      const paths = [
        'a',
        'a[0]',
        'a[1][1]',
        'a[9]',
        'a[last]',
        'a[last-1]',
        'a[last-7]',
        'a[2].x',
        'a[2].k',
        'zz',
        'zz[0]',
        'zz[1]',
      ];
      const path = fc
        .constantFrom(...paths, 'm', 'é', '"b \\\\"c".é', '"b \\\\"c"."n.[1]"', '""')
        .map((each) => `'$.${each}'`);
      const value = fc.constantFrom(
        '1',
        "'é'",
        'NULL',
        '2.50',
        '1e20',
        'JSON_ARRAY(1, 2)',
        "JSON_OBJECT('x', 1)",
        "REPEAT('l', 40)",
      );
      const step = fc.tuple(fc.constantFrom('SET', 'SET', 'REPLACE', 'REMOVE'), path, value);
      const updates = fc.sample(fc.array(step, { minLength: 1, maxLength: 3 }), {
        seed: 3,
        numRuns: IS_LONG_RUN ? 3000 : 200,
      });
      const statements = updates.flatMap((steps, id) => {
        const edit = steps.reduce(
          (inner, [verb, at, to]) => `JSON_${verb}(${inner}, ${at}${verb === 'REMOVE' ? '' : `, ${to}`})`,
          'b',
        );
        const other = id % 3 ? '' : `, a = JSON_SET(a, '$.zz', ${id}), c = '[${id}]'`;
        return `UPDATE docs SET b = ${edit}${other} WHERE id = ${id}`;
      });
      await tap.events('CREATE TABLE docs (id int PRIMARY KEY, a json, n int, b json, c json)');
      const rows = updates.map((_, id) => [id, document, null, document, null]);
      await tap.sql.client.query('INSERT INTO docs VALUES ?', [rows]);
      const stored = afters(await tap.copied('docs'));
      const events = await tap.events(
        PARTIAL,
        'BEGIN',
        statements.join(';'),
        "UPDATE docs SET a = JSON_REMOVE(a, '$.nothing'), n = 1 WHERE id < 3",
        'COMMIT',
      );
      expect(rowsOf(events).filter(({ partial }) => partial).length).toBeGreaterThan(updates.length / 2);
      for (const { after } of await tap.streamed(events, 'docs')) stored[Number(after?.[0])] = after;
      expect(stored).toEqual(afters(await tap.copied('docs')));
    });

    test('stop firn when the log lacks the value before them', async () => {
      await tap.events(
        'CREATE TABLE terse (id int PRIMARY KEY, a json)',
        `INSERT INTO terse VALUES (1, '["${'x'.repeat(99)}", 1]')`,
      );
      const events = await tap.events(
        PARTIAL,
        "SET binlog_row_image = 'MINIMAL'",
        "UPDATE terse SET a = JSON_SET(a, '$[1]', 2)",
      );
      await expect(tap.streamed(events, 'terse')).rejects.toMatchObject({ code: 'BINLOG_PARTIAL_JSON' });
    });
  });
});
