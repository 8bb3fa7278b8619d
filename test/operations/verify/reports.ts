import { setTimeout as sleep } from 'node:timers/promises';
import type { TableReport } from '../../../src/operations/verify/comparison.ts';
import { firn, type Outcome } from '../../support/firn.ts';
import { Sql } from '../../support/postgres.ts';

export interface Verdict extends Outcome {
  readonly tables: TableReport[];
  /** Each difference as `table kind key columns`, in lower case and in order. */
  readonly found: string[];
}

export async function verify(config: string, ...args: string[]): Promise<Verdict> {
  const outcome = await firn(['verify', '-c', config, '--json', ...args]);
  if (!outcome.stdout) throw new Error(`firn verify exited with ${outcome.exit}: ${outcome.stderr}`);
  const tables: TableReport[] = JSON.parse(outcome.stdout).tables;
  const found = tables.flatMap(({ table, differences }) =>
    differences.map(({ kind, key, columns }) =>
      [table.split('.').at(-1), kind, Object.values(key).map(String), ...columns.map(({ column }) => column)]
        .join(' ')
        .toLowerCase(),
    ),
  );
  return { ...outcome, tables, found: found.sort() };
}

/** Changes the target behind firn's back. */
export async function tamper(config: string, statement: string): Promise<void> {
  const { exit, stderr } = await firn(['sql', '-c', config, statement]);
  if (exit !== 0) throw new Error(stderr);
}

/** Runs the statement for 0, 1, 2 and so on, each as a transaction, until it is stopped. */
export async function keepWriting(url: string, statement: (n: number) => string, pauseMs: number) {
  const sql = await Sql.open(url);
  let [written, stopped] = [0, false];
  const writing = (async () => {
    for (; !stopped; written++) await sql.run(statement(written)).then(() => sleep(pauseMs));
  })().finally(() => sql[Symbol.asyncDispose]());
  const stop = async () => {
    stopped = true;
    await writing;
  };
  return { written: () => written, stop, [Symbol.asyncDispose]: stop };
}
