import { describe, expect, test } from 'vitest';
import { inLongRun } from '../../support/long.ts';
import { Pipeline, sharedServer } from './pipeline.ts';

const int = (limit: string) => `round((random() * 2 - 1) * ${limit})`;
const TEXT = `(SELECT string_agg((ARRAY[E'\\t', E'\\n', E'\\r', E'\\b', '\\', '\\N', '"', '''', ',', '{', '}', ' ', 'NULL', 'é', '雪', '🏔'])
  [1 + floor(random() * 16)], '') FROM generate_series(0, id % 7))`;
const DIGITS = `(${int('1e9')}::numeric * ${int('1e9')}::numeric)`;
const INSTANT = `(timestamp '5000-01-01' + ${int('1.8e6')} * interval '1 day' + random() * interval '1 day')`;
const POINT = `point(${int('99')}, random())`;
const RANGE = `int4range(${int('99')}::int, 100)`;
const BYTES = `substr(decode(md5(random()::text), 'hex'), 1, id % 17)`;
const JSON_VALUE = `json_build_object('a', ${DIGITS}, 'b', ${TEXT}, 'c', json_build_array(NULL, true))`;

/** The type, a random value, and where the two sides do not spell it alike, how each must be asked. */
type Case = readonly [type: string, value: string, atSource?: string, atTarget?: string];

const asText = (type: string, value: string): Case => [type, value];
const asJson = (type: string, value: string, atSource = 'to_json(@)'): Case => [type, value, `json:${atSource}`];
const MICROS = ['(extract(epoch FROM @) * 1e6)::int8', 'epoch_us(@)'] as const;

const CASES: readonly Case[] = [
  ['bool', 'random() < 0.5', '@::text'],
  ['int2', int('32767')],
  ['int4', int('2147483647')],
  ['int8', `${DIGITS} * 9`],
  ['oid', `abs(${int('4294967295')})::int8`],
  ['numeric(20, 2)', `${DIGITS} + 0.91`],
  ['numeric(38, 10)', `${DIGITS} * 1234567890.0123456789`],
  ['numeric(60, 5)', `${DIGITS} * ${DIGITS} * 1000000.12345`],
  ['numeric(3, -2)', int('9999')],
  ['numeric(2, 5)', `${int('99')} / 1e5`, '@ * 1e5::int', '(@ * 100000)::DECIMAL(10, 5)'],
  ['numeric', `${DIGITS} * 0.000123`, '@::numeric(38, 18)'],
  ['money', `${DIGITS} * 0.01`, '@::numeric'],
  ['float4', `random() * 10 ^ ${int('30')}`, 'float:@'],
  ['float8', `random() * 10 ^ ${int('300')}`, 'float:@'],
  ['bytea', BYTES, "encode(@, 'hex')", 'lower(hex(@))'],
  ['date', INSTANT],
  ['time', INSTANT, MICROS[0], "epoch_us(DATE '1970-01-01' + @)"],
  ['timestamp', INSTANT, ...MICROS],
  ['timestamptz', INSTANT, ...MICROS],
  ['positive', `abs(${int('999')})`],
  ...['text', 'varchar(40)', 'char(40)', 'name'].map((type) => asText(type, TEXT)),
  asText('"char"', 'chr(65 + id % 26)'),
  asText('timetz', `${INSTANT}::time || '+05:30'`),
  asText('interval', `${int('999')} * interval '1 month -3 days 7.000001 seconds'`),
  asText('uuid', 'md5(random()::text)'),
  ...['inet', 'cidr'].map((type) => asText(type, "'10.1.' || id % 256 || '.0/24'")),
  ...['macaddr', 'macaddr8'].map((type) => asText(type, 'left(md5(random()::text), 12)')),
  ...['bit(9)', 'varbit'].map((type) => asText(type, `${int('999')}::int::bit(9)`)),
  asText('xml', `xmlelement(name a, replace(${TEXT}, E'\\b', ''))`),
  asText('tsvector', `to_tsvector('simple', md5(random()::text) || ' snow')`),
  asText('tsquery', `'a & !b' || id`),
  asText('jsonpath', `'$.a[' || id || ']'`),
  ...['point', 'box'].map((type) => asText(type, POINT)),
  asText('line', `line(${POINT}, point(100, 100))`),
  asText('lseg', `lseg(${POINT}, ${POINT})`),
  asText('circle', `circle(${POINT}, random())`),
  asText('polygon', `box(${POINT}, ${POINT})`),
  asText('path', `box(${POINT}, ${POINT})::polygon`),
  asText('pg_lsn', `'16/' || to_hex(id)`),
  asText('pg_snapshot', `'1:' || id + 1 || ':'`),
  asText('tid', `'(' || id || ',1)'`),
  ...['xid', 'xid8', 'cid', 'int2vector', 'oidvector'].map((type) => asText(type, 'id::text')),
  asText('regtype', "'int4'"),
  asText('mood', '(enum_range(NULL::mood))[1 + id % 3]'),
  asText('pair', `ROW(${INSTANT}, ${TEXT}, ${BYTES}, random())`),
  asText('int4range', RANGE),
  asText('int4multirange', `int4multirange(${RANGE}, int4range(200, NULL))`),
  asText('numrange', `numrange(${DIGITS}, NULL)`),
  ...['tsrange', 'tstzrange'].map((type) => asText(type, `${type}(${INSTANT}, 'infinity')`)),
  asText('daterange', `daterange(${INSTANT}::date, NULL)`),
  ...['json', 'jsonb'].map((type) => asJson(type, JSON_VALUE)),
  asJson('int8[]', `ARRAY[[${DIGITS}, NULL], [1, -2]]`),
  asJson('int4[]', `'[-1:0]={' || id || ',NULL}'`),
  asJson('numeric[]', `ARRAY[${DIGITS} * 1234567890.0123456789, 'NaN']`),
  asJson('float8[]', `ARRAY[random() * 1e200, '-Infinity']`),
  asJson('text[]', `ARRAY[${TEXT}, NULL, 'NULL', '', ${TEXT}]`),
  asJson('varchar(5)[]', "'{}'"),
  asJson('bool[]', 'ARRAY[random() < 0.5, NULL]'),
  asJson('jsonb[]', `ARRAY[${JSON_VALUE}]`),
  asJson('mood[]', 'enum_range(NULL::mood)'),
  asJson('box[]', `ARRAY[box(${POINT}, ${POINT}), box(${POINT})]`),
  asJson('positives[]', `ARRAY[ARRAY[id]::positives, ARRAY[1, 2]::positives]`),
  asJson('bytea[]', `ARRAY[${BYTES}]`, "(SELECT json_agg(encode(e, 'hex')) FROM unnest(@) e)"),
  asJson('timestamptz[]', `ARRAY[${INSTANT}]`, 'to_json(@::text[])'),
  asJson('pair[]', `ARRAY[ROW(${INSTANT}, ${TEXT}, NULL, 1)::pair]`, 'to_json(@::text[])'),
];

