/** A column's type, and values of it as SQL. Neighbours in the list differ as little as the type allows. */
export type Specimen = readonly [type: string, ...values: string[]];

const quoted = (type: string, ...texts: string[]): Specimen => [type, ...texts.map((text) => `'${text}'`)];
const LONG = 'x'.repeat(1500);
const TEXTS = ['', ' ', ',', '0,', 'a', 'a ', 'A', '\ufeffa', 'é', 'e\u0301', '😀', 'NULL', `${LONG}a`, `${LONG}b`];
const DOUBLES = ['0', '5e-324', '1e-323', '0.3', '0.30000000000000004', '1', '1.0000000000000002', '8', '-8'];
const STAMPS = [
  '1999-12-31 23:59:59.999999',
  '2000-01-01 00:00:00',
  '2000-01-01 00:00:00.000001',
  '2000-01-01 00:00:10',
];

/** Both sides' SQL spells these alike, so equal tables are proved equal with no row read. */
export const POSTGRES_SUMMED: readonly Specimen[] = [
  ['smallint', '0', '1', '-1', '32767'],
  ['bigint', '9007199254740992', '9007199254740993', '-9223372036854775807'],
  ['numeric(12,4)', '0', '0.0001', '-0.0001', '10', '100', '1.5'],
  ['numeric(3,3)', '0', '0.001', '-0.5'],
  quoted('numeric', '1.50', '1.500000000000000001', '0.33333333333333333333333333333333333333333333', 'NaN'),
  quoted('money', '1.50', '-1.50', '1000'),
  quoted('float8', ...DOUBLES, '1.7976931348623157e308', 'Infinity', '-Infinity', 'NaN'),
  quoted('real', '0.1', '0.10000001', '3e38', 'NaN'),
  ['boolean', 'true', 'false'],
  quoted('text', ...TEXTS),
  quoted('char(3)', '', 'a', ' a'),
  quoted('uuid', '00000000-0000-0000-0000-00000000000a', '00000000-0000-0000-0000-00000000000b'),
  quoted('interval', '1 mon', '30 days', '00:00:00.000001'),
  quoted('bytea', '\\x', '\\x00', '\\x0000', '\\xff'),
  quoted('date', '0099-01-02', '1999-01-02', '1999-01-03', 'infinity', '-infinity'),
  quoted('time', '00:00:00', '00:00:00.000001', '00:00:10', '24:00:00'),
  quoted('timestamp', ...STAMPS, 'infinity'),
  quoted('timestamptz', ...STAMPS, '2000-01-01 00:00:00+05:30', '-infinity'),
];

/** The same, where the target keeps a document's text. */
export const POSTGRES_DOCUMENTS: readonly Specimen[] = [
  quoted('jsonb', 'null', '"null"', '{}', '[]', '{"a": 12345678901234567890}', '{"a": 12345678901234567891}'),
  quoted('json', '{"b":1,  "a":"\\u00e9"}', '{"b":1}', '1e400'),
  quoted('int[]', '{}', '{NULL}', '{7,8}', '{{7},{8}}'),
  quoted('text[]', '{""}', '{NULL}', '{"NULL"}', '{"a,b"}', '{a,b}'),
];

export const POSTGRES_OTHERS: readonly Specimen[] = [
  quoted('date', '0044-03-15 BC', '0044-03-15', '12000-01-01'),
  quoted('timestamptz', '0044-03-15 10:00:00+00 BC', '0044-03-15 10:00:00+00'),
  quoted('numeric', '250e18', '1e-20', '0', '1e60', '-Infinity'),
  quoted('timestamptz[]', '{2000-01-01}', '{2000-01-02}'),
];

export const MYSQL_SUMMED: readonly Specimen[] = [
  ['int(6) zerofill', '0', '1', '10'],
  ['bigint unsigned', '18446744073709551614', '18446744073709551615'],
  ['decimal(12,4)', '0', '0.0001', '-0.0001', '10', '100'],
  ['decimal(10,0)', '0', '10', '100'],
  ['double', ...DOUBLES, '1.7976931348623157e308'],
  ['bit(1)', '0', '1'],
  ['bit(10)', '0', '1', '1023'],
  ['year', '0', '1999'],
  quoted('text character set utf8mb4', ...TEXTS),
  quoted('varchar(5) character set latin1', 'é', 'É', '€'),
  quoted("enum('a','b')", 'a', 'b'),
  quoted("set('a','b')", '', 'a', 'a,b'),
  ['varbinary(4)', "X''", "X'00'", "X'0000'", "X'ff'"],
  quoted('date', '1999-01-02', '1999-01-03', '0000-00-00', '1980-05-00'),
  quoted('time(3)', '00:00:00', '00:00:00.001', '-838:00:00'),
  quoted('datetime(6)', ...STAMPS),
  quoted('timestamp(6) NULL', ...STAMPS),
];

export const MYSQL_DOCUMENTS: readonly Specimen[] = [quoted('json', 'null', '{}', '{"a": 1}', '{"a": "1"}')];

export const MYSQL_OTHERS: readonly Specimen[] = [
  ['float', '0.1', '0.10000001', '16777216'],
  ['decimal(50,5)', '1.5', '1.50001'],
  quoted('datetime', '0000-00-00 00:00:00', '2000-01-01 00:00:00'),
  quoted('varchar(5) character set cp1251', 'ж', 'Ж'),
];
