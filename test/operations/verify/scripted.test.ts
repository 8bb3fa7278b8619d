import { expect, test } from 'vitest';
import { displayName, type TargetTable } from '../../../src/core/target-table.ts';
import { Rejects } from '../../../src/operations/rejects/rejects.ts';
import { replay } from '../../../src/operations/rejects/replay.ts';
import { rereading } from '../../../src/operations/rejects/rereading.ts';
import { checkpointOf } from '../../../src/operations/verify/recheck.ts';
import { storedTargetTables } from '../../../src/schema/schema-plan.ts';
import { OwnTables } from '../../../src/sql/own-tables.ts';
import { event, INT, insert, TEXT, truncate } from '../../support/events.ts';
import { Rig } from '../../support/rig.ts';
import { ScriptedDatabase } from './scripted.ts';

function withTwoMaps(rig: Rig) {
  const table = rig.table('t', { id: INT, v: TEXT }, { keyEnforced: true });
  const map = `MAP ${rig.name}.t, TARGET ${rig.name}.u`;
  const rules = `${map}, FILTER (id < 10);\n${map}, COLMAP (USEDEFAULTS, tier = 'high'), FILTER (id >= 10);`;
  return { table, database: new ScriptedDatabase(rig, table, { params: rig.folder.write('rep.prm', rules) }) };
}

test('where two MAPs with different columns fill one table, a repair keeps and mends the rows of both', async () => {
  await using rig = new Rig();
  const { table, database } = withTwoMaps(rig);
  database.rows = ['1', '2', '10', '20'].map((id) => [id, 'a']);
  await database.sync(...database.rows.map((row) => insert(table, ...row)));
  await rig.sql('DELETE FROM @.u WHERE id IN (2, 20)');
  const reports = await database.repair();
  expect((await rig.sql('SELECT id, v, tier FROM @.u ORDER BY id')).map(String)).toEqual([
    '1,a,',
    '2,a,',
    '10,a,high',
    '20,a,high',
  ]);
  expect(reports).toMatchObject([{ status: 'repaired', sourceRows: 4, missing: 2, extra: 0 }]);
});

test('a MAP that has written nothing yet leaves its table equal only while the source has no row for it', async () => {
  await using rig = new Rig();
  const { table, database } = withTwoMaps(rig);
  database.rows = [['1', 'a']];
  await database.sync(insert(table, '1', 'a'));
  expect(await database.verify()).toMatchObject([{ status: 'equal' }]);
  database.rows.push(['10', 'lost']);
  expect(await database.verify()).toMatchObject([{ status: 'unchecked' }]);
});

test('replay keeps the reject of a column that is not compared, and settles the others', async () => {
  await using rig = new Rig();
  const { table, database } = withTwoMaps(rig);
  await rig.sql('CREATE SCHEMA @');
  await rig.sql('CREATE TABLE @.u (id BIGINT, v INT, tier INT)');
  database.rows = [
    ['1', 'a'],
    ['10', '5'],
  ];
  await database.sync(...database.rows.map((row) => insert(table, ...row)));
  await rig.sql('ALTER TABLE @.u ALTER v TYPE VARCHAR; ALTER TABLE @.u ALTER tier TYPE VARCHAR');
  const { replayed } = await database.whileRunning(async (sides, options) => {
    const { state, batches } = await checkpointOf(sides.target);
    const targetTable = storedTargetTables(state)[0] as TargetTable;
    const rejects = new Rejects(sides.target, new OwnTables(sides.dialect, rig.name));
    const name = displayName(targetTable.name);
    return replay(name, rejects.replayable(name, batches), await rereading(sides, targetTable, options));
  });
  expect((await rig.sql('SELECT id, v, tier FROM @.u ORDER BY id')).map(String)).toEqual(['1,a,', '10,5,']);
  expect([replayed, await rig.sql('SELECT ORIGINAL FROM @_REJECTS')]).toEqual([1, [['high']]]);
});

test('a change log is compared by the key that the mapping gives it', async () => {
  await using rig = new Rig();
  const table = rig.table('t', { id: INT, v: TEXT }, { keyEnforced: true });
  const rules = `MAP ${rig.name}.t, TARGET ${rig.name}.t, COLMAP (code = id, v = v);`;
  const database = new ScriptedDatabase(rig, table, { mode: 'append', params: rig.folder.write('rep.prm', rules) });
  database.rows = [['1', 'a']];
  await database.sync(insert(table, '1', 'a'));
  await rig.sql("UPDATE @.t SET v = 'wrong'");
  expect(await database.verify()).toMatchObject([{ status: 'different', differences: [{ key: { code: '1' } }] }]);
});

test('a wrong row behind a waiting change of definition leaves its table unchecked, unless a truncate waits too', async () => {
  await using rig = new Rig();
  const table = rig.table('t', { id: INT, v: TEXT }, { keyEnforced: true });
  const database = new ScriptedDatabase(rig, table);
  database.rows = [['1', 'a']];
  await database.sync(insert(table, '1', 'a'));
  await rig.sql("UPDATE @.t SET v = 'wrong'");
  database.log.push([event('define', { ...table, unread: [{ id: '3', name: 'excluded' }] })]);
  expect(await database.verify()).toMatchObject([{ status: 'unchecked' }]);
  database.log.push([truncate(table)]);
  database.rows = [];
  expect(await database.verify()).toMatchObject([{ status: 'partial', inFlight: 1 }]);
});
