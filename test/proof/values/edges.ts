import fc from 'fast-check';

/** How a stored value is read from the target, and turned into a literal of the source. */
export type Reading = 'plain' | 'time' | 'timestamp' | 'timestamptz' | 'bytes' | 'text' | 'json' | 'array';

/** A column type of the source, with SQL literals from its edges. */
export interface Edges {
  readonly type: string;
  readonly literals: fc.Arbitrary<string>;
  readonly reading: Reading;
  /** It also gets a table in which it is the key. */
  readonly isKey?: true;
}

const pad = (value: number, width = 2) => String(value).padStart(width, '0');
const between = (min: number, max: number) => fc.integer({ min, max });
const quoted = (texts: fc.Arbitrary<string>) => texts.map((text) => `'${text.replaceAll("'", "''")}'`);
const either = (common: fc.Arbitrary<string>, ...edges: string[]) => fc.oneof(common, fc.constantFrom(...edges));
const digits = (maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...'01599'), minLength: 1, maxLength, size: 'max' });
const number = (whole: number, fraction: number) =>
  fc.tuple(fc.constantFrom('', '-'), digits(whole), digits(fraction)).map(([sign, a, b]) => `${sign}${a}.${b}`);
const double = fc.double({ noNaN: true, noDefaultInfinity: true }).map(String);
const hex = fc.uint8Array({ maxLength: 4 }).map((bytes) => Buffer.from(bytes).toString('hex'));
const clock = fc
  .tuple(between(0, 23), between(0, 59), between(0, 59), digits(6))
  .map(([hour, minute, second, fraction]) => `${pad(hour)}:${pad(minute)}:${pad(second)}.${fraction}`);
const day = (years: fc.Arbitrary<number>, first: number, last: number) =>
  fc.tuple(years, between(first, 12), between(first, last)).map(([y, m, d]) => `${pad(y, 4)}-${pad(m)}-${pad(d)}`);
const joined = (...parts: fc.Arbitrary<string>[]) => fc.tuple(...parts).map((each) => each.join(''));
const space = fc.constant(' ');

const pastDay = day(fc.oneof(between(1, 3), between(1, 4700)), 1, 28);
const anyDay = (lastYear: number) =>
  day(fc.oneof(between(1, 9999), between(9998, 10_001), between(1, lastYear)), 1, 28);
const ENDS = ['infinity', '-infinity'];
const instant = either(
  fc.oneof(joined(anyDay(294_275), space, clock), joined(pastDay, space, clock, fc.constant(' BC'))),
  ...ENDS,
  '0001-01-01 00:00:00',
  '9999-12-31 23:59:59.999999',
  '294246-12-31 23:59:59.999999',
  '294276-12-31 23:59:59.999999',
);
const SPECIAL = ['NaN', 'Infinity', '-Infinity'];

export const POSTGRES: readonly Edges[] = [
  {
    type: 'numeric',
    literals: quoted(either(number(20, 24), ...SPECIAL, '1e-20', '0')),
    reading: 'plain',
    isKey: true,
  },
  { type: 'numeric', literals: quoted(either(number(33, 20), '250e18', '1e-20')), reading: 'plain' },
  {
    type: 'numeric',
    literals: quoted(either(number(45, 45), 'NaN', '1e400', '1e-400')),
    reading: 'plain',
    isKey: true,
  },
  { type: 'numeric(9, 2)', literals: quoted(either(number(7, 2), 'NaN', '9999999.99')), reading: 'plain', isKey: true },
  { type: 'numeric(60, 20)', literals: quoted(either(number(40, 20), 'NaN')), reading: 'plain' },
  {
    type: 'int8',
    literals: quoted(either(digits(18), '9223372036854775807', '-9223372036854775808')),
    reading: 'plain',
  },
  { type: 'float8', literals: quoted(either(double, ...SPECIAL, '5e-324')), reading: 'plain' },
  {
    type: 'date',
    literals: quoted(
      either(fc.oneof(anyDay(5_874_897), joined(pastDay, fc.constant(' BC'))), ...ENDS, '9999-12-31', '0001-01-01'),
    ),
    reading: 'plain',
    isKey: true,
  },
  { type: 'time', literals: quoted(either(clock, '24:00:00', '23:59:59.999999')), reading: 'time', isKey: true },
  { type: 'timestamp', literals: quoted(instant), reading: 'timestamp' },
  { type: 'timestamptz', literals: quoted(instant), reading: 'timestamptz', isKey: true },
  { type: 'bytea', literals: quoted(hex.map((bytes) => `\\x${bytes}`)), reading: 'bytes' },
  {
    type: 'text',
    literals: fc.oneof(
      quoted(fc.constantFrom('', ' ', '\\N', 'NULL', 'é😀')),
      hex.map((bytes) => `E'\\xff${bytes}'`),
    ),
    reading: 'text',
    isKey: true,
  },
  {
    type: 'json',
    literals: quoted(
      either(
        number(30, 30).map((n) => `[1${n.replace('-', '')}]`),
        '{"a":1e400}',
        '"\\u0000"',
        '"\\ud800"',
        'null',
        '{"a":1,"a":2}',
      ),
    ),
    reading: 'json',
  },
  {
    type: 'int[]',
    literals: quoted(
      either(
        between(-2, 2).map((low) => `[${low}:${low + 1}]={7,8}`),
        '{}',
        '{NULL}',
        '{{7},{8}}',
        '[0:1][1:1]={{7},{8}}',
      ),
    ),
    reading: 'array',
    isKey: true,
  },
];

const laxDay = either(
  day(fc.oneof(between(0, 1), between(1, 9999)), 0, 31),
  '0000-00-00',
  '1980-05-00',
  '2023-02-31',
  '9999-12-31',
);

export const MYSQL: readonly Edges[] = [
  { type: 'decimal(65, 30)', literals: quoted(number(35, 30)), reading: 'plain', isKey: true },
  { type: 'decimal(38, 37)', literals: quoted(number(1, 37)), reading: 'plain' },
  { type: 'bigint unsigned', literals: quoted(either(digits(19), '18446744073709551615')), reading: 'plain' },
  { type: 'double', literals: quoted(double.filter((text) => text !== '0')), reading: 'plain' },
  { type: 'date', literals: quoted(laxDay), reading: 'plain', isKey: true },
  { type: 'datetime(6)', literals: quoted(joined(laxDay, space, clock)), reading: 'timestamp', isKey: true },
  {
    type: 'timestamp(6) NULL',
    literals: quoted(either(joined(day(between(1971, 2037), 1, 28), space, clock), '0000-00-00 00:00:00')),
    reading: 'timestamptz',
  },
  { type: 'time(6)', literals: quoted(either(clock, '-838:59:59', '838:59:59', '24:00:00')), reading: 'plain' },
  { type: 'year', literals: quoted(either(between(1901, 2155).map(String), '0000')), reading: 'plain' },
  { type: 'varbinary(8)', literals: hex.map((bytes) => `X'${bytes}'`), reading: 'bytes', isKey: true },
  {
    // 0x81 and 0x83 are no characters in this code page.
    type: 'varchar(8) CHARSET cp1250 COLLATE cp1250_bin',
    literals: fc.string({ unit: fc.constantFrom('61', 'e9', '81', '83'), maxLength: 3 }).map((bytes) => `X'${bytes}'`),
    reading: 'text',
    isKey: true,
  },
];
