import { expect, test } from 'vitest';
import type { SourceEvent } from '../../../src/core/event.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import { copied, event, INT, insert, ROLL, TEXT } from '../../support/events.ts';
import { Rig, snowflakeProperties } from '../../support/rig.ts';

const CREATE_DRAFT = /^CREATE .*_DRAFT\w*" CLONE/;
const ALTER_DRAFT = /^ALTER TABLE \S*_DRAFT/;
const CLONE_INTO_PLACE = /CLONE .* COPY GRANTS$/;
const DEFINITION = "SELECT GET_DDL('TABLE', 'DB.@.T')";

/** Holds the next statement that matches, once `skip` have passed. */
function hold(standin: Standin, match: RegExp, skip = 0) {
  let release = () => {};
  const until = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { release, reached: standin.faults.add({ action: 'hold', match, skip, until }).struck };
}

/** Leaves an empty table with a masking policy, and its copy unfinished. Returns the script that publishes it. */
async function beginCopy(rig: Rig) {
  const t = rig.table('t', { id: INT, v: TEXT }, { id: '1' });
  const start = (slices: 'begin' | 'resume') => ({ ...event('copyStart', t), slices }) as SourceEvent;
  const begin = [start('begin'), copied(t, '1', 'secret'), ROLL];
  await rig.run([begin]);
  for (const sql of [
    `CREATE MASKING POLICY DB.PUBLIC.MASK AS (v VARCHAR) RETURNS VARCHAR -> CASE WHEN CURRENT_ROLE() IN ('PUBLIC') THEN v END`,
    'GRANT APPLY MASKING POLICY ON ACCOUNT TO ROLE PUBLIC',
    'ALTER TABLE @.t ALTER COLUMN V SET MASKING POLICY DB.PUBLIC.MASK',
  ])
    await rig.sql(sql);
  return { t, script: [begin, [start('resume'), event('publish', t), ROLL]] };
}

test("a replaced writer's draft does not cost its successor's table a policy", async () => {
  await using standin = await startStandin();
  await using rig = new Rig(snowflakeProperties(standin.jdbcUrl));
  const { script } = await beginCopy(rig);
  const definition = await rig.sql(DEFINITION);

  const oldDraft = hold(standin, CREATE_DRAFT);
  const old = rig.run(script, { retries: 2, scratch: rig.folder.path('old') }).catch((error) => error);
  await oldDraft.reached;
  const newClone = hold(standin, CLONE_INTO_PLACE);
  const successor = rig.run(script);
  await newClone.reached;

  // The old writer makes its draft, which has no policy yet, just before the successor clones its own.
  const oldPolicy = hold(standin, ALTER_DRAFT);
  oldDraft.release();
  await oldPolicy.reached;
  newClone.release();
  await successor;
  oldPolicy.release();

  expect(await old).toMatchObject({ code: 'REPLACED' });
  expect(String(definition)).toContain('MASK');
  expect(await rig.sql(DEFINITION)).toEqual(definition);
  expect(await rig.sql('SELECT * FROM @.t')).toEqual([['1', 'secret']]);
});

test.for([
  ['claims the pipeline', /^SHOW TRANSACTIONS/],
  ['drops the shadow', /^DROP TABLE .*_COPY_[0-9A-F]+"$/],
] as const)('a draft made just before a successor %s cannot undo its changes', async ([, successorStep]) => {
  await using standin = await startStandin();
  await using rig = new Rig(snowflakeProperties(standin.jdbcUrl));
  const { t, script } = await beginCopy(rig);
  // As when the successor logs in as another user, who may not end the old writer's session.
  standin.faults.add({ action: 'fail', code: '002043', match: /ABORT_SESSION/ });

  // Its first draft only tries the clone out, before the batch commits.
  const oldDraft = hold(standin, CREATE_DRAFT, 1);
  const old = rig.run(script, { retries: 2, scratch: rig.folder.path('old') }).catch((error) => error);
  await oldDraft.reached;
  const newStep = hold(standin, successorStep);
  const successor = rig.run([...script, [insert(t, '2', 'later')]]);
  await newStep.reached;

  const oldClone = hold(standin, CLONE_INTO_PLACE);
  oldDraft.release();
  await Promise.race([oldClone.reached, old]);
  newStep.release();
  await successor;
  oldClone.release();

  const ending = await old;
  expect(await rig.sql('SELECT id FROM @.t ORDER BY id')).toEqual([['1'], ['2']]);
  expect(ending).toMatchObject({ code: 'REPLACED' });
});
