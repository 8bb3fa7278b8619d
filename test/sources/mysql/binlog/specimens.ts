import fc from 'fast-check';
import type { Kind } from '../../../support/mysql.ts';

/** An SQL expression, and the canonical text of what it stores where that can be told without a server. */
export type Specimen = readonly [sql: string, text?: string | null];

const same = (text: string): Specimen => [`'${text}'`, text];
const pad = (value: number, width = 2) => String(value).padStart(width, '0');
const upTo = (max: number) => fc.integer({ min: 0, max });
const hexOf = (text: string) => Buffer.from(text).toString('hex');
const utf8 = (text: string) => `CONVERT(X'${hexOf(text)}' USING utf8mb4)`;
const figures = (length: number) =>
  fc.oneof(
    ...['0123456789', '00001', '9'].map((from) =>
      fc.string({ unit: fc.constantFrom(...from), minLength: length, maxLength: length }),
    ),
  );
const words = (maxLength: number) =>
  fc.oneof(fc.string({ unit: 'binary', maxLength }), fc.string({ unit: 'binary-ascii', maxLength }));
const bytes = (maxLength: number, minLength = 0) =>
  fc
    .array(fc.oneof(fc.constantFrom(0, 0, 32, 255), upTo(255)), { minLength, maxLength })
    .map((each) => Buffer.from(each).toString('hex'));

const whole = (min: bigint, max: bigint) =>
  fc
    .oneof(
      fc.bigInt({ min, max }),
      fc.constantFrom(min, max, 0n),
      fc.bigInt({ min: 0n, max }).map((n) => n >> (n % 60n)),
    )
    .map((value): Specimen => [String(value), String(value)]);

const decimal = (precision: number, scale: number, signed = true) =>
  fc.tuple(fc.boolean(), figures(precision), upTo(precision - scale)).map(([negative, all, cut]) => {
    const number =
      (all.slice(cut, precision - scale).replace(/^0+/, '') || '0') + (scale ? `.${all.slice(-scale)}` : '');
    return same(negative && signed && /[1-9]/.test(number) ? `-${number}` : number);
  });

const fraction = (count: number) => figures(count).map((text) => text && `.${text}`);
const clock = (hours: number, count: number) =>
  fc
    .tuple(fc.oneof(upTo(hours), upTo(0)), upTo(59), upTo(59), fraction(count))
    .map(([h, m, s, f]) => `${pad(h)}:${pad(m)}:${pad(s)}${f}`);
const day = fc.oneof(
  fc
    .tuple(fc.integer({ min: 1, max: 9999 }), upTo(12), upTo(31))
    .map(([y, m, d]) => `${pad(y, 4)}-${pad(m)}-${pad(d)}`),
  fc.constantFrom('0000-00-00', '2023-00-15', '2023-05-00', '9999-12-31', '2024-02-29'),
);
const time = (count: number) =>
  fc
    .tuple(
      fc.boolean(),
      fc.oneof(
        clock(837, count),
        fraction(count).map((f) => `00:00:00${f}`),
      ),
    )
    .map(([negative, text]) => same(negative && /[1-9]/.test(text) ? `-${text}` : text));
const datetime = (count: number) => fc.tuple(day, clock(23, count)).map((parts) => same(parts.join(' ')));
const timestamp = (count: number) =>
  fc
    .oneof(
      fc
        .tuple(fc.integer({ min: 1, max: 2 ** 31 - 1 }), fraction(count))
        .map(([seconds, f]) => new Date(seconds * 1000).toISOString().slice(0, 19).replace('T', ' ') + f),
      fc.constant(`0000-00-00 00:00:00${count ? '.' : ''}${'0'.repeat(count)}`),
    )
    .map((text): Specimen => [`'${text}'`, `${text}+00:00`]);

const FINITE = { noNaN: true, noDefaultInfinity: true };
const doubles = fc.oneof(
  fc.double(FINITE),
  fc
    .tuple(fc.integer(), fc.integer({ min: -30, max: 20 }))
    .map(([digits, exponent]) => Number(`${digits}e${exponent}`)),
  fc.double({ min: 1e14, max: 1e17, noNaN: true }),
);

