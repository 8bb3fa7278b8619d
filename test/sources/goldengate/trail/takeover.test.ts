import { expect, test } from 'vitest';
import { checkPipeline } from '../../../../src/operations/check.ts';
import { AS_OF_100, Site as LoadSite, line } from '../../../operations/initial-load/site.ts';
import { startStandin } from '../../../standin/index.ts';
import { snowflakeProperties } from '../../../support/rig.ts';
import { goldenGate } from '../../formats/records.ts';
import { BinaryWriter, type TablePlan } from './binary-writer.ts';
import { Site } from './site.ts';

const CUTOVER = { start: { kind: 'earliest' } } as const;
const writer = new BinaryWriter();
const CODES: TablePlan = {
  index: 1,
  name: 'APP.T',
  columns: [{ name: 'CODE', code: 0, key: true }, { name: 'NOTE' }],
};

test("the target's key and columns are used, and check says so beforehand", async () => {
  const params = `
    DDL AUTOSCHEMA INCLUDE OBJNAME APP.GROWS
    MAP APP.T, TARGET DW.O, COLMAP (USEDEFAULTS, REGION = 'W');
    MAP APP.GROW*, TARGET DW.G*;`;
  using site = new Site('', params);
  await site.rows(
    'CREATE SCHEMA DW',
    'CREATE TABLE DW.O (REGION TEXT, ID INT, V TEXT, PRIMARY KEY (REGION, ID))',
    "INSERT INTO DW.O VALUES ('E', 1, 'e'), ('E', 2, 'e'), ('W', 1, 'w'), ('W', 2, 'w')",
    'CREATE TABLE DW.GGROWS (ID INT)',
  );
  const check = async () => {
    let report = '';
    for await (const { message } of checkPipeline(site.path('site.properties'))) report += `${message}\n`;
    return report;
  };
  const before = await check();
  expect(before).toContain('DW.O is taken over: key (REGION, ID), its primary key; columns REGION, ID, V');
  expect(before).toContain("DW.GGROWS is taken over: the source's key");

  site.append(
    goldenGate('U', { before: { ID: 1 }, after: { ID: 1, V: 'new', SSN: 'secret' } }),
    goldenGate('D', { before: { ID: 2 } }),
    goldenGate('I', { table: 'APP.GROWS', after: { ID: 1, SSN: 'wanted' } }),
  );
  await site.run(CUTOVER);
  await site.append(goldenGate('I', { after: { ID: 3, V: 'w', SSN: 'secret' } })).run();
  expect(await site.rows('FROM DW.O', 'FROM DW.GGROWS')).toEqual([
    ['E|1|e', 'E|2|e', 'W|1|new', 'W|3|w'],
    ['1|wanted'],
  ]);
  expect(await check()).toContain('DW.O: key (REGION, ID); columns ID, V, REGION');
});

test('a primary key that the source does not fill needs KEYCOLS', async () => {
  using site = new Site('', 'MAP APP.T, TARGET T2;');
  await site.rows('CREATE SCHEMA APP', 'CREATE TABLE APP.T2 (N INT DEFAULT 7 PRIMARY KEY, ID INT)');
  site.append(goldenGate('I', { after: { ID: 1 } }));
  await expect(site.run()).rejects.toMatchObject({ code: 'TAKEOVER_UNCLEAR' });
  await site.configure('', 'MAP APP.T, TARGET T2, KEYCOLS (ID);').run();
  expect(await site.rows('FROM APP.T2')).toEqual([['7|1']]);
});

test.for([
  ['trimmed rows', '', ['AB', 'CD'], ['AB|new ']],
  ['padded rows', '', ['AB    ', 'CD    '], ['AB    |new ']],
  ['both, and TRIMSPACES', 'TRIMSPACES', ['AB', 'CD', 'EF    '], ['AB|new ', 'EF    |old']],
  ['both, and NOTRIMSPACES', 'NOTRIMSPACES', ['AB    ', 'CD    ', 'EF'], ['AB    |new ', 'EF|old']],
] as const)('a padded CHAR key finds its row in a table with %s', async ([, setting, stored, expected]) => {
  using site = new Site('', 'MAP APP.T, TARGET main.T;');
  await site.rows(
    'CREATE TABLE T (CODE TEXT, NOTE TEXT)',
    ...stored.map((code) => `INSERT INTO T VALUES ('${code}', 'old')`),
  );
  site.append(writer.fileHeader(0), writer.database(), writer.table(CODES));
  site.append(writer.record(15, 1, writer.image(CODES, ['AB    ', 'new '])), writer.delete(CODES, ['CD    ']));
  if (setting) await expect(site.run(CUTOVER)).rejects.toMatchObject({ code: 'TAKEOVER_UNCLEAR' });
  await site.configure('', `${setting}\nMAP APP.T, TARGET main.T;`).run(CUTOVER);
  expect(await site.rows('FROM T')).toEqual([expected]);
});

