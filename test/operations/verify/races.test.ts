import { expect, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { silentLog } from '../../../src/core/log.ts';
import { openPipeline } from '../../../src/operations/run/pipeline.ts';
import { queryable, warehouseOf, withSides } from '../../../src/operations/verify/open.ts';
import { catchUp, checkpointOf, type Examiner, recheck, type Stream } from '../../../src/operations/verify/recheck.ts';
import { storedTargetTables } from '../../../src/schema/schema-plan.ts';
import { Pipeline, sharedServer } from '../../sources/postgres/pipeline.ts';
import { eventually } from '../../support/firn.ts';

const server = sharedServer(15);
const WAIT = 100_000;

test('a change that lands at any step of a repair is neither overwritten nor reported', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT n, 'old' FROM generate_series(1, 9) n",
  );
  const { settings } = loadSettings(pipeline.config);
  const { commands, target, run } = await openPipeline(settings, silentLog, {});
  const stop = new AbortController();
  const running = run(stop.signal);
  const rows = async () => (await target.query('SELECT id, v FROM public.t ORDER BY id')).rows.map(String);
  await withSides(settings, warehouseOf(settings, target), async (sides) => {
    const plain: Examiner = { ...queryable(settings, sides), stream: commands, onBadValue: 'keep', now: Date.now };
    const write = (sql: string) => pipeline.sql.run(sql).then(() => catchUp(plain, WAIT));
    await eventually(async () => expect(await rows()).toHaveLength(9));
    await target.query(
      "UPDATE public.t SET v = 'wrong' WHERE id <= 5; DELETE FROM public.t WHERE id IN (6, 7); INSERT INTO public.t VALUES (10, 'extra')",
    );

    // Row 1 changes once the source has been read. The others change after both reads, just before the repair enters.
    const steps = [
      "UPDATE t SET v = 'new' WHERE id = 1",
      "UPDATE t SET v = 'new' WHERE id = 2; DELETE FROM t WHERE id IN (3, 6); UPDATE t SET id = 40 WHERE id = 4; INSERT INTO t VALUES (10, 'new')",
    ];
    const stream: Stream = {
      watch: (observer) => commands.watch(observer),
      unwatch: (observer) => commands.unwatch(observer),
      async commit(task, waitMs) {
        const step = steps.shift();
        if (step) await write(step);
        return commands.commit(task, waitMs);
      },
    };
    const targetTable = storedTargetTables((await checkpointOf(target)).state)[0]?.id ?? '';
    const suspects = [1, 2, 3, 4, 5, 6, 7, 8, 10].map((id) => `["${id}"]`);
    const { differences } = await recheck({ ...plain, stream }, { targetTable, suspects, repair: true, waitMs: WAIT });
    expect(differences.map(({ key, repaired }) => [key.id, repaired])).toEqual([
      ['5', true],
      ['7', true],
    ]);
    // The insert of 10 was taken as new, so it stands beside the extra row until the next repair.
    await recheck(plain, { targetTable, suspects, repair: true, waitMs: WAIT });
    expect(await rows()).toEqual(['1,new', '2,new', '5,old', '7,old', '8,old', '9,old', '10,new', '40,old']);

    // Since the repair, an insert replaces a stray row instead of joining it.
    await target.query("INSERT INTO public.t VALUES (50, 'stray')");
    await write("INSERT INTO t VALUES (50, 'new')");
    expect((await rows()).slice(-2)).toEqual(['40,old', '50,new']);

    // With no room for their rows, suspects are deferred and not judged.
    await target.query("UPDATE public.t SET v = 'wrong'");
    const tight = await recheck({ ...plain, pieceBytes: 1 }, { targetTable, suspects, repair: false, waitMs: WAIT });
    expect([tight.differences.map(({ kind }) => kind), tight.deferred.length]).toEqual([['differing'], 5]);
  }).finally(async () => {
    stop.abort();
    await running;
  });
}, 300_000);