const scalar = fc.oneof(
  doubles.map((value) => value.toExponential()),
  whole(-(2n ** 63n), 2n ** 63n - 1n).map(([sql]) => sql),
  fc.constantFrom('NULL', 'TRUE', 'FALSE', '18446744073709551615', '-32768', '65535', '-70000', 'CAST(7 AS UNSIGNED)'),
  words(20).map(utf8),
);
/** Values that MySQL keeps inside JSON under their SQL types. */
const typed = fc.oneof(
  decimal(30, 12).map(([sql]) => `CAST(${sql} AS DECIMAL(30,12))`),
  time(6).map(([sql]) => `CAST(${sql} AS TIME(6))`),
  fc.constantFrom("DATE '2024-02-29'", "TIMESTAMP '2024-02-29 01:02:03.04'", "b'101'", '1.50'),
  bytes(10).map((hex) => `X'${hex}'`),
  fc.constantFrom(57, 58, 114, 200).map((length) => `REPEAT(X'fe', ${length})`),
);
const json = (leaf: fc.Arbitrary<string>) =>
  fc
    .letrec<{ value: string; container: string }>((tie) => ({
      value: fc.oneof({ maxDepth: 3 }, leaf, leaf, tie('container')),
      container: fc.oneof(
        fc.array(tie('value'), { maxLength: 6 }).map((values) => `JSON_ARRAY(${values})`),
        fc
          .array(fc.tuple(words(4).map(utf8), tie('value')), { maxLength: 5 })
          .map((members) => `JSON_OBJECT(${members})`),
      ),
    }))
    .container.map((sql): Specimen => [sql]);

const text = (maxLength: number, trim = false) =>
  words(maxLength).map((each): Specimen => [utf8(each), trim ? each.replace(/ +$/, '') : each]);
const spelled = (alphabet: string) =>
  fc
    .string({ unit: fc.constantFrom(...`${alphabet}a\\_ `), maxLength: 8 })
    .map((each): Specimen => [utf8(`${each}x`), `${each}x`]);
const binary = (maxLength: number, width = 0) =>
  bytes(maxLength).map((hex): Specimen => [`X'${hex}'`, hex.padEnd(2 * width, '0')]);
const labelled = (type: 'enum' | 'set', labels: string[], suffix = ''): [string, fc.Arbitrary<Specimen>] => [
  `${type}(${labels.map((label) => `'${label.replace(/['\\]/g, '$&$&')}'`)})${suffix}`,
  (type === 'set' ? fc.subarray(labels).map(String) : fc.constantFrom(...labels, '')).map((each) => [utf8(each), each]),
];
const many = (count: number) => Array.from({ length: count }, (_, index) => `v${index}`);
const oneOf = (...specimens: Specimen[]) => fc.constantFrom(...specimens);

const ONE_TWO = '000000000000f03f0000000000000040';

