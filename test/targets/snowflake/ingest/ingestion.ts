import { expect, test } from 'vitest';
import { FirnError } from '../../../../src/core/error.ts';
import type { SourceEvent } from '../../../../src/core/event.ts';
import type { ValueType } from '../../../../src/core/table.ts';
import type { Standin } from '../../../standin/index.ts';
import { copied, event, INT, insert, ROLL, remove, TEXT, truncate, update } from '../../../support/events.ts';
import { type DeliveryRig, login } from './rig.ts';

/** The write of the checkpoint that follows a batch's rows, counted from the start of a run with no DDL. */
export const lostCheckpoint = { match: /^ALTER TABLE .*_AT_/, action: 'kill-session', skip: 2 } as const;

/** What each of Snowpipe and Snowpipe Streaming has to do in its own way. */
export function ingestionSuite(
  standin: () => Standin,
  open: (properties?: Record<string, string>) => DeliveryRig,
): void {
  test('values of every type arrive exact, with no warehouse', async () => {
    await using rig = open();
    const cases: [ValueType, string, string][] = [
      [INT, '9223372036854775807', '9223372036854775807'],
      [
        { kind: 'decimal', precision: 38, scale: 9 },
        '-12345678901234567890123456789.123456789',
        '-12345678901234567890123456789.123456789',
      ],
      [{ kind: 'float' }, '-Infinity', '-inf'],
      [{ kind: 'boolean' }, 'false', 'false'],
      [TEXT, 'a\n"b"\\N \u2028😀', 'a\n"b"\\N \u2028😀'],
      [{ kind: 'binary' }, '00ff10', '00FF10'],
      [{ kind: 'date' }, '0001-01-01', '0001-01-01'],
      [{ kind: 'time' }, '23:59:59.123456789', '23:59:59.123456789'],
      [{ kind: 'timestamp' }, '1970-01-01 00:00:00.000001', '1970-01-01 00:00:00.000001000'],
      [{ kind: 'timestamptz' }, '2026-03-04 05:06:07', '2026-03-04 05:06:07.000000000 +00:00'],
      [{ kind: 'json' }, '{"a": 1,\n"a": 12345678901234567890123}', '{"a":12345678901234567890123}'],
      [{ kind: 'json' }, '[{"a\\":": 1, "a\\":": 1}]', '[{"a\\":":1}]'],
      [{ kind: 'array' }, '[1,\r\n null]', '[1,null]'],
    ];
    const table = rig.table('t', Object.fromEntries(cases.map(([type], index) => [`c${index}`, type])));
    await rig.run([
      [insert(table, ...cases.map(([, given]) => given)), insert(table, '1', ...cases.slice(1).map(() => null))],
    ]);
    expect(await rig.sql(`SELECT ${cases.map((_, index) => `c${index}`)} FROM @.t ORDER BY _FIRN_SEQ`)).toEqual([
      cases.map(([, , stored]) => stored),
      ['1', ...cases.slice(1).map(() => null)],
    ]);
  });

  test('a dry run shows the table, the rows and the current state, and makes nothing', async () => {
    await using rig = open({ 'firn.current': 'view' });
    const shown: string[] = [];
    await rig.run([[insert(rig.table('t', { id: INT }), '1')]], { dryRun: (statements) => shown.push(...statements) });
    expect(shown.join('\n')).toMatch(/CREATE TABLE.*-- 1 row\(s\) go to.*CREATE OR REPLACE VIEW/s);
    for (const kind of ['SCHEMAS', 'TABLES', 'STAGES'])
      expect(await rig.sql(`SHOW ${kind} LIKE '${rig.name}%'`)).toEqual([]);
  });

  test('a bad value goes to the rejects table', async () => {
    await using rig = open();
    await rig.run([[insert(rig.table('t', { id: INT, day: { kind: 'date' } }), '1', 'infinity')]]);
    expect(await rig.sql('SELECT id, day FROM @.t')).toEqual([['1', null]]);
    expect(await rig.sql('SELECT BATCH, COLUMN_NAME, ORIGINAL FROM @_REJECTS')).toEqual([['1', 'DAY', 'infinity']]);
  });

  test.each(['append', 'merge'])('in mode %s, an interrupted copy leaves nothing behind its retry', async (mode) => {
    await using rig = open({ 'firn.mode': mode, 'firn.current': 'view' });
    const table = rig.table('t', { id: INT });
    const begun = [event('copyStart', table), copied(table, '1'), copied(table, '2'), ROLL];
    await rig.run([begun]);
    await rig.run([
      begun,
      [event('copyStart', table), copied(table, '2'), ROLL],
      [copied(table, '3'), event('publish', table)],
    ]);
    expect(await rig.column(`SELECT id FROM @.${mode === 'append' ? 't_current' : 't'} ORDER BY id`)).toBe('2 3');
  });

  test('a new column and a new name are followed, and a default asks for a warehouse', async () => {
    await using rig = open();
    const first = rig.table('t', { id: INT }, { id: '1' });
    const second = rig.table('u', { id: INT, a: TEXT }, { id: '1' });
    const third = rig.table('u', { id: INT, a: TEXT, b: TEXT }, { id: '1' });
    const script: SourceEvent[][] = [
      [insert(first, '1'), ROLL],
      [insert(second, '2', 'a'), ROLL],
      [event('define', third), { kind: 'fill', table: third, column: 2, value: 'old' }, insert(third, '3', 'a', null)],
    ];
    await expect(rig.run(script)).rejects.toMatchObject({ fix: expect.stringContaining('warehouse=NAME') });
    rig.set(login(standin(), true));
    await rig.run(script);
    expect(await rig.rows('SELECT id, a, b FROM @.u')).toEqual([
      '["1",null,"old"]',
      '["2","a","old"]',
      '["3","a",null]',
    ]);
  });

  test('status has the counts, and after a teardown a new pipeline numbers above the old rows', async () => {
    await using rig = open({ 'firn.current': 'view' });
    const table = rig.table('t', { id: INT, a: TEXT });
    await rig.run([[insert(table, '1', 'a'), update(table, null, ['1', 'b'])]]);
    const target = await rig.open();
    expect(await target.peek()).toMatchObject({ checkpoint: { position: '1' }, tables: [{ inserts: 2 }] });
    expect((await target.check()).filter(({ level }) => level === 'error')).toEqual([]);
    await target.teardown();
    expect(await target.peek()).toBeNull();
    await target.close();
    for (const kind of ['TABLES', 'STAGES', 'PIPES'])
      expect(await rig.sql(`SHOW ${kind} LIKE '${rig.name}%'`)).toEqual([]);

    const again = [[update(table, null, ['1', 'c'])]];
    await expect(rig.run(again)).rejects.toMatchObject({ code: 'START_REQUIRED' });
    await rig.run(again, { start: { kind: 'earliest' } });
    expect(await rig.column('SELECT a FROM @.t_current')).toBe('c');
  });
}

