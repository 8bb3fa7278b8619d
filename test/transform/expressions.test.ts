import { expect, test } from 'vitest';
import type { Change } from '../../src/core/event.ts';
import { cellsOf } from '../../src/core/image.ts';
import { COMMITTED, failure, insert, params, remove, tableOf, update } from './harness.ts';

const table = tableOf(
  's.t',
  'id:int, price:money, big:number, name, nothing, absent, at:timestamp, zoned:timestamptz, ok:boolean',
);
const values = [
  '7',
  '0.10',
  '123456789012345678901234567890.1',
  ' Zoë 😀 x ',
  null,
  undefined,
  '2024-02-29 23:59:58.5',
  '2024-03-01 01:30:00+02',
  'true',
];
const inserted = { ...insert(table, ...values), tokens: new Map([['TKN-HOST', 'east']]) };
const mapperOf = (expression: string) =>
  params(`REPLICAT rsnow\nMAP s.t, TARGET s.t, COLMAP (id = id, x = ${expression});`);

function evaluate(expression: string, change: Change = inserted) {
  const [event] = mapperOf(expression).events(change) as [Change];
  return event.invalidValues ? 'invalid' : cellsOf((event.after ?? event.before) as Buffer)[1];
}

test.each([
  ['price + 0.2', '0.3'],
  ['@COMPUTE (big * 10 + 1)', '1234567890123456789012345678902'],
  ['2 + 3 * (4 - -1)', '17'],
  ['id-1-1', '5'],
  ['-id', '-7'],
  ['2 / 3', '0.666666666666666667'],
  ['id \\ 4', '3'],
  ['id / 0', 'invalid'],
  ['name + 1', 'invalid'],
  ['nothing + 1', null],
  ['absent + nothing', undefined],
  ['@IF (price = .1 AND id <> 8, 1, 2)', '1'],
  ["@IF (id > '10', 'text', 'number')", 'number'],
  ['@IF (nothing > 0, 1, 2)', '2'],
  ['@IF (absent > 0, 1, 2)', undefined],
  ['@IF (absent > 0 OR ok = 1, 1, 2)', '1'],
  ['@IF (absent > 0 AND NOT ok, 1, 2)', '2'],
  ["@IF (zoned < '2024-02-29:23:31:00' AND at > '2024-02-29', 1, 2)", '1'],
  ['@IF (nothing = @NULL AND absent = @ABSENT AND nothing = @PRESENT, 1, 2)', '1'],
  ["@CASE (id, 6, 'six', 7.0, 'seven', 'other')", 'seven'],
  ["@CASE (id, 6, 'six', 'other')", 'other'],
  ["@CASE (id, 6, 'six')", undefined],
  ["@EVAL (id > 9, 'high', id > 5, 'mid', 'low')", 'mid'],
  ['@VALONEOF (id, 1, 7)', '1'],
  ['@COLSTAT (NULL)', null],
  ['@COLSTAT (MISSING)', undefined],
  ['@IF (@COLTEST (absent, MISSING, INVALID), 0, absent)', '0'],
  ['@COLTEST (nothing, PRESENT)', '0'],
  ["@STRCAT ('it''s', nothing, id)", "it's7"],
  ["@STRCAT ('a', absent)", undefined],
  ["@STRNCAT (name, 4, 'abc', 2)", ' Zoëab'],
  ['@STREXT (name, 4, 6)', 'ë 😀'],
  ["@STRFIND (name, 'x')", '8'],
  ["@STRFIND (name, 'Z', 3)", '0'],
  ['@STRLEN (name)', '9'],
  ['@STRUP (@STRTRIM (name))', 'ZOË 😀 X'],
  ["@STRCAT (@STRLTRIM (' a '), @STRRTRIM (' b '), '--')", 'a  b--'],
  ["@STRSUB ('1-2-3', '-', '$&', '3', '')", '1$&2$&'],
  ["@STREQ ('a  ', 'a')", '1'],
  ["@STREQ (nothing, 'a')", '0'],
  ["@STRCMP ('a', 'b')", '-1'],
  ["@STRNCMP ('abc', 'abd', 2)", '0'],
  ["@NUMSTR (' 0012.50')", '12.5'],
  ['@STRNUM (-15, RIGHTZERO, 5)', '-0015'],
  ['@STRNUM (id, RIGHT, 3)', '  7'],
  ["@BINTOHEX (@HEXTOBIN ('0aFf'))", '0AFF'],
  ["@DATE ('YYYY-MM-DD', 'DD/MMM/YY', '05/apr/49')", '2049-04-05'],
  ["@DATE ('YYYY-MM-DD', 'YYMMDD', 50102)", '2005-01-02'],
  ["@DATE ('YYYY-MM-DD', 'YYYYMMDD', '20230229')", 'invalid'],
  ["@DATE ('YYYY-MM-DD:HH:MI:SS', 'YYYYMMDD', 20240229, 'HHMISS', 93000)", '2024-02-29 09:30:00'],
  ["@DATE ('DOWA DDD HH.FFF', 'YYYY-MM-DD:HH:MI:SS.FFFFFF', at)", 'THU 060 23.500'],
  ["@DATE ('YYYYMMDD HH', 'YYYY-MM-DD HH:MI:SS', zoned)", '20240229 23'],
  ["@DATE ('JUL', 'YYYY-MM-DD:HH:MI:SS', '2000-01-01')", '2451545'],
  ["@DATE ('YYYY-MM-DD HH:MI:SS.FFFFFF', 'JTS', @GETENV ('JULIANTIMESTAMP'))", '2026-06-01 12:00:00.000000'],
  ["@DATE ('JTS', 'YYYY-MM-DD HH', '2000-01-01 12')", String(2451545n * 86_400_000_000n)],
  ["@DATE ('YYYY-MM-DD HH:MI:SS', 'JUL', 2451545, 'HHMISS', 93000)", '2000-01-01 09:30:00'],
  ["@DATE ('YYYY-MM-DD', 'JUL', 99999999999999)", 'invalid'],
  ["@DATE ('HH:MI:SS.FFF', 'YYYY-MM-DD HH:MI:SS.FFF', '2024-03-01T01:30:00+02:00')", '01:30:00.000'],
  ["@DATE ('HH:MI:SS.FFF', 'YYYY-MM-DD HH:MI:SS.FFF', '2024-03-01T01:30:00-05:00')", '01:30:00.000'],
  ["@DATE ('HH:MI:SS.FFF', 'HH-MI-SS-FFF', '01-30-00-05')", '01:30:00.050'],
  ["@DATE ('YYYY-MM-DD', 'YYYY-MM-DD', '0044-03-15 BC')", 'invalid'],
  ["@DATE ('YYYY-MM-DD', 'YYMMDD', 50102.00)", '2005-01-02'],
  ["@DATE ('YYYY-MM-DD', 'YYMMDD', ' 50102')", '2005-01-02'],
  ["@IF (@DATE ('HH:MI:SS.FFF', 'HH', 10) = '10:00:00', 1, 2)", '1'],
  ["@IF (@DATE ('HH:MI:SS.FFF', 'HH', 10) < '10:00:00.01', 1, 2)", '1'],
  ["@DATEDIFF ('DD', '2026-01-01', @DATENOW ())", '151'],
  ["@DATEDIFF ('SS', zoned, at)", '1798'],
  ["@GETENV ('GGHEADER', 'COMMITTIMESTAMP')", COMMITTED],
  ['@getenv ("ggheader", "optype")', 'INSERT'],
  ["@STRCAT (@GETENV ('ORATRANSACTION', 'SCN'), '/', @GETENV ('TRANSACTION', 'XID'))", '900/7.1.2'],
  ["@STRCAT (@GETENV ('RECORD', 'FILESEQNO'), ':', @GETENV ('RECORD', 'FILERBA'))", '12:345'],
  ["@STRCAT (@GETENV ('GGENVIRONMENT', 'GROUPNAME'), @GETENV ('GGHEADER', 'TABLENAME'))", 'RSNOWs.t'],
  ["@TOKEN ('tkn-host')", 'east'],
  ["@TOKEN ('other')", null],
  ['@BEFORE (price)', undefined],
])('%s gives %j', (expression, wanted) => {
  expect(evaluate(expression)).toBe(wanted);
});

