import { describe, expect, test } from 'vitest';
import { silentLog } from '../../../src/core/log.ts';
import type { Observer } from '../../../src/core/task.ts';
import { Backlog } from '../../../src/operations/verify/backlog.ts';
import { createMapping } from '../../../src/transform/mapping.ts';
import { INT, insert, ROLL, remove, ScriptedSource, TEXT, update } from '../../support/events.ts';
import { IS_LONG_RUN, inLongRun, longTest } from '../../support/long.ts';
import { Rig } from '../../support/rig.ts';
import { type Call, commitsTo, Front, refusal } from './front.ts';
import type { Lake } from './lake.ts';

const sorted = (rows: readonly (readonly (string | null)[])[]) => rows.map(String).sort();

/** Two batches on a table with a key, and on one with none, where a batch applied twice shows as a row too many. */
function scriptOf(rig: Rig) {
  const [a, z] = [rig.table('a', { id: INT, v: TEXT }), rig.table('z', { id: INT }, { key: [] })];
  return [
    [insert(a, '1', 'one'), insert(a, '2', 'two'), insert(a, '3', 'three'), insert(z, '7'), insert(z, '7'), ROLL],
    [update(a, ['1'], ['4']), remove(a, '2'), insert(z, '8'), remove(z, '7'), ROLL],
  ];
}
const EXPECTED = [
  ['3,three', '4,one'],
  ['7', '8'],
];

/** The second batch's commit to a table. */
const second = (table: string) => (call: Call) => commitsTo(call, table) && call.body.includes('"firn.position":"2"');

const CONFLICT = refusal(409, 'CommitFailedException', 'Requirement failed');

