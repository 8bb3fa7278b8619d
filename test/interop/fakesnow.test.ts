import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readBlocks } from '../../src/batch/avro/reader.ts';
import { fieldsOf, segmentsOf } from '../../src/core/batch.ts';
import { systemClock } from '../../src/core/clock.ts';
import { cellsOf } from '../../src/core/image.ts';
import type { Table } from '../../src/core/table.ts';
import type { Target } from '../../src/core/target.ts';
import { explainDdl } from '../../src/sql/ddl.ts';
import type { Engine } from '../../src/sql/engine.ts';
import { OwnTables } from '../../src/sql/own-tables.ts';
import { BatchPlan } from '../../src/sql/plan/batch.ts';
import { literal, snowflakeDialect } from '../../src/targets/snowflake/dialect.ts';
import { event, INT, TEXT } from '../support/events.ts';
import { Rig } from '../support/rig.ts';
import { play, sorted, steps } from '../targets/history.ts';
import { type Fakesnow, startFakesnow } from './support/fakesnow.ts';

let fakesnow: Fakesnow;
beforeAll(async () => {
  fakesnow = await startFakesnow();
});
afterAll(() => fakesnow[Symbol.asyncDispose]());

const dialect = { ...snowflakeDialect({ database: 'DB' }, { precision: 38, scale: 18 }), tableOptions: '' };

/**
 * fakesnow loses a source column that a MERGE uses only inside an expression, unless ON names it too. So this adds a
 * condition that names them all, and is always true.
 */
function namingColumnsInOn(sql: string): string {
  return sql.replace(/^(MERGE .*\) AS s ON )(.*)$/s, (_, head: string, rest: string) => {
    const mentions = [...new Set(rest.match(/\bs\."\w+"/g))].map((column) => `${column} IS NULL`);
    return `${head}(${['TRUE', ...mentions].join(' OR ')}) AND ${rest}`;
  });
}

/**
 * fakesnow loads no Avro and runs no MERGE in a transaction. So this target inserts the staged records, and sends the
 * MERGEs of the real plan, with no checkpoint around them.
 */
function mergesOnly(): Target {
  const relation = (segment: { id: number }) => `STAGED_${segment.id}`;
  const engine = { dialect, loader: { relation }, suitsMerge: () => true } as unknown as Engine;
  const target: Partial<Target> = {
    rules: dialect.rules,
    claim: async () => ({
      position: null,
      sourceTime: null,
      committedAt: null,
      batches: 0,
      epoch: 1,
      state: new Map(),
    }),
    peek: async () => null,
    describe: async () => null,
    close: async () => {},
    async apply(batch) {
      for (const sql of explainDdl(dialect, batch.schema.before)) await fakesnow.query(sql);
      for (const segment of segmentsOf(batch)) {
        const fields = fieldsOf(segment);
        await fakesnow.query(
          `CREATE OR REPLACE TABLE ${relation(segment)} (${fields.map((field) => `"${field}" VARCHAR`)})`,
        );
        for await (const { cells, records } of readBlocks(segment.file)) {
          const values = cellsOf(cells).map((cell) => (cell === null ? 'NULL' : literal(cell ?? '')));
          const rows = Array.from(
            { length: records },
            (_, at) => `(${values.slice(at * fields.length, (at + 1) * fields.length)})`,
          );
          await fakesnow.query(`INSERT INTO ${relation(segment)} VALUES ${rows}`);
        }
      }
      const plan = new BatchPlan(batch, {
        engine,
        own: new OwnTables(dialect, 'p'),
        deleteInsert: false,
        now: systemClock.now() * 1000,
      });
      for (const sql of plan.apply(1))
        if (/^(MERGE|DELETE|UPDATE) /.test(sql)) await fakesnow.query(namingColumnsInOn(sql));
      return { times: { ddl: 0, upload: 0, load: 0, merge: 0 }, statements: 0, orphans: new Map() };
    },
  };
  return target as Target;
}

test.for<[string, Table['target'], string, boolean]>([
  ['folded in memory', undefined, 'TRUE', false],
  ['folded in SQL', undefined, 'TRUE', true],
  ['with soft deletes', { mode: 'softDelete' }, 'NOT _FIRN_DELETED', false],
])(
  "firn's MERGEs leave fakesnow equal to applying row by row, %s",
  { timeout: 600_000 },
  async ([, target, current, foldsInSql]) => {
    const property = fc.asyncProperty(steps, async (given) => {
      await using rig = new Rig();
      const table = rig.table('t', { id: INT, a: TEXT, b: TEXT }, { target });
      // No NULL key: fakesnow tests ON against the NULLs of an outer join, and so takes a new row for a match.
      const { script, states } = play(table, given, ['1', '2', '3', '-4', '50']);
      await rig.run([[event('define', table)], ...script], { target: mergesOnly(), maxBatchSize: 1, foldsInSql });
      const rows = await fakesnow.query(`SELECT ID, A, B FROM DB.${rig.name}.T WHERE ${current}`);
      expect(sorted(rows.map((row) => Object.values(row)))).toEqual(sorted(states.at(-1)));
    });
    await fc.assert(property, { seed: 1, numRuns: 4, endOnFailure: true });
  },
);
