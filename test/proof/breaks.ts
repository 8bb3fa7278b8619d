// Breaks each guarantee in a copy of the tree, and expects its test to fail there. Arguments pick breaks by number.
import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Folder } from '../support/folder.ts';

interface Break {
  readonly what: string;
  readonly edit: readonly [file: string, from: string, to: string];
  readonly test: readonly [file: string, name: string];
  /** Shows that the test failed for the right reason. */
  readonly says: RegExp;
}

const SIMULATION = ['test/proof/simulation.test.ts', 'one writer'] as const;
const BATCHER = 'src/pipeline/batcher.ts';

const BREAKS: Break[] = [
  {
    what: 'Exactly once: the rows commit before the checkpoint',
    edit: [
      'src/sql/sql-target.ts',
      'yield* this.#fence.commit(new Map([',
      "yield 'COMMIT'; yield* this.#fence.commit(new Map([",
    ],
    test: SIMULATION,
    says: /seed \d+: \w+ at \d+ is/,
  },
  {
    what: 'Whole transactions: a batch rolls inside a large one',
    edit: [BATCHER, 'if (!ending) continue;', 'if (!ending) { yield await this.#roll(); continue; }'],
    test: SIMULATION,
    says: /seed \d+: \w+ at \d+ is/,
  },
  {
    what: 'No gap: the source is acknowledged while the batch is applied',
    edit: [
      'src/pipeline/pipeline.ts',
      'const admitted = (await',
      'if (rolled.batch.position) await this.#acknowledger.committed(rolled.batch.position); const admitted = (await',
    ],
    test: SIMULATION,
    says: /seed \d+: \d+ was acknowledged/,
  },
  {
    what: 'One writer: a replaced process claims again',
    edit: ['src/sql/checkpoint/fence.ts', 'new Takeover(this.#held?.epoch)', 'new Takeover(undefined)'],
    test: SIMULATION,
    says: /seed \d+: p\d+ committed after it was replaced/,
  },
  {
    what: 'Exact values: decimals pass through a double',
    edit: [
      'src/targets/duckdb/dialect.ts',
      "type.kind === 'text' ? text :",
      "type.kind === 'decimal' ? 'TRY_CAST(CAST(' + text + ' AS DOUBLE) AS ' + type.sql + ')' : type.kind === 'text' ? text :",
    ],
    test: ['test/targets/duckdb/contract.test.ts', 'every type arrives exactly'],
    says: /AssertionError/,
  },
  {
    what: 'Flat memory: segments are never sealed',
    edit: [BATCHER, 'this.#options.memory * FOLDED_SHARE', 'Infinity'],
    test: ['test/proof/memory.test.ts', 'a transaction of 64 MiB'],
    says: /to be less than/,
  },
  {
    what: 'Idle is free: every interval commits a checkpoint',
    edit: [BATCHER, 'return rolled;', 'this.#dueAt = clock.now() + 100; return rolled;'],
    test: ['test/pipeline/daemon.test.ts', 'an idle pipeline'],
    says: /to deeply equal \[\]/,
  },
  {
    what: 'Nothing unknown is skipped: a bad record is passed over',
    edit: [BATCHER, 'throw event.table ? event.error.with({ table: event.table }) : event.error;', 'return;'],
    test: ['test/pipeline/daemon.test.ts', 'a bad record stops firn'],
    says: /expected \+?0 to be 3/,
  },
];

const asked = process.argv.slice(2).map(Number);
for (const [index, { what, edit, test, says }] of BREAKS.entries()) {
  if (asked.length > 0 && !asked.includes(index + 1)) continue;
  using copy = new Folder();
  for (const path of ['src', 'test', 'package.json', 'package-lock.json', 'tsconfig.json', 'vitest.config.ts'])
    cpSync(path, copy.path(path), { recursive: true });
  symlinkSync(resolve('node_modules'), copy.path('node_modules'));
  const [file, from, to] = edit;
  const pieces = readFileSync(file, 'utf8').split(from);
  if (pieces.length !== 2) throw new Error(`${file} has ${pieces.length - 1} places with: ${from}`);
  writeFileSync(copy.path(file), pieces.join(to));

  const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--project', 'main', test[0], '-t', test[1]];
  const { status, stdout, stderr } = spawnSync(process.execPath, vitest, { cwd: copy.root, encoding: 'utf8' });
  const reason = status === 0 ? undefined : says.exec(stdout + stderr)?.[0];
  console.log(`${index + 1}. ${what}: ${reason ? `caught (${reason})` : `NOT CAUGHT\n${stdout}${stderr}`}`);
  if (!reason) process.exitCode = 1;
}
