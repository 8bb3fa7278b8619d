import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { firn } from '../../../support/firn.ts';
import { longTest } from '../../../support/long.ts';
import { goldenGate } from '../../formats/records.ts';
import { BinaryWriter, type ColumnPlan, PEOPLE, peopleFile, person, type TablePlan } from './binary-writer.ts';
import { Site } from './site.ts';

const writer = new BinaryWriter();
const tableOf = (index: number, name: string, ...columns: ColumnPlan[]): TablePlan => ({
  index,
  name: `APP.${name}`,
  columns: [{ name: 'ID', code: 132, key: true }, ...columns],
});

test('what is left out is not decoded, and a piece of a LOB that is wanted names the route that works', async () => {
  const columns = [{ name: 'NOTE' }, { name: 'SPAN', code: 195 }, { name: 'BODY', native: 112 }, { name: 'JUNK' }];
  const tables = ['EXCEPT', 'ONLY', 'MAPPED', 'PROPERTY', 'OTHER'].map((name, at) => tableOf(at + 1, name, ...columns));
  const params = `
    CATALOGEXCLUDE PDB9
    MAP APP.EXCEPT*, TARGET DW.A, COLSEXCEPT (SPAN, BODY, JUNK), WHERE (NOTE <> 'no');
    MAP APP.ONLY, TARGET DW.B, COLS (ID, NOTE);
    MAP APP.MAPPED, TARGET DW.C, COLMAP (ID = ID, REMARK = NOTE);
    MAP APP.PROPERTY, TARGET DW.D, WHERE (NOTE <> 'no');
    MAP APP.WANTED, TARGET DW.E;`;
  using site = new Site('firn.source.excludeColumns=PROPERTY.SPAN,PROPERTY.BODY,PROPERTY.JUNK', params);
  const wanted = tableOf(6, 'WANTED', { name: 'BODY', native: 112 });
  const piece = ({ index }: TablePlan) =>
    writer.record(116, index, Buffer.from('lob'), { place: 'last', continued: true });
  site.append(writer.fileHeader(0), writer.database());
  for (const table of tables) {
    const row = writer.insert(table, [1n, 'note', 'span', undefined, Buffer.from([0xff])], { place: 'first' });
    site.append(writer.table(table), row, piece(table));
  }
  site.append(writer.table(wanted), writer.insert(wanted, [1n], { place: 'first' }), piece(wanted));
  await expect(site.run()).rejects.toMatchObject({
    message: expect.stringContaining('a piece of a LOB, which may be of BODY'),
    fix: expect.stringContaining('format=json'),
  });
  expect(await site.rows(...[...'ABCD'].map((table) => `FROM DW.${table}`))).toEqual(Array(4).fill(['1|note']));
});

test('JSON that is not UTF-8 does no harm in a table that is left out', async () => {
  using site = new Site('firn.source.excludeTables=APP.OTHER');
  const other = goldenGate('I', { table: 'APP.OTHER', after: { ID: 'é' } });
  await site.append(Buffer.from(`${JSON.stringify(other)}\n`, 'latin1'), goldenGate('I', { after: { ID: 1 } })).run();
  expect(await site.rows('FROM APP.T')).toEqual([['1']]);
});

longTest('a LOB of 100 MB arrives whole through the JSON formatter, and stays through an update', async () => {
  using site = new Site();
  const BODY = 'a "LOB" of ünïcode\n'.repeat(5_000_000);
  expect(Buffer.byteLength(BODY)).toBeGreaterThan(100 * 2 ** 20);
  await site.append(goldenGate('I', { after: { ID: 1, N: 1, BODY } })).run();
  await site.append(goldenGate('U', { after: { ID: 1, N: 2 } })).run();
  const digest = createHash('md5').update(BODY).digest('hex');
  expect(await site.rows('SELECT N, md5(BODY) FROM APP.T')).toEqual([[`2|${digest}`]]);
});