test('an update reads unchanged columns from its old row', () => {
  const change = update(table, ['7', '1.50', '4'], ['7', '2.00']);
  expect(evaluate('price * big', change)).toBe('8');
  expect(evaluate('@AFTER (price) - BEFORE.price', change)).toBe('0.5');
});

test('a test for NULL does not overwrite what an update left out', () => {
  expect(evaluate('@IF (@COLTEST (price, PRESENT), price, 0)', update(table, null, ['7']))).toBe(undefined);
});

test('an update that would leave a computed column stale is refused', () => {
  const mapper = mapperOf('price * id');
  expect(mapper.lines(update(table, null, ['7', '2.00']))).toEqual(['update (7, 14)']);
  expect(mapperOf('price * big').lines(update(table, null, ['7', '2.00']))).toEqual(['CHANGE_UNMAPPABLE']);
});

test('OPTYPE tells the kinds of update apart', () => {
  const full = values.map((value) => value ?? null);
  const changes = [
    update(table, null, full),
    update(table, null, ['7']),
    update(table, ['6'], ['7']),
    remove(table, '7'),
  ];
  expect(changes.map((change) => evaluate("@GETENV ('GGHEADER', 'OPTYPE')", change))).toEqual([
    'UPDATE',
    'SQL COMPUPDATE',
    'PK UPDATE',
    'DELETE',
  ]);
});