/** Values for a column of each type. */
function specimensFor(kind: Kind): [type: string, values: fc.Arbitrary<Specimen>][] {
  const types: [string, fc.Arbitrary<Specimen>][] = [
    ['year', oneOf(['0', '0'], same('1901'), same('2155'), same('2024'))],
    ['boolean', whole(-128n, 127n)],
    ['int(8) zerofill', whole(0n, 99999n)],
    ['decimal(9,3) zerofill', decimal(9, 3, false)],
    ['bit(1)', oneOf(['0', 'false'], ['1', 'true'])],
    ['float', fc.float(FINITE).map((value) => [value.toExponential()])],
    ['float', oneOf(same('0.1'), same('16777216'), same('1.2345678'), ['-3.4e38', '-3.4e+38'])],
    ['float(7,2)', oneOf(same('123.45'), same('-0.01'))],
    ['double', doubles.map((value) => [value.toExponential(), String(value)])],
    ['double(10,3)', oneOf(same('1234567.125'), same('0.5'))],
    ['date', day.map(same)],
    ['char(10)', text(10, true)],
    ['char(255)', text(255, true)],
    ['varchar(20)', text(20)],
    ['varchar(300)', text(300)],
    ['binary(6)', binary(6, 6)],
    ['varbinary(300)', binary(300)],
    ['varchar(9) charset latin1', spelled('é€ÿ\u0081')],
    ['char(9) charset gbk', spelled('中文')],
    ['char(9) charset sjis', spelled('表ｱソ')],
    ['char(9) charset ucs2', spelled('Ā†\u2000')],
    ['char(9) charset utf16le', spelled('😀†')],
    ['char(9) charset utf32', spelled('😀†')],
    ['text charset utf16', spelled('😀†')],
    ['varchar(9) charset utf8mb3', spelled('é中')],
    labelled('enum', ['a', "it's", 'x,y', 'back\\slash', 'é', 'line\nbreak', 'unsigned', '2', '(1)']),
    labelled('enum', ['表', 'ソ'], ' charset sjis'),
    labelled('enum', ['€', 'Why?'], ' charset latin1'),
    labelled('enum', ['a', 'é'], ' charset utf16'),
    labelled('enum', many(300)),
    labelled('set', ['é', "b'", '€'], ' charset latin1'),
    labelled('set', many(20)),
    labelled('set', many(64)),
    ["set('','a','b')", oneOf(['1'], ['3'], ['7'], ['6'])],
    ['point', oneOf(['POINT(1, 2)', `0101000000${ONE_TWO}`])],
    [
      'geometry',
      oneOf(
        ["ST_GeomFromText('POINT(1 2)', 3857)", `0101000020110f0000${ONE_TWO}`],
        ["ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))')"],
      ),
    ],
    ['geometrycollection', oneOf(["ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2),LINESTRING(0 0,1 1))', 4326)"])],
    ['json', json(scalar)],
  ];
  for (const [name, bits] of Object.entries({ tinyint: 8n, smallint: 16n, mediumint: 24n, int: 32n, bigint: 64n })) {
    types.push(
      [name, whole(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n)],
      [`${name} unsigned`, whole(0n, 2n ** bits - 1n)],
    );
  }
  for (const [p, s] of [
    [65, 30],
    [65, 0],
    [38, 9],
    [30, 30],
    [18, 9],
    [12, 2],
    [7, 4],
    [1, 0],
  ] as const) {
    types.push([`decimal(${p},${s})`, decimal(p, s)]);
  }
  for (const bits of [2n, 9n, 33n, 55n, 64n]) types.push([`bit(${bits})`, whole(0n, 2n ** bits - 1n)]);
  for (let count = 0; count <= 6; count++) {
    types.push(
      [`time(${count})`, time(count)],
      [`datetime(${count})`, datetime(count)],
      [`timestamp(${count})`, timestamp(count)],
    );
  }
  for (const size of ['tiny', '', 'medium', 'long']) types.push([`${size}text`, text(60)], [`${size}blob`, binary(60)]);
  if (kind === 'mariadb') {
    const groups = fc.array(fc.constantFrom('0000', '0000', '0000', 'ffff', '0a10', '0001'), {
      minLength: 8,
      maxLength: 8,
    });
    types.push(
      [
        'uuid',
        fc.oneof(fc.uuid({ version: [1, 4, 7] }), fc.constant('12345678-0000-0000-0000-000000000000')).map(same),
      ],
      ['inet4', fc.oneof(fc.ipV4(), fc.constantFrom('0.0.0.0', '10.0.0.0')).map(same)],
      [
        'inet6',
        fc.oneof(
          groups.map((each): Specimen => [`'${each.join(':')}'`]),
          oneOf(...['::', '::1', '::1.2.3.4', '::ffff:1.2.3.4', '1::'].map(same)),
        ),
      ],
      [
        'varchar(900) compressed',
        fc.tuple(words(3), upTo(300)).map(([each, count]) => [utf8(each.repeat(count)), each.repeat(count)]),
      ],
      ['blob compressed', oneOf(["REPEAT('a', 500)", '61'.repeat(500)], ["''", ''], ["'a'", '61'])],
    );
  } else {
    const large = `JSON_OBJECT('a', REPEAT('é', 40000), 'b', JSON_ARRAY(-70000, 70000, TRUE, -1, REPEAT('x', 70000)))`;
    const bare = ['null', '1.0', '"a"', '[]', '{}', '-0.0', '1e100'].map((each) => same(each));
    types.push(
      ['json', json(typed)],
      ['json', fc.oneof({ arbitrary: oneOf(...bare), weight: 20 }, { arbitrary: oneOf([large]), weight: 1 })],
    );
  }
  if (kind === 'mysql')
    types.push(['vector(3)', oneOf(["STRING_TO_VECTOR('[1.1, -2, 3e10]')", '[1.1,-2,30000000000]'])]);
  return types;
}

/** A table with a column of every type, and seeded rows for it. The first cell of each is its key. */
export function specimenTable(kind: Kind, name: string, count: number, seed: number) {
  const types = specimensFor(kind);
  const cells = types.map(([, values]) => fc.option(values, { nil: ['NULL', null] as Specimen, freq: 12 }));
  const rows = fc
    .sample(fc.tuple(...cells), { seed, numRuns: count })
    .map((row, id): Specimen[] => [same(String(id)), ...row]);
  const columns = types.map(([type], index) => `c${index + 1} ${type} NULL`);
  return {
    types: ['int', ...types.map(([type]) => type)],
    rows,
    create: `CREATE TABLE ${name} (id int PRIMARY KEY, ${columns.join(', ')})`,
    insert: `INSERT INTO ${name} VALUES ${rows.map((row) => `(${row.map(([sql]) => sql)})`)}`,
  };
}
