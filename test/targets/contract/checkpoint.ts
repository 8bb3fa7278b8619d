import { describe, expect, test } from 'vitest';
import type { Target } from '../../../src/core/target.ts';
import { INT, insert, ROLL, ScriptedSource } from '../../support/events.ts';
import type { NewRig } from '../contract.ts';

/** Runs `before` ahead of the nth apply, and `after` once it has committed. */
function intercept(
  target: Target,
  nth: number,
  hooks: { before?(): Promise<unknown>; after?(): Promise<unknown> },
): Target {
  const apply = target.apply.bind(target);
  let calls = 0;
  target.apply = async (batch) => {
    const now = ++calls === nth;
    if (now) await hooks.before?.();
    const applied = await apply(batch);
    if (now) await hooks.after?.();
    return applied;
  };
  return target;
}

// With no key, a transaction applied twice shows as a row too many.
const scriptOf = (rig: ReturnType<NewRig>) =>
  ['1', '2', '3'].map((id) => [insert(rig.table('t', { id: INT }, { key: [] }), id), ROLL]);
const ALL = [['1'], ['2'], ['3']];

/** For every target. These tests only insert rows. */
export function checkpointContract(newRig: NewRig): void {
  describe('checkpoint', () => {
    test('a second run changes nothing, and the source hears only of what is committed', async () => {
      await using rig = newRig();
      const source = new ScriptedSource(scriptOf(rig));
      await rig.run([], { source });
      await rig.run([], { source });
      expect(await rig.sql('SELECT id FROM @.t ORDER BY id')).toEqual(ALL);
      expect(source.acknowledged).toEqual([1, 2, 3]);
      const target = await rig.open();
      const stored = await target.peek().finally(() => target.close());
      expect(stored).toMatchObject({ checkpoint: { position: '3', batches: 3, epoch: 2 }, tables: [{ inserts: 3 }] });
    });

    test('a replaced process commits nothing more, and says so', async () => {
      await using rig = newRig();
      const successor = await rig.open();
      const target = intercept(await rig.open(), 2, {
        before: () => successor.claim().finally(() => successor.close()),
      });
      await expect(rig.run(scriptOf(rig), { target, retries: 3 })).rejects.toMatchObject({ code: 'REPLACED', exit: 3 });
      expect(await rig.sql('SELECT id FROM @.t')).toEqual([['1']]);
    });

    test('state entries come back with the position they were committed with', async () => {
      await using rig = newRig();
      const entry = (key: string, value: string | null) => ({ kind: 'state', key, value }) as const;
      await rig.run([[entry('a', "it's \\ \0 é"), entry('b', '1'), ROLL], [entry('b', null)]]);
      const target = await rig.open();
      const { position, state } = (await target.peek())?.checkpoint ?? {};
      await target.close();
      expect([position, state]).toEqual(['2', new Map([['a', "it's \\ \0 é"]])]);
    });

    test("teardown drops firn's own tables and leaves the replica", async () => {
      await using rig = newRig();
      await rig.run(scriptOf(rig));
      const target = await rig.open();
      await target.teardown();
      expect(await target.peek()).toBeNull();
      await target.close();
      expect(await rig.sql('SELECT id FROM @.t ORDER BY id')).toEqual(ALL);
    });
  });
}

/** For targets that merge changes by key. */
export function checkpointMergeContract(newRig: NewRig): void {
  describe('checkpoint, merged', () => {
    test('a target that was rewound, owner and all, is replayed into', async () => {
      await using rig = newRig();
      const rewind = async () => {
        await rig.sql("UPDATE @_CHECKPOINT SET SOURCE_POSITION = '1', OWNER_ID = 'older', EPOCH = 0");
        await rig.sql('DELETE FROM @.t WHERE id > 1');
      };
      await rig.run(scriptOf(rig), { target: intercept(await rig.open(), 2, { after: rewind }), retries: 1 });
      expect(await rig.sql('SELECT id FROM @.t ORDER BY id')).toEqual(ALL);
    });

    test('all tables of a batch commit together or not at all', async () => {
      await using rig = newRig();
      await rig.sql('CREATE SCHEMA @');
      await rig.sql('CREATE TABLE @.z (id INTEGER, must INTEGER NOT NULL)');
      const [a, z] = [rig.table('a', { id: INT }), rig.table('z', { id: INT, must: INT })];
      const script = [[insert(a, '1')], [insert(a, '2'), insert(z, '1', null)], [insert(a, '3')]];
      await expect(rig.run(script)).rejects.toMatchObject({ exit: 3, place: 'script, offset 1' });
      expect(await rig.sql('SELECT * FROM @.a')).toEqual([['1']]);
      expect(await rig.position()).toBe('1');
    });

    test('a dry run prints the statements of the next batch, and writes nothing', async () => {
      await using rig = newRig();
      const printed: string[] = [];
      const source = new ScriptedSource(scriptOf(rig));
      await rig.run([], { source, dryRun: (statements) => printed.push(...statements) });
      expect(printed.filter((sql) => /^(CREATE TABLE|INSERT INTO) .*\."t" /i.test(sql))).toHaveLength(2);
      expect([await rig.columns('t'), source.acknowledged]).toEqual([null, []]);
      await expect(rig.position()).rejects.toThrow(/does not exist/);
    });

    test('a checkpoint of a later format is refused', async () => {
      await using rig = newRig();
      await rig.run([]);
      await rig.sql('UPDATE @_CHECKPOINT SET FORMAT_VERSION = 99');
      await expect(rig.run(scriptOf(rig))).rejects.toMatchObject({ code: 'FORMAT_NEWER' });
    });

    test('the checkpoint table counts batches and claims', async () => {
      await using rig = newRig();
      await rig.run(scriptOf(rig));
      await rig.run(scriptOf(rig));
      expect(await rig.sql('SELECT BATCHES, EPOCH FROM @_CHECKPOINT')).toEqual([['3', '2']]);
    });
  });
}