/** What the two do by the same code, so that it is enough to run it on one. */
export function offsetSuite(standin: () => Standin, open: (properties?: Record<string, string>) => DeliveryRig): void {
  test.each(['an update', 'a delete', 'a truncate'])(
    'outside append mode %s stops firn, after the inserts before it',
    async (name) => {
      await using rig = open({ 'firn.mode': 'merge' });
      const table = rig.table('t', { id: INT });
      const change =
        { 'an update': update(table, null, ['1']), 'a delete': remove(table, '1') }[name] ?? truncate(table);
      await expect(rig.run([[insert(table, '1')], [insert(table, '2'), change]])).rejects.toMatchObject({
        code: 'NOT_AN_INSERT',
        message: expect.stringContaining(name),
        place: 'script, offset 1',
      });
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['1']]);
    },
  );

  test('INSERTALLRECORDS turns changes into rows', async () => {
    await using rig = open({ 'firn.mode': 'merge', 'firn.params': 'r.prm' });
    rig.folder.write('r.prm', 'INSERTALLRECORDS\nMAP *.*, TARGET *.*;\n');
    const table = rig.table('t', { id: INT, a: TEXT });
    await rig.run([[insert(table, '1', 'a'), update(table, null, ['1', 'b']), remove(table, '1', 'b')]]);
    expect(await rig.column('SELECT a FROM @.t ORDER BY a')).toBe('a b b');
  });

  test('a copy that was sent whole but not checkpointed gives way to one of another snapshot', async () => {
    await using rig = open({ 'firn.current': 'view' });
    const table = rig.table('t', { id: INT });
    const copy = (...ids: string[]) => [
      event('copyStart', table),
      ...ids.map((id) => copied(table, id)),
      event('publish', table),
    ];
    await rig.run([[event('define', table)]]);
    standin().faults.add(lostCheckpoint);
    const lost = rig.run([[], [...copy('1', '2', '3'), insert(table, '4')]]);
    await expect(lost).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    expect(await rig.column('SELECT id FROM @.t_current ORDER BY id')).toBe('1 2 3 4');
    await rig.run([[], [...copy('3'), insert(table, '5')]]);
    expect(await rig.column('SELECT id FROM @.t_current ORDER BY id')).toBe('3 5');
  });

  test('a second copy sends nothing until the transactions up to its start are stored', async () => {
    await using rig = open();
    const table = rig.table('t', { id: INT });
    const script: SourceEvent[][] = [
      [insert(table, '1')],
      [{ kind: 'state', key: 'stale', value: 'yes' }, event('copyStart', table)],
      [copied(table, '1'), event('publish', table)],
    ];
    await rig.run(script.slice(0, 1));
    standin().faults.add({ ...lostCheckpoint, skip: 1 });
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    expect(await rig.column('SELECT _FIRN_OP FROM @.t')).toBe('c');
  });

  test('a copy that the source gives up, and then follows with changes, is a gap', async () => {
    await using rig = open();
    const table = rig.table('t', { id: INT });
    const run = rig.run([[event('copyStart', table), copied(table, '1'), ROLL], [insert(table, '2')]]);
    await expect(run).rejects.toMatchObject({ code: 'CHANNEL_GAP' });
  });

  test('a replay under another mapping stops, and one under the old goes on', async () => {
    await using rig = open();
    const table = rig.table('t', { id: INT, a: TEXT });
    const script = [[insert(table, '1', 'a')], [insert(table, '2', 'b')]];
    await rig.run(script.slice(0, 1));
    standin().faults.add(lostCheckpoint);
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    rig.set({ 'firn.source.excludeColumns': '*.t.a' });
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'REPLAY_DIFFERS' });
    rig.set({ 'firn.source.excludeColumns': '' });
    await rig.run(script);
    expect(await rig.rows('SELECT DISTINCT id, _FIRN_SEQ FROM @.t')).toEqual(['["1","1"]', '["2","2"]']);
  });

  test('a transaction cannot be skipped once its rows have gone out', async () => {
    await using rig = open();
    const table = rig.table('t', { id: INT });
    const first = [insert(table, '1')];
    await rig.run([first]);
    standin().faults.add(lostCheckpoint);
    await expect(rig.run([first, [insert(table, '2')]])).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    const skipped = { kind: 'badRecord', error: new FirnError('USAGE', 'skipped'), raw: '', ordered: 'skip' } as const;
    const run = rig.run([first, [skipped, ROLL], [insert(table, '3')]], { onBadRecord: 'record' });
    await expect(run).rejects.toMatchObject({ code: 'CHANNEL_GAP' });
  });

  test('a process that has been replaced sends nothing', async () => {
    await using rig = open();
    const script = [[insert(rig.table('t', { id: INT }), '1')]];
    const [old, successor] = [await rig.open(), await rig.open()];
    const claim = old.claim.bind(old);
    old.claim = async () => {
      const checkpoint = await claim();
      old.claim = claim;
      await successor.claim().finally(() => successor.close());
      return checkpoint;
    };
    await expect(rig.run(script, { target: old, retries: 1 })).rejects.toMatchObject({ code: 'REPLACED' });
    await rig.run(script);
    expect(await rig.column('SELECT id FROM @.t')).toBe('1');
  });
}