test('a value that the source could not read is invalid, not NULL', () => {
  const flawed = { ...inserted, invalidValues: [{ column: 4, reason: 'not UTF-8', original: 'ff' }] };
  expect(evaluate("@STRCAT ('a', nothing)", flawed)).toBe('invalid');
  expect(evaluate('@COLTEST (nothing, INVALID)', flawed)).toBe('1');
});

test.each([
  ['price * price', { kind: 'decimal', precision: 20, scale: 4 }],
  ['id + 1', { kind: 'decimal', precision: 11, scale: 0 }],
  ['id / 2', { kind: 'number' }],
  ['@IF (ok, price, @COLSTAT (NULL))', { kind: 'decimal', precision: 10, scale: 2 }],
  ["@IF (ok, 1, 'none')", { kind: 'text' }],
  ["@GETENV ('GGHEADER', 'COMMITTIMESTAMP')", { kind: 'timestamptz' }],
  ["@DATE ('YYYY-MM-DD', 'JUL', id)", { kind: 'date' }],
])('%s has the type %j', (expression, type) => {
  expect(mapperOf(expression).table(table).columns[1]?.type).toEqual(type);
});

test.each([
  ['@STRCTA (a)', '@STRCTA is not supported: did you mean @STRCAT'],
  ['@IF (a, b)', '@IF takes 3 arguments, not 2'],
  ["@GETENV ('LAG', 'DAY')", "@GETENV ('LAG', 'DAY') is not supported"],
  ["@DATE ('YYYY-MM-DD HH24:MI', 'JTS', a)", 'does not know the format'],
  ['@RANGE (4, 3)', 'needs a range from 1 to 3'],
  [`${'('.repeat(5000)}1${')'.repeat(5000)}`, 'nested too deeply'],
  [`1${' + 1'.repeat(5000)}`, 'too long'],
])('a wrong call is refused when the file is read (%#)', (expression, message) => {
  expect(failure(() => mapperOf(expression))).toMatch(/^PARAMS_INVALID at .*line 2/);
  expect(failure(() => mapperOf(expression))).toContain(message);
});

test('@RANGE puts each key in exactly one range, however its number is spelled', () => {
  const mappers = [1, 2, 3].map((range) => params(`MAP s.t, TARGET s.t, FILTER (@RANGE (${range}, 3));`));
  const counts = (id: string) => mappers.map((mapper) => mapper.lines(insert(table, id)).length);
  const all = Array.from({ length: 300 }, (_, id) => counts(String(id)));
  expect(all.every((count) => count.filter(Boolean).length === 1)).toBe(true);
  for (const range of [0, 1, 2]) expect(all.filter((count) => count[range]).length).toBeGreaterThan(70);
  expect([counts('1.0'), counts('2.0'), counts('3.0')]).toEqual(all.slice(1, 4));
});