test('a padded key in JSON, which has no CHAR, is asked about', async () => {
  using site = new Site('', 'MAP APP.T, TARGET main.T;');
  await site.rows('CREATE TABLE T (ID TEXT, V TEXT)', "INSERT INTO T VALUES ('AB', 'old')");
  site.append(goldenGate('U', { after: { ID: 'X', V: 'x' } }), goldenGate('U', { after: { ID: 'AB  ', V: 'new' } }));
  await expect(site.run(CUTOVER)).rejects.toMatchObject({ code: 'TAKEOVER_UNCLEAR' });
  await site.configure('', 'MAP APP.T, TARGET main.T, TRIMSPACES;').run(CUTOVER);
  expect(await site.rows('FROM T')).toEqual([['AB|new', 'X|x']]);
});

test('a table that firn has filled keeps its spaces and gains columns, and stops at a dropped one', async () => {
  using site = new Site('', 'MAP APP.T, TARGET main.T;');
  await site.append(goldenGate('I', { after: { ID: 'A ' } })).run();
  site.configure('', 'TRIMSPACES\nMAP APP.T, TARGET main.T;');
  await site.append(goldenGate('U', { after: { ID: 'A ', V: 1 } })).run();
  expect(await site.rows('FROM T')).toEqual([['A |1']]);

  await site.rows('ALTER TABLE T DROP COLUMN V');
  await site.append(goldenGate('U', { after: { ID: 'A ' } })).run();
  site.append(goldenGate('I', { after: { ID: 'B', V: 2 } }));
  await expect(site.run()).rejects.toMatchObject({ code: 'COLUMN_VANISHED' });
  await site.rows('ALTER TABLE T ADD COLUMN V INT');
  await site.run();
  expect(await site.rows('FROM T')).toEqual([['A |null', 'B|2']]);
});

test('one target schema for two source schemas stops firn, unless the shared table is named', async () => {
  using site = new Site('firn.targetSchema=RAW');
  site.append(...['EU.T', 'US.T'].map((table, ID) => goldenGate('I', { table, after: { ID } })));
  await expect(site.run()).rejects.toMatchObject({ code: 'TABLE_COLLISION' });
  await site.configure('firn.targetSchema=RAW\nfirn.table.US.T.targetTable=T').run();
  expect(await site.rows('FROM RAW.T')).toEqual([['0', '1']]);
});

test("on Snowflake, a TARGET of one part is in the login's schema", async () => {
  await using standin = await startStandin();
  const properties = snowflakeProperties(`${standin.jdbcUrl.replace(/&schema=\w+/, '')}&schema=LANDING`);
  using site = new Site(properties, 'MAP *.T, TARGET sales2;');
  await standin.query('CREATE SCHEMA DB.LANDING');
  await standin.query('CREATE TABLE DB.LANDING.SALES2 (ID TEXT, V TEXT)');
  await standin.query("INSERT INTO DB.LANDING.SALES2 VALUES ('A ', 'old')");
  site.append(
    goldenGate('U', { after: { ID: 'A ', V: 'new' } }),
    goldenGate('I', { table: 'SH2.T', after: { ID: 'B', V: 'b' } }),
  );
  await site.run(CUTOVER);
  expect(await site.rows('SELECT * FROM DB.LANDING.SALES2')).toEqual([['A |new', 'B|b']]);
});

test.for([[2], [1]])(
  'changes follow a load with INSERTALLRECORDS of the keys 1 and %d, if those differ',
  async ([second]) => {
    using site = new LoadSite();
    const params = (option: string) =>
      `firn.params=${site.folder.write(`p${option.length}.prm`, `MAP APP.*, TARGET APP.*${option};`)}`;
    site.add(
      'load',
      `${AS_OF_100}\n${params(', INSERTALLRECORDS')}`,
      line('I', { ID: 1, V: 'a' }) + line('I', { ID: second, V: 'b' }),
    );
    site.add('changes', `firn.afterLoad=load\n${params('')}`, line('U', { ID: 1, V: 'new' }, 101));
    await site.run('load');
    const outcome = await site.run('changes').then(
      () => site.rows(),
      (error) => error.code,
    );
    expect(outcome).toEqual(second === 1 ? 'SCHEMA_CONFLICT' : ['1|new', '2|b']);
  },
);
