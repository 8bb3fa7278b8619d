// Runs the `sh` blocks of docs/tutorial.md in order. A `text` block after one is the output that it must print.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test, vi } from 'vitest';
import { load } from '../config/load.ts';
import { eventually, rowsOf } from '../support/firn.ts';
import { freePort, postgresBin } from '../support/postgres.ts';
import { requirePrograms } from '../support/tools.ts';

interface Step {
  /**
   * What a `<!-- test: ... -->` comment before the block says:
   * - `skip`: it installs software or needs an account;
   * - `unprivileged`: it must not run as root;
   * - `background`: it is left running, as in the reader's second terminal;
   * - `interrupt`: the reader presses Ctrl-C in that terminal first;
   * - `eventually`: it is repeated until it prints its output;
   * - `exit N`: it ends with that status.
   */
  readonly directive: string | undefined;
  readonly script: string;
  readonly output: string | undefined;
}

const PAGE = readFileSync('docs/tutorial.md', 'utf8');
const STEP = /(?:<!-- test: (.+) -->\n)?```sh\n([^`]+)```\n(?:\n```text\n([^`]+)```)?/g;
const NOBODY = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};

function stepsOf(page: string): Step[] {
  return [...page.matchAll(STEP)].map(([, directive, script = '', output]) => ({ directive, script, output }));
}

/** The reader's machine after step 1: a folder, the programs on the path, and the variables that name the server. */
class Machine implements AsyncDisposable {
  readonly folder = mkdtempSync(join(tmpdir(), 'firn-tutorial-'));
  readonly #env: NodeJS.ProcessEnv;
  #background: ChildProcess | undefined;

  constructor(postgresPrograms: string, port: number) {
    // The server's user writes here too.
    chmodSync(this.folder, 0o1777);
    const launcher = `#!/bin/sh\nexec '${process.execPath}' '${process.env.FIRN_TEST_BINARY}' "$@"\n`;
    writeFileSync(join(this.folder, 'firn'), launcher, { mode: 0o755 });
    const PATH = [this.folder, postgresPrograms, process.env.PATH].join(delimiter);
    this.#env = { PATH, HOME: this.folder, PGHOST: '127.0.0.1', PGPORT: String(port), PGUSER: 'postgres' };
  }

  async follow(step: Step): Promise<void> {
    if (step.directive === 'background') return this.#leaveRunning(step.script);
    if (step.directive === 'eventually') return eventually(() => this.#run(step));
    if (step.directive === 'interrupt') expect(await this.#signalBackground('SIGINT')).toBe(0);
    await this.#run(step);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#signalBackground('SIGKILL');
    if (existsSync(join(this.folder, 'pgdata/postmaster.pid'))) {
      const script = 'pg_ctl stop --pgdata=pgdata --mode=immediate';
      await this.#run({ directive: 'unprivileged', script, output: undefined });
    }
    rmSync(this.folder, { recursive: true, force: true });
  }

  async #run({ directive, script, output }: Step): Promise<void> {
    const user = directive === 'unprivileged' ? NOBODY : {};
    const shell = spawn('bash', ['-ec', script], { cwd: this.folder, env: this.#env, ...user });
    const [stdout, stderr, [exit]] = await Promise.all([text(shell.stdout), text(shell.stderr), once(shell, 'exit')]);
    const expectedExit = Number(directive?.match(/^exit (\d+)$/)?.[1] ?? 0);
    expect(exit, `${script}\n${stdout}\n${stderr}`).toBe(expectedExit);
    if (output !== undefined) expect(stdout, script).toBe(output);
  }

  #leaveRunning(script: string): void {
    this.#background = spawn('bash', ['-c', `exec ${script}`], { cwd: this.folder, env: this.#env, stdio: 'ignore' });
  }

  /** Returns the exit status of the background command. */
  async #signalBackground(signal: NodeJS.Signals): Promise<number | null | undefined> {
    const child = this.#background;
    if (child?.kill(signal)) await once(child, 'exit');
    return child?.exitCode;
  }
}

test("the tutorial's commands print what it shows, and leave a repaired replica", async () => {
  requirePrograms('bash');
  const steps = stepsOf(PAGE).filter(({ directive }) => directive !== 'skip');
  await using machine = new Machine(postgresBin(15), await freePort());
  for (const step of steps) await machine.follow(step);

  // The pipeline is torn down, so these settings serve only to open its DuckDB file.
  const reader = join(machine.folder, 'reader.properties');
  writeFileSync(reader, 'firn.name=shop\nfirn.source=trail\nfirn.source.path=unused\n');
  expect(await rowsOf(reader, 'SELECT id, total, status FROM public.orders ORDER BY id')).toEqual([
    { id: '1', total: '24.99', status: 'paid' },
    { id: '3', total: '120.50', status: 'paid' },
    { id: '4', total: '7.25', status: 'new' },
  ]);
});

test("the tutorial's Snowflake properties load with no warning", () => {
  requirePrograms('bash');
  vi.stubEnv('PGPORT', '5544');
  vi.stubEnv('KEY_PASSPHRASE', 'a-passphrase');
  const [, properties = ''] = /cat > snowflake\.properties <<'END'\n(.+?)\nEND/s.exec(PAGE) ?? [];
  expect(properties).toContain('firn.snowflake.account');
  expect(load([properties]).notices.filter(({ level }) => level !== 'info')).toEqual([]);
});
