import { describe, expect, test } from 'vitest';
import type { Table, ValueType } from '../../../src/core/table.ts';
import { copied, event, INT, insert, ROLL, remove, TEXT, update } from '../../support/events.ts';
import type { Rig } from '../../support/rig.ts';
import type { NewRig } from '../contract.ts';

/** A table whose columns have ids, given as `name:id`. */
export function tracked(rig: Rig, name: string, id: string, columns: Record<string, ValueType>): Table {
  const table = rig.table(name, columns, { id });
  return {
    ...table,
    columns: table.columns.map(({ name, type }) => ({ name: name.split(':')[0] ?? '', id: name.split(':')[1], type })),
  };
}

function inferred(rig: Rig, columns: Record<string, ValueType>): Table {
  const table = rig.table('t', columns, { shape: 'inserted' });
  return { ...table, columns: table.columns.map((column) => ({ ...column, inferred: true })) };
}

/** For every target. These tests only insert rows. */
export function schemaContract(newRig: NewRig): void {
  describe('schema', () => {
    test('an erasure overwrites or deletes the rows that it names, and no others', async () => {
      await using rig = newRig();
      const table = rig.table('t', { id: INT, v: TEXT });
      await rig.run([['a', 'b', 'c'].map((v, id) => insert(table, String(id), v))]);
      const target = await rig.open();
      try {
        const { position, sourceTime } = await target.claim();
        const { foldName } = target.rules;
        const [name, v] = [{ schema: foldName(rig.name), name: foldName('t') }, foldName('v')];
        const after = [
          { kind: 'erase', table: name, set: { [v]: null }, only: { [v]: ['a', null] } },
          { kind: 'erase', table: name, only: { [v]: ['b'] } },
        ] as const;
        const schema = { before: [], intent: new Map(), after };
        const nothing = {
          id: 'erasure',
          folder: '',
          changes: 0,
          place: null,
          tables: [],
          rejects: [],
          state: new Map(),
        };
        await target.apply({ ...nothing, position, sourceTime, schema });
      } finally {
        await target.close();
      }
      expect(await rig.sql('SELECT id, v FROM @.t ORDER BY id')).toEqual([
        ['0', null],
        ['2', 'c'],
      ]);
    });

    test('a first start into a table with rows needs a start option', async () => {
      await using rig = newRig();
      await rig.sql('CREATE SCHEMA @');
      await rig.sql('CREATE TABLE @.t (id INTEGER)');
      await rig.sql('INSERT INTO @.t VALUES (1)');
      const script = [[insert(rig.table('other', { id: INT }), '1')], [insert(rig.table('t', { id: INT }), '2')]];
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'START_REQUIRED', exit: 2 });
      expect(await rig.position()).toBeNull();
      await rig.run(script, { start: { kind: 'earliest' } });
      await rig.run(script, { start: { kind: 'earliest' } });
      await expect(rig.run(script, { start: { kind: 'now' } })).rejects.toMatchObject({ code: 'START_DIFFERS' });
      expect((await rig.sql('SELECT id FROM @.t ORDER BY id')).flat()).toEqual(['1', '2']);
    });

    test('a missing table stops firn when it may not create one, or when it has been filling it', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT });
      await expect(rig.run([[insert(t, '1')]], { createsTables: false })).rejects.toMatchObject({
        code: 'TABLE_NOT_CREATED',
      });
      await rig.run([[insert(t, '1')]]);
      await rig.sql('DROP TABLE @.t');
      await expect(rig.run([[], [insert(t, '2')]])).rejects.toMatchObject({ code: 'TABLE_VANISHED' });
      await rig.run([[], [event('copyStart', t), copied(t, '3'), event('publish', t)]]);
      expect(await rig.sql('SELECT id FROM @.t')).toEqual([['3']]);
    });

    test('inferred types widen as values demand, and never narrow after a restart', async () => {
      await using rig = newRig();
      const versions = [{ kind: 'unknown' }, INT, { kind: 'number' }, TEXT, INT] as const;
      const values = [null, '100', '2.5', 'x', '7'];
      const script = versions.map((type, index) => [
        insert(inferred(rig, { id: INT, v: type }), String(index), values[index]),
      ]);
      const kinds = [];
      for (const index of script.keys()) {
        await rig.run(script.slice(0, index + 1));
        kinds.push((await rig.columns('t'))?.V);
      }
      expect(kinds).toEqual(['text', 'decimal', 'decimal', 'text', 'text']);
      expect((await rig.sql('SELECT v FROM @.t ORDER BY id')).flat()).toEqual(values);
    });

    test('renamed columns and tables keep their data, also when they swap names', async () => {
      await using rig = newRig();
      const [x, y] = [
        tracked(rig, 'x', '1', { 'id:1': INT, 'a:2': TEXT, 'b:3': TEXT }),
        tracked(rig, 'y', '2', { 'id:1': INT }),
      ];
      const [newY, newX] = [
        tracked(rig, 'y', '1', { 'id:1': INT, 'b:2': TEXT, 'a:3': TEXT }),
        tracked(rig, 'x', '2', { 'id:1': INT }),
      ];
      await rig.run([
        [insert(x, '1', 'was a', 'was b'), insert(y, '7'), ROLL],
        [insert(x, '2', 'was a', 'was b'), insert(newY, '3', 'was a', 'was b'), insert(newX, '8')],
      ]);
      expect(await rig.sql('SELECT COUNT(*), a, b FROM @.y GROUP BY a, b')).toEqual([['3', 'was b', 'was a']]);
      expect((await rig.sql('SELECT id FROM @.x ORDER BY id')).flat()).toEqual(['7', '8']);
    });

    test.for([false, true])(
      'a new column never inherits a dropped one of its name; dropsColumns=%s',
      async (dropsColumns) => {
        await using rig = newRig();
        const [old, next] = [
          tracked(rig, 't', '1', { 'id:1': INT, 'a:2': TEXT }),
          tracked(rig, 't', '1', { 'id:1': INT, 'a:3': INT }),
        ];
        await rig.run(
          [
            [insert(old, '1', 'text'), ROLL],
            [insert(old, '2', 'text'), insert(next, '3', '5')],
          ],
          { dropsColumns },
        );
        expect((await rig.sql('SELECT a FROM @.t ORDER BY id')).flat()).toEqual([null, null, '5']);
        expect(Object.keys((await rig.columns('t')) ?? {})).toHaveLength(dropsColumns ? 2 : 3);
      },
    );

    test.for([false, true])('a dropped table stays unless asked; dropsTables=%s', async (dropsTables) => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT });
      await rig.run(
        [
          [insert(t, '1'), ROLL],
          [insert(t, '2'), event('drop', t)],
        ],
        { dropsTables },
      );
      expect(await rig.columns('t')).toEqual(dropsTables ? null : { ID: 'decimal' });
    });

    test('firn.schema=stop commits all before a change, and goes on past one change when it is accepted', async () => {
      await using rig = newRig();
      const tables = [{}, { a: TEXT }, { a: TEXT, b: TEXT }].map((more) => rig.table('t', { id: INT, ...more }));
      const script = [[], ...tables.flatMap((t, index) => [[insert(t, `${index}0`)], [insert(t, `${index}1`)]])];
      await rig.run(script.slice(0, 2), { onSchemaChange: 'stop' });
      await expect(rig.run(script, { onSchemaChange: 'stop' })).rejects.toMatchObject({
        code: 'SCHEMA_CHANGED',
        message: expect.stringMatching(/new column a/i),
      });
      expect(await rig.position()).toBe('3');
      await expect(rig.run(script, { onSchemaChange: 'acceptOnce' })).rejects.toThrow(/new column b/i);
      expect(await rig.position()).toBe('5');
    });

    test('tables of one name in two catalogs stop firn', async () => {
      await using rig = newRig();
      const script = ['east', 'west'].map((catalog) => [insert(rig.table('t', { id: INT }, { catalog }), '1')]);
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'CATALOG_COLLISION' });
    });
  });
}

