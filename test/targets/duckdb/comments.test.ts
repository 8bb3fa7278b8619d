import { expect, test } from 'vitest';
import { INT, insert, TEXT } from '../../support/events.ts';
import { tracked } from '../contract/schema.ts';
import { DeliveryRig } from '../snowflake/ingest/rig.ts';

test('comments outlast a retype, a new current state and a move to another schema', async () => {
  await using rig = new DeliveryRig(undefined, { 'firn.current': 'view' });
  const comments = () =>
    rig.column(`SELECT comment FROM (SELECT comment, schema_name FROM duckdb_columns() UNION ALL
      SELECT comment, schema_name FROM duckdb_tables()) WHERE comment IS NOT NULL AND schema_name <> '_FIRN' ORDER BY 1`);
  const script = [[insert(tracked(rig, 't', '1', { 'id:1': INT, 'v:2': INT }), '1', '1')]];
  await rig.run(script);
  await rig.sql("COMMENT ON TABLE @.t IS 'a'; COMMENT ON COLUMN @.t.v IS 'b'; COMMENT ON COLUMN @.t_current.v IS 'c'");
  const retyped = tracked(rig, 't', '1', { 'id:1': INT, 'v:2': TEXT });
  script.push([insert(retyped, '2', 'two')]);
  await rig.run(script);
  expect(await comments()).toBe('a b c');
  script.push([insert({ ...retyped, schema: 'elsewhere' }, '3', 'three')]);
  await rig.run(script);
  expect([await comments(), await rig.column('SELECT count(*) FROM elsewhere.t')]).toEqual(['a b', '3']);
});
