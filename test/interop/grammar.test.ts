import { expect, test } from 'vitest';
import type { Table, ValueType } from '../../src/core/table.ts';
import { startStandin } from '../standin/index.ts';
import { copied, event, INT, insert, ROLL, remove, TEXT, truncate, update } from '../support/events.ts';
import { Rig, snowflakeProperties } from '../support/rig.ts';
import { parsesInSqlfluff } from './support/sqlfluff.ts';

const KINDS = [
  'boolean',
  'number',
  'float',
  'binary',
  'date',
  'time',
  'timestamp',
  'timestamptz',
  'json',
  'array',
] as const;

/** Statements that differ only in names, numbers and literals have one shape. */
const shapeOf = (sql: string) => sql.replace(/'(?:[^']|'')*'|"[^"]*"|\d+/g, '?');

/** Snowflake's ALTER SESSION takes a list of parameters. sqlfluff's takes one, so each is parsed alone. */
function apart(sql: string): string[] {
  if (!sql.startsWith('ALTER SESSION SET')) return [sql];
  return [...sql.matchAll(/\w+ ?= ?(?:'(?:[^']|'')*'|\w+)/g)].map(([setting]) => `ALTER SESSION SET ${setting}`);
}

test('every shape of statement that firn sends parses in sqlfluff', { timeout: 900_000 }, async () => {
  await using standin = await startStandin();
  await using rig = new Rig(snowflakeProperties(standin.jdbcUrl));
  const small = (name: string, rest: Partial<Table>) => rig.table(name, { id: INT, a: TEXT }, rest);
  const tables = [
    small('m', {}),
    small('s', { target: { mode: 'softDelete' } }),
    small('h', { target: { mode: 'history' } }),
  ];
  const keyless = small('k', { key: [] });
  const tracked = (name: string, columns: Record<string, ValueType>): Table => {
    const table = rig.table(name, columns, { id: '1' });
    return { ...table, columns: table.columns.map((column, index) => ({ ...column, id: String(index) })) };
  };
  const typed = tracked('typed', {
    id: { kind: 'integer', bits: 32 },
    ...Object.fromEntries(KINDS.map((kind) => [kind, { kind }])),
  });
  const changed = tracked('renamed', {
    key: INT,
    boolean: TEXT,
    number: TEXT,
    float: TEXT,
    binary: TEXT,
    date: { kind: 'timestamp' },
  });
  const grown = { ...keyless, columns: [...keyless.columns, { name: 'b', type: TEXT }] };

  const script = [
    [
      ...tables.flatMap((t) => [event('copyStart', t), copied(t, '1', 'a')]),
      insert(typed, '1', 'not a boolean'),
      insert(keyless, '1', null),
      insert(keyless, '1', null),
      ROLL,
    ],
    [
      ...tables.map((t) => event('publish', t)),
      ...tables.map((t) => update(t, ['1'], ['2'])),
      remove(keyless, '1', null),
      remove(keyless, '2', null),
      ROLL,
    ],
    [
      ...tables.map(truncate),
      event('define', changed),
      { kind: 'fill', table: grown, column: 2, value: 'x' } as const,
      ROLL,
    ],
    [event('drop', changed)],
  ];
  await rig.run(script, { dropsColumns: true, dropsTables: true });

  await using other = new Rig(`${snowflakeProperties(standin.jdbcUrl)}gg.eventhandler.snowflake.deleteInsert=true`);
  const t = other.table('t', { id: TEXT, a: TEXT });
  await other.run([[insert(t, null, 'a'), ROLL], [update(t, [null], ['b'])]], { foldsInSql: true });
  const target = await other.open();
  await target.check();
  await target.teardown();
  await target.close();

  const shapes = new Map(standin.statements.flatMap(({ sql }) => apart(sql)).map((sql) => [shapeOf(sql), sql]));
  const verbs = new Set([...shapes.values()].map((sql) => sql.split(' ')[0]));
  expect([...verbs]).toEqual(
    expect.arrayContaining(['PUT', 'COPY', 'MERGE', 'DELETE', 'ALTER', 'REMOVE', 'DROP', 'BEGIN']),
  );
  expect(await parsesInSqlfluff(['MERGE INTO t USING'])).toHaveLength(1);
  expect(await parsesInSqlfluff(shapes.values())).toEqual([]);
});