/** For targets that merge changes by key. */
export function schemaMergeContract(newRig: NewRig): void {
  describe('schema, merged', () => {
    test("an existing table's types win, and its own columns follow the origin or take their default", async () => {
      await using rig = newRig();
      await rig.sql('CREATE SCHEMA @');
      await rig.sql(
        "CREATE TABLE @.t (ID INTEGER PRIMARY KEY, PRICE DECIMAL(5,1), SOLD DATE, NOTE VARCHAR DEFAULT 'fresh')",
      );
      const t = { ...inferred(rig, { id: INT, price: { kind: 'number' }, sold: TEXT }), key: undefined };
      const script = [
        [insert(t, '1', '1.25', '1994-09-30:00:00:00'), insert(t, '2', '2', null), insert(t, '3', '3', null)],
      ];
      await rig.run(script);
      await rig.sql("UPDATE @.t SET NOTE = 'edited'");
      await rig.run([
        ...script,
        [update(t, ['1'], ['4']), update(t, null, ['2', '2.5', null]), insert(t, '3', '3.5', null)],
      ]);
      expect(await rig.sql('SELECT * FROM @.t ORDER BY ID')).toEqual([
        ['2', '2.5', null, 'edited'],
        ['3', '3.5', null, 'fresh'],
        ['4', '1.3', '1994-09-30', 'edited'],
      ]);
      expect(await rig.sql('SELECT ORIGINAL FROM @_REJECTS')).toEqual([['1.25']]);
    });

    test('a column added in mid-transaction shows its default in the rows before it', async () => {
      await using rig = newRig();
      const [old, wide] = [rig.table('t', { id: INT }), rig.table('t', { id: INT, a: TEXT })];
      await rig.run([
        [insert(old, '1'), ROLL],
        [
          insert(old, '2'),
          { kind: 'fill', table: wide, column: 1, value: "it's \\ new" },
          insert(wide, '3', null),
          update(wide, ['1'], ['4']),
        ],
      ]);
      expect((await rig.sql('SELECT a FROM @.t ORDER BY id')).flat()).toEqual(["it's \\ new", null, "it's \\ new"]);
    });

    test('a changed key applies from the change on', async () => {
      await using rig = newRig();
      const [byId, byA] = [rig.table('t', { id: INT, a: TEXT }), rig.table('t', { id: INT, a: TEXT }, { key: [1] })];
      await rig.run([[insert(byId, '1', 'x'), insert(byId, '2', 'y'), update(byA, null, ['1', 'y'])]]);
      expect((await rig.sql('SELECT id FROM @.t')).flat()).toEqual(['1', '1']);
    });

    test('a key that takes in a column with no values stops firn until the rows have them', async () => {
      await using rig = newRig();
      const [old, wide] = [rig.table('t', { id: INT }), rig.table('t', { id: INT, region: TEXT }, { key: [0, 1] })];
      const script = [[insert(old, '1'), ROLL], [update(wide, ['1', 'eu'], ['2', 'eu'])]];
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'SCHEMA_CONFLICT' });
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'SCHEMA_CONFLICT' });
      await rig.sql("UPDATE @.t SET region = 'eu'");
      await rig.run(script);
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['2', 'eu']]);
    });

    test('a new key that soft-deleted rows share with others stops firn', async () => {
      await using rig = newRig();
      const [byId, byA] = [0, 1].map((key) =>
        rig.table('t', { id: INT, a: TEXT }, { key: [key], target: { mode: 'softDelete' } }),
      ) as [Table, Table];
      const script = [
        [insert(byId, '1', 'x'), remove(byId, '1'), insert(byId, '2', 'x')],
        [update(byA, null, ['3', 'x'])],
      ];
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'SCHEMA_CONFLICT' });
      expect((await rig.sql('SELECT id FROM @.t WHERE NOT _FIRN_DELETED')).flat()).toEqual(['2']);
    });

    test("a table that is made again is matched by its columns' names, and a copy keeps a dropped column's values", async () => {
      await using rig = newRig();
      const old = tracked(rig, 't', '1', { 'id:1': INT, 'gone:2': TEXT, 'n:3': INT });
      const again = tracked(rig, 't', '2', { 'id:1': INT, 'n:2': INT });
      await rig.run([
        [insert(old, '1', 'kept', '5'), insert(old, '2', 'lost', '6'), event('drop', old)],
        [event('copyStart', again), copied(again, '1', '7'), copied(again, '3', '8'), event('publish', again)],
      ]);
      expect((await rig.sql('SELECT id, gone, n + 1 FROM @.t ORDER BY id')).map(String)).toEqual(['1,kept,8', '3,,9']);
    });

    test('a key column can be used and dropped in one batch', async () => {
      await using rig = newRig();
      const [old, next] = [rig.table('t', { id: INT, a: TEXT }), rig.table('t', { a: TEXT })];
      await rig.run(
        [
          [insert(old, '1', 'x'), ROLL],
          [update(old, null, ['1', 'y']), update(next, ['y'], ['z'])],
        ],
        { dropsColumns: true },
      );
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['z']]);
    });

    test('awkward and colliding names each get a column or table of their own, the same after a restart', async () => {
      await using rig = newRig();
      const names = [
        'id',
        'Name',
        'name',
        'NAME',
        'current_date',
        'a"b\'c\\d.e $1',
        'x'.repeat(300),
        'new\nline',
        'op',
        '__proto__',
      ];
      const columns = names.map((name) => ({ name, type: TEXT }));
      const [lower, upper] = ['t', 'T'].map((name) => ({ ...rig.table(name, {}), columns })) as [Table, Table];
      const row = (id: string) => [id, ...names.slice(1)];
      const script = [
        [insert(lower, ...row('1')), insert(upper, ...row('2'))],
        [insert(upper, ...row('3')), update(lower, ['1'], ['4'])],
      ];
      await rig.run(script.slice(0, 1));
      await rig.run(script);
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([row('4')]);
      expect((await rig.sql('SELECT INSERTS FROM @_TABLES ORDER BY 1')).flat()).toEqual(['1', '2']);
    });
  });
}