export function commitTests(lake: () => Lake): void {
  const rowsOf = async (rig: Rig) => [
    sorted(await lake().read(`${rig.name}.a`)),
    sorted(await lake().read(`${rig.name}.z`)),
  ];

  /** Without the catalog's own. */
  const filesOf = async (table: string) => (await lake().files(table)).filter((key) => !key.endsWith('.json'));
  const setCurrent = (table: string, id: number | undefined) =>
    lake().commit(table, { action: 'set-snapshot-ref', 'ref-name': 'main', type: 'branch', 'snapshot-id': id });

  describe.for([
    ['a table at a time', false],
    ['all tables at once', true],
  ] as const)('committing %s', ([, transacts]) => {
    test.for(['after', ...inLongRun('before')])('a commit that is cut off %s it is made counts once', async (when) => {
      await using front = await Front.start(lake(), { transacts });
      await using rig = new Rig(front.properties());
      const happened = front.once(second('z'), async (_, pass) => (when === 'after' ? pass().then(() => null) : null));
      await expect(rig.run(scriptOf(rig))).rejects.toMatchObject({ code: 'CATALOG_UNAVAILABLE', exit: 1 });
      await rig.run(scriptOf(rig));
      expect([happened(), await rowsOf(rig)]).toEqual([true, EXPECTED]);
      expect(front.calls.some(({ path }) => path === 'transactions/commit')).toBe(transacts);
      const { snapshots } = await lake().metadata(`${rig.name}.z`);
      expect(snapshots.map(({ summary }) => summary['firn.position'])).toEqual(['1', '2']);
    });

    test('rows that a compactor moves just before the commit are found again', async () => {
      await using front = await Front.start(lake(), { transacts });
      await using rig = new Rig(front.properties());
      const happened = front.once(second('a'), async (_, pass) => {
        await lake().python('compact', { table: `${rig.name}.a` });
        return pass();
      });
      await rig.run(scriptOf(rig));
      expect([happened(), await rowsOf(rig)]).toEqual([true, EXPECTED]);
    });

    (transacts ? longTest : test)(
      'a key that another writer inserts just before the commit does not come out twice',
      async () => {
        await using front = await Front.start(lake(), { transacts });
        await using rig = new Rig(front.properties());
        const [table, a] = [`${rig.name}.a`, rig.table('a', { id: INT, v: TEXT })];
        // The first batch only inserts, and the second moves a row to a new key.
        const theirs = [[1, 5], [4]];
        const isDue = (call: Call) =>
          commitsTo(call, 'a') && call.body.includes(`"firn.position":"${3 - theirs.length}"`);
        front.meddler = async (call, pass) => {
          const rows = isDue(call) && theirs.shift()?.map((id) => ({ id, v: 'theirs' }));
          if (rows) await lake().python('append', { table, rows });
          return pass();
        };
        await rig.run([[insert(a, '1', 'one'), insert(a, '2', 'two'), ROLL], [update(a, ['2'], ['4'])]]);
        expect([theirs, sorted(await lake().read(table))]).toEqual([[], ['1,one', '4,two', '5,theirs']]);
      },
    );

    longTest('a commit that a gateway repeats, and reports as a conflict, counts once', async () => {
      await using front = await Front.start(lake(), { transacts });
      await using rig = new Rig(front.properties());
      const happened = front.once(second('z'), (_, pass) => pass().then(pass));
      await rig.run(scriptOf(rig));
      expect([happened(), await rowsOf(rig)]).toEqual([true, EXPECTED]);
    });

    longTest('a checkpoint that was rolled back without its tables stops firn', async () => {
      await using front = await Front.start(lake(), { transacts });
      await using rig = new Rig(front.properties());
      const checkpoint = `firn.${rig.name}_checkpoint`;
      await rig.run(scriptOf(rig).slice(0, 1));
      const earlier = (await lake().metadata(checkpoint)).snapshots.at(-1)?.['snapshot-id'];
      await rig.run(scriptOf(rig));
      await setCurrent(checkpoint, earlier);
      await expect(rig.run(scriptOf(rig))).rejects.toMatchObject({ code: 'CHECKPOINT_DAMAGED' });
      expect(await rowsOf(rig)).toEqual(EXPECTED);
    });

    longTest('a replaced process that wakes in the middle of its commit adds nothing', async () => {
      await using front = await Front.start(lake(), { transacts });
      await using rig = new Rig(front.properties());
      const script = scriptOf(rig);
      const more = [...script, [insert(rig.table('z', { id: INT }, { key: [] }), '9')]];
      front.once(second('z'), async (_, pass) => rig.run(more).then(pass));
      await expect(rig.run(script, { retries: 2 })).rejects.toMatchObject({ code: 'REPLACED' });
      expect(await rowsOf(rig)).toEqual([EXPECTED[0], ['7', '8', '9']]);
    });

    longTest('a row that another writer changes just before the commit does not come out twice', async () => {
      await using front = await Front.start(lake(), { transacts });
      await using rig = new Rig(front.properties());
      front.once(second('a'), async (_, pass) => rig.sql("UPDATE @.a SET v = 'theirs' WHERE id < 3").then(pass));
      await rig.run(scriptOf(rig), { retries: 1 });
      // Before its commit the batch is made again on their rows. After it, its own values stand.
      expect((await rowsOf(rig))[0]).toEqual(['3,three', transacts ? '4,theirs' : '4,one']);
    });
  });

  test.for([409, ...inLongRun(500)])(
    'a commit of several tables that ends half way with %i is finished',
    async (status) => {
      await using front = await Front.start(lake(), { transacts: true });
      await using rig = new Rig(front.properties());
      const happened = front.once(second('z'), (_, pass) => {
        front.breakOff = refusal(status, 'CommitFailedException', 'Not this table');
        return pass();
      });
      await rig.run(scriptOf(rig), { retries: status === 500 ? 1 : 0 });
      expect([happened(), await rowsOf(rig)]).toEqual([true, EXPECTED]);
    },
  );

  longTest('one 404 does not end commits of several tables where the catalog lists them', async () => {
    await using front = await Front.start(lake(), { transacts: true });
    await using rig = new Rig(front.properties());
    front.once(second('z'), async () => ({ status: 404, body: 'No route' }));
    const told: unknown[] = [];
    const log = { ...silentLog, info: (fields: object) => told.push(fields) };
    await expect(rig.run(scriptOf(rig), { target: await rig.open(log) })).rejects.toMatchObject({
      code: 'CATALOG_REFUSED',
    });
    expect(told).toEqual([{ multiTableCommit: true }]);
    expect((await rowsOf(rig))[1]).toEqual(['7', '7']);
  });

  test('a table that was rolled back stops firn until it is put back', async () => {
    await using rig = new Rig(lake().properties());
    const [table, t] = [`${rig.name}.t`, rig.table('t', { id: INT })];
    const script = ['1', '2', '3'].map((id) => [insert(t, id), ROLL]);
    await rig.run(script.slice(0, 2));
    const [older, newer] = (await lake().metadata(table)).snapshots.map((each) => each['snapshot-id']);
    await setCurrent(table, older);
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'CATALOG_TABLE_ROLLED_BACK', exit: 3 });
    if (IS_LONG_RUN) {
      // The current snapshot is then the newest, and still lacks the batch.
      await lake().python('compact', { table });
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'CATALOG_TABLE_ROLLED_BACK' });
    }
    expect(await lake().read(table)).toEqual([['1']]);
    await setCurrent(table, newer);
    await rig.run(script);
    expect(sorted(await lake().read(table))).toEqual(['1', '2', '3']);
  });

  describe('the files of', () => {
    test('a batch that is refused are deleted', async () => {
      await using front = await Front.start(lake(), { transacts: true });
      await using rig = new Rig(front.properties());
      const [table, t] = [`${rig.name}.t`, rig.table('t', { id: INT })];
      let before: string[] = [];
      front.meddler = async (call, pass) => {
        if (second('t')(call)) return CONFLICT;
        const reply = await pass();
        if (commitsTo(call, 't')) before = await filesOf(table);
        return reply;
      };
      const script = [[insert(t, '1'), ROLL], [update(t, ['1'], ['2'])]];
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'CATALOG_CONTENDED' });
      expect([await filesOf(table), await lake().read(table)]).toEqual([before, [['1']]]);
      const checkpoint = `firn.${rig.name}_checkpoint`;
      // A row, a manifest and a list for each.
      expect((await filesOf(checkpoint)).length).toBe(3 * (await lake().metadata(checkpoint)).snapshots.length);
    });

    longTest('a batch that the checkpoint lists stay, however often its table refuses it', async () => {
      await using front = await Front.start(lake());
      await using rig = new Rig(front.properties());
      front.meddler = async (call, pass) => (second('a')(call) ? CONFLICT : pass());
      await expect(rig.run(scriptOf(rig))).rejects.toMatchObject({ code: 'CATALOG_CONTENDED' });
      front.meddler = (_, pass) => pass();
      await rig.run([]);
      expect(await rowsOf(rig)).toEqual(EXPECTED);
    });

    longTest('a rewrite are deleted if it is refused, and stay if a gateway repeats it', async () => {
      await using front = await Front.start(lake());
      await using rig = new Rig(front.properties());
      const table = `${rig.name}.t`;
      const [old, next] = [rig.table('t', { id: INT }, { id: '1' }), rig.table('t', { id: TEXT }, { id: '1' })];
      let rewrites = 0;
      front.meddler = async (call, pass) => {
        if (!commitsTo(call, 't') || !call.body.includes('add-schema')) return pass();
        return ++rewrites === 1 ? CONFLICT : pass().then(() => CONFLICT);
      };
      await rig.run([[insert(old, '9'), insert(old, '10'), ROLL], [insert(next, 'x')]]);
      expect([rewrites, sorted(await lake().read(table))]).toEqual([2, ['10', '9', 'x']]);
      expect((await filesOf(table)).length).toBe(3 * 3);
      // The key has its order and its bounds, as text.
      expect((await lake().read(table, "id < 'a'")).flat()).toEqual(['10', '9']);
      expect(await lake().python('planned', { table, filter: "id = 'x'" })).toBe(1);
    });
  });

  longTest('a tag that is made while snapshots are about to expire stays', async () => {
    await using front = await Front.start(lake());
    await using rig = new Rig(`${front.properties()}firn.iceberg.snapshots=2\n`);
    const [table, t] = [`${rig.name}.t`, rig.table('t', { id: INT })];
    const isThird = (call: Call) => commitsTo(call, 't') && call.body.includes('"firn.position":"3"');
    front.once(isThird, async (_, pass) => {
      const id = (await lake().metadata(table)).snapshots[0]?.['snapshot-id'];
      const reply = await pass();
      await lake().commit(table, { action: 'set-snapshot-ref', 'ref-name': 'kept', type: 'tag', 'snapshot-id': id });
      return reply;
    });
    await rig.run(['1', '2', '3', '4', '5'].map((id) => [insert(t, id), ROLL]));
    expect(await lake().python('read_snapshots', { table })).toEqual([1, 4, 5]);
    const ids = front.calls.flatMap(({ body }) => body.match(/"snapshot-ids":\[.*?\]/g) ?? []);
    expect([ids.length > 0, ids.filter((each) => each.includes(','))]).toEqual([true, []]);
  });

  describe('a batch that is committed and in only some of its tables', () => {
    async function interrupted(front: Front, rig: Rig): Promise<void> {
      front.once(second('a'), async () => refusal(503, 'ServiceUnavailableException', 'Slow down'));
      await expect(rig.run(scriptOf(rig))).rejects.toMatchObject({ code: 'CATALOG_UNAVAILABLE' });
      expect((await rowsOf(rig))[0]).toEqual(['1,one', '2,two', '3,three']);
    }

    test('is finished by the next start, also after a compaction, with no word from the source', async () => {
      await using front = await Front.start(lake());
      await using rig = new Rig(front.properties());
      await interrupted(front, rig);
      await lake().python('compact', { table: `${rig.name}.a` });
      await rig.run([]);
      expect(await rowsOf(rig)).toEqual(EXPECTED);
    });

    longTest('keeps firn verify from taking its rows for differences', async () => {
      await using front = await Front.start(lake());
      await using rig = new Rig(front.properties());
      await interrupted(front, rig);
      const target = await rig.open();
      const mapping = createMapping({}, silentLog);
      const backlog = new Backlog(new ScriptedSource([]), mapping, target);
      backlog.watch({ read() {}, mapped() {} } satisfies Observer);
      try {
        await expect(backlog.commit()).rejects.toMatchObject({ code: 'BATCH_PENDING', exit: 2 });
        await rig.run([]);
        await backlog.commit();
      } finally {
        await target.close();
      }
    });

    longTest('stops firn if a table that lacks it is gone', async () => {
      await using front = await Front.start(lake());
      await using rig = new Rig(front.properties());
      await interrupted(front, rig);
      await rig.sql('DROP TABLE @.a');
      await expect(rig.run([])).rejects.toMatchObject({ code: 'TABLE_VANISHED', exit: 3 });
    });

    longTest('stops firn if its files have been taken for orphans', async () => {
      await using front = await Front.start(lake());
      await using rig = new Rig(front.properties());
      await rig.run(scriptOf(rig).slice(0, 1));
      const before = await lake().files(`${rig.name}.a`);
      await interrupted(front, rig);
      for (const key of await lake().files(`${rig.name}.a`)) if (!before.includes(key)) await lake().remove(key);
      await expect(rig.run([])).rejects.toMatchObject({ code: 'CATALOG_TABLE_DAMAGED', exit: 3 });
      expect((await rowsOf(rig))[0]).toEqual(['1,one', '2,two', '3,three']);
    });
  });

  longTest('a catalog that can rename a table is asked to, and no rows are copied', async () => {
    await using front = await Front.start(lake());
    await using rig = new Rig(front.properties());
    front.endpoints.push('tables/rename');
    front.once(
      ({ path }) => path === 'tables/rename',
      async () => refusal(403, 'ForbiddenException', 'Not yours to rename'),
    );
    const script = ['old', 'new'].map((name) => [insert(rig.table(name, { id: INT }, { id: '1' }), '1'), ROLL]);
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'CATALOG_ACCESS_DENIED' });
    expect(JSON.parse(front.calls.at(-1)?.body ?? '')).toEqual({
      source: { namespace: [rig.name], name: 'old' },
      destination: { namespace: [rig.name], name: 'new' },
    });
  });

  longTest("a new table asks for a location of its own if a renamed table has its name's", async () => {
    await using front = await Front.start(lake());
    await using rig = new Rig(front.properties());
    front.endpoints.push('tables/rename');
    const named = (name: string, id: string) => [insert(rig.table(name, { id: INT }, { id }), id), ROLL];
    const usual = (name: string) => `s3://lake/${rig.name}/${name}`;
    const asked: string[] = [];
    front.meddler = async (call, pass) => {
      if (call.path === 'tables/rename') {
        await lake().python('create', { table: `${rig.name}.new` });
        await rig.sql('DROP TABLE @.old');
        return { status: 204, body: '' };
      }
      if (call.method !== 'POST' || !call.path.endsWith('/tables')) return pass();
      const { name, location } = JSON.parse(call.body);
      if (location) asked.push(location);
      const message = `Unable to create table at location '${usual(name)}' because it conflicts with existing table or namespace at location '${usual(name)}'`;
      return name === 'theirs' && !location ? refusal(403, 'ForbiddenException', message) : pass();
    };
    const script = [named('old', '1'), named('new', '1'), named('old', '2'), named('theirs', '3')];
    await rig.run(script.slice(0, 2));
    await rig.run(script);
    expect(asked.map((location) => location.replace(/_[\da-f]{8}$/, '_*'))).toEqual([
      usual('old_*'),
      usual('theirs_*'),
    ]);
    expect([await lake().read(`${rig.name}.old`), await lake().read(`${rig.name}.theirs`)]).toEqual([[['2']], [['3']]]);
  });

  test('a token is replaced when it is refused or old, and so are lapsed storage credentials', async () => {
    await using front = await Front.start(lake());
    await using rig = new Rig(front.properties());
    front.once(second('a'), async (_, pass) => {
      front.tokens.clear();
      front.tokenSeconds = 0.001;
      return pass();
    });
    await rig.run(scriptOf(rig));
    // One at the start, and one for the refusal.
    expect(front.issued.length).toBeGreaterThan(1);
    await rig.columns('a');
    const issued = front.issued.length;
    await new Promise((resolve) => setTimeout(resolve, 20));
    await rig.columns('a');
    expect(front.issued.length, 'the last token was too old to use').toBeGreaterThan(issued);

    const target = await rig.open();
    front.lapsed = 1;
    const found = await target.peek().finally(() => target.close());
    expect([found?.checkpoint.position, front.lapsed < 0]).toEqual(['2', true]);
  });
}
