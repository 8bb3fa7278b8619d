import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Table, ValueType } from '../../../src/core/table.ts';
import { parseDeclared } from '../../../src/targets/snowflake/governance/declared.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import { insert } from '../../support/events.ts';
import { Rig, snowflakeProperties } from '../../support/rig.ts';
import { DeliveryRig, propertiesOf } from './ingest/rig.ts';

const INT: ValueType = { kind: 'integer', bits: 32 };
const decimal = (precision: number, scale: number): ValueType => ({ kind: 'decimal', precision, scale });

let standin: Standin;
beforeAll(async () => {
  standin = await startStandin();
  const policy = (roles: string) => `AS (v NUMBER) RETURNS NUMBER -> IFF(CURRENT_ROLE() IN (${roles}), v, NULL)`;
  for (const sql of [
    `CREATE MASKING POLICY pay ${policy("'LOADER', 'PLAIN', 'ACCOUNTADMIN'")}`,
    `CREATE MASKING POLICY admins ${policy("'ACCOUNTADMIN'")}`,
    "CREATE ROW ACCESS POLICY no_rows AS (v NUMBER) RETURNS BOOLEAN -> CURRENT_ROLE() IN ('ACCOUNTADMIN')",
    "CREATE ROW ACCESS POLICY all_rows AS (v NUMBER) RETURNS BOOLEAN -> CURRENT_ROLE() IN ('LOADER', 'ACCOUNTADMIN')",
    'CREATE TAG pii',
    'ALTER TAG pii SET MASKING POLICY pay',
    'CREATE TAG top',
    'ALTER TAG top SET MASKING POLICY admins',
    'GRANT APPLY MASKING POLICY ON ACCOUNT TO ROLE loader',
  ])
    await standin.query(sql);
});
afterAll(() => standin?.close());

/** A table with one row, on which an administrator then runs these ALTERs. */
async function governed(role: string, ...alters: string[]) {
  const rig = new Rig(snowflakeProperties(`${standin.jdbcUrl}&role=${role}`));
  const version = (pay: ValueType) => rig.table('t', { id: INT, pay });
  const first = [insert(version(decimal(10, 2)), '1', '1.25')];
  await rig.run([first]);
  const name = `${rig.name}.t`;
  for (const alter of alters) await standin.query(`ALTER TABLE ${name} ${alter}`);
  return Object.assign(rig, {
    add: (type: ValueType, pay: string) => rig.run([first, [insert(version(type), '2', pay)]], { onBadValue: 'keep' }),
    ddl: async () => Object.values((await standin.query(`SELECT GET_DDL('TABLE', '${name}')`))[0] ?? {})[0],
    pays: async () => (await standin.query(`SELECT pay FROM ${name} ORDER BY id`)).map(({ PAY }) => Number(PAY)),
  });
}

const POLICY = 'MODIFY COLUMN pay SET MASKING POLICY pay';
const TAG = "MODIFY COLUMN pay SET TAG pii = 'it''s (high)'";

test('a retyped column gets its policy, tag and comment before its values, also after a crash', async () => {
  await using rig = await governed('LOADER', POLICY, TAG, "ALTER COLUMN pay COMMENT 'WITH TAG (x), gross'");
  const from = standin.statements.length;
  standin.faults.add({ match: /SET TAG/, action: 'kill-session' });
  await expect(rig.add(decimal(12, 4), '2.1234')).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
  await rig.add(decimal(12, 4), '2.1234');
  expect(await rig.ddl()).toContain(
    "PAY NUMBER(12,4) WITH MASKING POLICY DB.PUBLIC.PAY WITH TAG (DB.PUBLIC.PII='it''s (high)') COMMENT 'WITH TAG (x), gross'",
  );
  expect(await rig.pays()).toEqual([1.25, 2.1234]);
  const sent = standin.statements.slice(from).map(({ sql }) => sql);
  expect(sent.findLastIndex((sql) => /SET TAG/.test(sql))).toBeLessThan(
    sent.findIndex((sql) => /SET "_FIRN_RETYPING"/.test(sql)),
  );
});

test.for([
  ['the role may not set its tag', 'PLAIN', TAG, decimal(12, 4), '2'],
  ['the role may not set its policy', 'PLAIN', POLICY, decimal(12, 4), '2'],
  ["its tag's policy is for another type", 'LOADER', TAG, { kind: 'text' }, 'two'],
  ['a row access policy reads it', 'LOADER', 'ADD ROW ACCESS POLICY all_rows ON (pay)', decimal(12, 4), '2'],
  ['a raw column would have no policy', 'LOADER', TAG, decimal(10, 2), 'NaN'],
] as const)('a column stays as it is if %s', async ([, role, alter, type, value]) => {
  await using rig = await governed(role, alter);
  const before = await rig.ddl();
  await expect(rig.add(type, value)).rejects.toMatchObject({ code: 'SCHEMA_CONFLICT', table: expect.anything() });
  expect([await rig.ddl(), await rig.pays()]).toEqual([before, [1.25]]);
});

test.for([
  ['MODIFY COLUMN pay SET MASKING POLICY admins', decimal(12, 4)],
  ["MODIFY COLUMN pay SET TAG top = 'x'", decimal(10, 2)],
  ['ADD ROW ACCESS POLICY no_rows ON (id)', decimal(10, 2)],
] as const)('firn writes nothing to a table that hides from its role after %s', async ([alter, type]) => {
  await using rig = await governed('PLAIN', alter);
  await expect(rig.add(type, '2')).rejects.toMatchObject({ code: 'SNOWFLAKE_POLICY_HIDES', table: expect.anything() });
  expect(await rig.pays()).toEqual([1.25]);
});

test("a current state keeps its columns' comments, and is not replaced while it has a policy", async () => {
  await using rig = new DeliveryRig(undefined, {
    ...propertiesOf(snowflakeProperties(standin.jdbcUrl)),
    'firn.current': 'view',
  });
  const view = `${rig.name}.t_current`;
  const script: ReturnType<typeof insert>[][] = [];
  const grow = () => {
    const names = ['id', 'a', 'b', 'c'].slice(0, script.length + 2);
    const table: Table = rig.table('t', Object.fromEntries(names.map((name) => [name, INT])));
    script.push([insert(table, ...names.map(() => String(script.length)))]);
    return rig.run(script);
  };
  const ddl = async () => String(Object.values((await standin.query(`SELECT GET_DDL('VIEW', '${view}')`))[0] ?? {}));
  await grow();
  await standin.query(`ALTER VIEW ${view} ALTER COLUMN a COMMENT 'kept'`);
  await grow();
  expect(await ddl()).toMatch(/\tA COMMENT 'kept',\n\tB\b/);
  await standin.query(`ALTER VIEW ${view} MODIFY COLUMN a SET TAG pii = 'x'`);
  await expect(grow()).rejects.toMatchObject({ code: 'SNOWFLAKE_VIEW_GOVERNED' });
  expect(await ddl()).toContain('\tA WITH TAG');
});

test('names and comments that look like clauses are not taken for them', () => {
  const { columns, policyArguments, isGoverned } = parseDeclared(
    `create or replace TABLE T cluster by (A)(\n\t"a ""b"" as c" NUMBER(3,0) COMMENT 'x\n\tB WITH MASKING POLICY p',\n\tV NUMBER(3,0) AS (A + 1),\n\tZ DATE COMMENT 'z'\n);`,
  );
  expect([[...columns.keys()], policyArguments.size, isGoverned]).toEqual([['a "b" as c', 'V', 'Z'], 0, false]);
});