test('a published Replicat file is taken, with its column matches, character set and exceptions maps', async () => {
  const params = `
    SOURCEDEFS ./dirdef/source.def
    SOURCECHARSET WE8MSWIN1252
    REPLACEBADCHAR SUBSTITUTE ? FORCECHECK
    REPERROR (DEFAULT, EXCEPTION)
    REPERROR (-1, EXCEPTION)
    COLMATCH NAMES CUSTOMER = CUST
    COLMATCH PREFIX P_
    COLMATCH SUFFIX _K
    MAP APP.T, TARGET DW.T, COLMAP (USEDEFAULTS, LAG = @GETENV ('LAG', 'MIN'));
    MAP APP.T, TARGET DW.EXCEPTIONS, EXCEPTIONSONLY, INSERTALLRECORDS,
      COLMAP (ERRNO = @GETENV ('LASTERR', 'DBERRNUM'));`;
  using site = new Site('firn.exceptions=rejects', params);
  await site.rows('CREATE SCHEMA DW', 'CREATE TABLE DW.T (ID_K INT, CUSTOMER TEXT, DAY DATE, LAG BIGINT)');
  const table = tableOf(1, 'T', { name: 'CUST' }, { name: 'P_DAY', code: 192 });
  site.append(
    ...[writer.fileHeader(0), writer.database(99), writer.table(table)],
    writer.insert(table, [1n, Buffer.from([0x80, 0x81, 0x61]), '2022-12-22']),
    writer.record(15, 1, writer.image(table, [2n, 'no such row'])),
  );
  await site.run();
  const queries = ['SELECT * REPLACE (LAG > 500000 AS LAG) FROM DW.T', 'SELECT COUNT(*) FROM _FIRN.site_REJECTS'];
  expect(await site.rows(...queries)).toEqual([['1|€?a|2022-12-22|true'], ['1']]);
});

test.for([
  'MAP APP.T, TARGET DW.T;\nMAP APP.T, TARGET DW.EXCEPTIONS, EXCEPTIONSONLY, INSERTALLRECORDS;',
  'MAP APP.T, TARGET DW.T,\nMAPEXCEPTION (TARGET DW.EXCEPTIONS, INSERTALLRECORDS);',
])('an exceptions table, which would stay empty, is refused: %s', async (params) => {
  using site = new Site('', params);
  await expect(site.run()).rejects.toMatchObject({
    code: 'PARAMS_INVALID',
    place: expect.stringMatching(/line 2$/),
    fix: expect.stringMatching(/_REJECTS.*firn.exceptions=rejects/),
  });
});

test.for([
  ['SKIP', 'éb'],
  ['SPACE', 'é b'],
  ['ESCAPE', 'é\\xFFb'],
  ['NULL', 'null'],
])('REPLACEBADCHAR %s', async ([action, text]) => {
  using site = new Site('', `REPLACEBADCHAR ${action}\nMAP *.*, TARGET *.*;`);
  await site.append(peopleFile(0, writer.insert(PEOPLE, [1n, Buffer.from('c3a9ff62', 'hex')]))).run();
  expect(await site.rows('SELECT NAME FROM APP.PEOPLE')).toEqual([[text]]);
});

test.for([
  ['I\u0001APP.T\u00012024-01-01\u00011\n', 'TRAIL_FORMAT'],
  ['<?xml version="1.0"?><operation/>', 'TRAIL_FORMAT'],
  ['Obj\u0001avro.schema', 'TRAIL_FORMAT'],
  ['{"table":"APP.T","op_type":"I","ID":1}\n', 'RECORD_INVALID'],
])('the output of another formatter names the setting to change: %j', async ([text = '', code]) => {
  using site = new Site();
  const fix = expect.stringContaining('gg.handler.<name>.format');
  await expect(site.append(Buffer.from(text)).run()).rejects.toMatchObject({ code, fix });
});

test('a start before the oldest file that is left stops firn, also when it is run again', async () => {
  using site = new Site();
  site.append(peopleFile(7, person(1, { place: 'last' }), person(2, { csn: '20' })));
  for (const _ of [1, 2])
    await expect(site.run({ start: { kind: 'afterCsn', csn: '10' } })).rejects.toMatchObject({ code: 'TRAIL_GAP' });
  await site.run({ start: { kind: 'atCsn', csn: '20' }, force: true });
  expect(await site.rows('SELECT ID FROM APP.PEOPLE')).toEqual([['2']]);
});

test("firn check says that a truncate will stop firn, and takes the File Writer's keys", async () => {
  const keys = ['mode=op', 'pathMappingTemplate=./dirout', 'finalizeAction=delete'].map(
    (key) => `gg.handler.snowflake.${key}`,
  );
  using site = new Site([...keys, 'gg.handler.filewriter.fileRollInterval=7s'].join('\n'), 'MAP *.*, TARGET *.*;');
  site.append(goldenGate('I', { after: { ID: 1 } }), goldenGate('T'));
  const { exit, stdout } = await firn(['check', '-c', site.path('site.properties')]);
  expect([exit, site.settings.apply.rollInterval]).toEqual([0, 7000]);
  expect(stdout).toMatch(/^warning .*neither GETTRUNCATES nor IGNORETRUNCATES/m);
  expect(stdout.match(/gg\.handler\.snowflake\.\w+.*is not needed/g)).toHaveLength(3);
  await expect(site.run()).rejects.toMatchObject({ code: 'TRUNCATE_UNDECIDED' });
  expect(await site.rows('FROM APP.T')).toEqual([['1']]);
});