/** Takes out the spaces between tokens, and keeps every digit. */
function compact(json: string): string {
  return json.replace(/"(?:[^"\\]|\\.)*"|\s+/g, (token) =>
    token.startsWith('"') ? JSON.stringify(JSON.parse(token)) : '',
  );
}

describe.each([15, 18] as const)('PostgreSQL %i', (version) => {
  const server = sharedServer(version);

  /** Makes `copied` and `streamed`, with the same rows. */
  async function byBothPaths(pipeline: Pipeline, columns: string, rows: string): Promise<void> {
    await pipeline.sync(
      `CREATE TABLE copied (${columns}); CREATE TABLE streamed (${columns}); INSERT INTO copied ${rows}`,
    );
    await pipeline.sync('INSERT INTO streamed SELECT * FROM copied');
  }

  test("seeded random values of every type arrive equal by both paths, whatever the database's settings", async () => {
    await using pipeline = await Pipeline.on(server());
    const settings = ["DateStyle = 'German, DMY'", "TimeZone = 'Asia/Kathmandu'", 'IntervalStyle = sql_standard'];
    settings.push(
      'extra_float_digits = -5',
      'bytea_output = escape',
      'client_encoding = LATIN1',
      'statement_timeout = 900',
    );
    await pipeline.sql.run(
      ...settings.map((setting) => `ALTER DATABASE ${pipeline.database} SET ${setting}`),
      `SET TimeZone = 'UTC'; SELECT setseed(0.${version})`,
      `CREATE TYPE mood AS ENUM ('a b', 'NULL', 'é"'); CREATE TYPE pair AS (a timestamptz, b text, c bytea, d float8)`,
      'CREATE DOMAIN positive AS numeric(5, 1) CHECK (VALUE >= 0); CREATE DOMAIN positives AS positive[]',
    );
    const values = CASES.map(([type, value]) => `CASE WHEN random() < 0.9 THEN (${value})::${type} END`);
    const columns = CASES.map(([type], index) => `c${index} ${type}`);
    await byBothPaths(
      pipeline,
      `id int PRIMARY KEY, ${columns}`,
      `SELECT id, ${values} FROM generate_series(1, 100) id`,
    );

    const query = (side: 2 | 3, table: string) => {
      const list = CASES.map(
        (each, at) => `${(each[side] ?? '@').replace(/^\w+:(?!:)/, '').replaceAll('@', `c${at}`)} AS v${at}`,
      );
      return `SELECT ${list} FROM public.${table} ORDER BY id`;
    };
    const expected = await pipeline.sql.run(query(2, 'copied'));
    for (const table of ['copied', 'streamed']) {
      const actual = await pipeline.target(query(3, table));
      for (const [index, [type, , how]] of CASES.entries()) {
        const read = how?.startsWith('json:') ? compact : how?.startsWith('float:') ? Number : String;
        const cells = (rows: typeof actual) => rows.map((row) => row[`v${index}`] && read(row[`v${index}`] as string));
        expect.soft(cells(actual), `${type}, ${table}`).toEqual(cells(expected));
      }
    }
    expect(await pipeline.rejects()).toEqual([]);
  });

  test('special values are kept, or recorded with their original, alike by both paths', async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({ 'firn.onBadValue': 'record' });
    await byBothPaths(
      pipeline,
      'id int PRIMARY KEY, f float8, n numeric(20, 2), at timestamptz, day date, t time, j jsonb',
      `VALUES (1, 'NaN', 123456789012345678.91, '-infinity', '15000-01-01', '24:00:00', 'null'),
        (2, 'Infinity', 'NaN', '0001-12-31 23:40:28+00 BC', '2024-02-29', NULL, NULL),
        (3, '-Infinity', NULL, NULL, NULL, NULL, NULL)`,
    );
    const [copied = [], streamed] = [
      await pipeline.target('SELECT * FROM public.copied ORDER BY id'),
      await pipeline.target('SELECT * FROM public.streamed ORDER BY id'),
    ];
    expect(streamed).toEqual(copied);
    expect(copied.map(({ f, n, j }) => [f, n, j])).toEqual([
      ['nan', '123456789012345678.91', 'null'],
      ['inf', null, null],
      ['-inf', null, null],
    ]);
    expect(copied[0]?.t).toMatch(/^(23:59:59\.9+|24:00:00)$/);
    const recorded = (await pipeline.rejects()).flatMap((row) => Object.values(row));
    const odd = [
      [copied[1]?.n, 'NaN', 'NaN'],
      [copied[0]?.at, '-infinity', '-infinity'],
      [copied[0]?.day, '15000-01-01', '15000-01-01'],
      [copied[1]?.at, '0001-12-31 (BC) 23:40:28+00', '0001-12-31 23:40:28+00 BC'],
    ];
    for (const [stored, kept, original] of odd) {
      if (stored === null) expect(recorded.filter((text) => text === original)).toHaveLength(2);
      else expect(stored).toBe(kept);
    }
  });

  const ENCODINGS = [
    { encoding: 'WIN1252', word: 'größe€', odd: 'e2809d' },
    ...inLongRun(
      { encoding: 'EUC_JP', word: '雪ｱ丂', odd: '61f5a1' },
      { encoding: 'EUC_TW', word: '雪乂', odd: '8ea7fefe' },
    ),
  ];
  test.each(ENCODINGS)('$encoding arrives as UTF-8, and a value that Unicode lacks is kept raw', async (each) => {
    const { encoding, word, odd } = each;
    await using pipeline = await Pipeline.on(server(), `TEMPLATE template0 ENCODING '${encoding}'`);
    await pipeline.sql.run("SET client_encoding = 'UTF8'");
    const rows = `VALUES (1, 'a\t${word}'), (2, convert_from('\\x${odd}', '${encoding}'))`;
    await byBothPaths(pipeline, `id int PRIMARY KEY, "${word}" text`, rows);
    for (const table of ['copied', 'streamed']) {
      expect((await pipeline.target(`SELECT * FROM public.${table} ORDER BY id`)).map(Object.values)).toEqual([
        ['1', `a\t${word}`, null],
        ['2', null, odd],
      ]);
    }
  });

  test('bytes in a SQL_ASCII database that are not UTF-8 are kept raw, and stop nothing', async () => {
    await using pipeline = await Pipeline.on(server(), "TEMPLATE template0 ENCODING 'SQL_ASCII'");
    await byBothPaths(pipeline, 'id int PRIMARY KEY, v text', "VALUES (1, E'caf\\xe9'), (2, E'caf\\xc3\\xa9')");
    for (const table of ['copied', 'streamed']) {
      expect(await pipeline.target(`SELECT v, v_FIRN_RAW AS raw FROM public.${table} ORDER BY id`)).toEqual([
        { v: null, raw: '636166e9' },
        { v: 'café', raw: null },
      ]);
    }
  });
});
