import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { timestampOf } from '../../src/core/event.ts';
import type { Table } from '../../src/core/table.ts';
import type { PipelineOptions } from '../../src/pipeline/options.ts';
import { event, INT, TEXT, timeOf } from '../support/events.ts';
import { Rig } from '../support/rig.ts';
import { type History, play, sorted, steps } from './history.ts';

interface Variant {
  readonly table?: Partial<Table>;
  readonly options?: Partial<PipelineOptions>;
  readonly properties?: string;
  /** The table is first copied, empty, as a database's tables are. */
  readonly copied?: boolean;
  verify?(rig: Rig, history: History, transactions: number): Promise<void>;
}

const VARIANTS: Record<string, Variant> = {
  'by MERGE': {},
  'by delete and insert': { properties: 'gg.eventhandler.snowflake.deleteInsert=true' },
  'after a copy, with a key that the source enforces': { table: { keyEnforced: true }, copied: true },
  'folded in SQL': { options: { foldsInSql: true } },
  'with every update checked for its row': { options: { stopsOnMissingRow: true } },
  'with no key': { table: { key: [] } },
  'with soft deletes': {
    table: { target: { mode: 'softDelete' } },
    async verify(rig, history, transactions) {
      expect(sorted(await rig.sql('SELECT id, a, b FROM @.t WHERE NOT _FIRN_DELETED'))).toEqual(
        sorted(history.states[transactions - 1]),
      );
      if (transactions === history.script.length)
        expect(sorted(await rig.sql('SELECT id, a, b FROM @.t'))).toEqual(sorted(history.lastRows));
    },
  },
  'as of every commit, with history': {
    table: { target: { mode: 'history' } },
    async verify(rig, history, transactions) {
      const asOf = history.states.slice(0, transactions).map((_, index) => {
        const time = `CAST('${timestampOf(timeOf(index))}' AS TIMESTAMPTZ)`;
        return `SELECT ${index} AS n, id, a, b FROM @.t WHERE _FIRN_VALID_FROM <= ${time} AND (_FIRN_VALID_TO IS NULL OR _FIRN_VALID_TO > ${time})`;
      });
      const expected = history.states
        .slice(0, transactions)
        .flatMap((rows, index) => rows.map((row) => [String(index), ...row]));
      expect(sorted(await rig.sql(asOf.join(' UNION ALL ')))).toEqual(sorted(expected));
      expect(await rig.sql('SELECT id FROM @.t WHERE _FIRN_VALID_TO <= _FIRN_VALID_FROM')).toEqual([]);
    },
  },
};

/** Small budgets seal segments in mid-transaction, and give each transaction a batch of its own. */
const memory = fc.constantFrom(2 ** 28, 2 ** 28, 16_000, 7000, 1);

/** `FIRN_SEED` replays a failure, and `FIRN_RUNS` sets the number of histories for each variant. */
export function equivalenceSuite(properties: () => string, runs: number): void {
  describe('any history, cut into any batches and segments, equals applying it row by row', () => {
    for (const [index, [name, variant]] of Object.entries(VARIANTS).entries()) {
      test(name, { timeout: 3_600_000 }, async () => {
        const property = fc.asyncProperty(steps, memory, async (given, budget) => {
          await using rig = new Rig(`${properties()}\n${variant.properties ?? ''}`);
          const table = rig.table('t', { id: INT, a: TEXT, b: TEXT }, variant.table);
          const history = play(table, given);
          history.script[0]?.unshift(
            ...(variant.copied ? [event('copyStart', table), event('publish', table)] : [event('define', table)]),
          );

          for (const transactions of history.restarts) {
            await rig.run(history.script.slice(0, transactions), { memory: budget, ...variant.options });
            if (variant.verify) await variant.verify(rig, history, transactions);
            else
              expect(sorted(await rig.sql('SELECT id, a, b FROM @.t'))).toEqual(
                sorted(history.states[transactions - 1]),
              );
          }
          expect(await rig.sql('SELECT REASON FROM @_REJECTS')).toEqual([]);
        });
        const seed = Number(process.env.FIRN_SEED ?? 1) + index;
        await fc.assert(property, { seed, numRuns: Number(process.env.FIRN_RUNS ?? runs), endOnFailure: true });
      });
    }
  });
}
