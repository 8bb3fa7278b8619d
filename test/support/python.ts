import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { MissingTool } from './tools.ts';

const run = promisify(execFile);
export const PYTHON = process.env.FIRN_TEST_PYTHON ?? 'python3';
const CACHE = fileURLToPath(new URL('../../node_modules/.cache/firn-test', import.meta.url));

const PRINT_VERSION = 'import pip, sys; assert sys.version_info >= (3, 10); print(sys.version)';

/** Throws a MissingTool unless Python is there, is recent enough and has pip. */
async function pythonVersion(): Promise<string> {
  const { stdout } = await run(PYTHON, ['-c', PRINT_VERSION]).catch(() => Promise.reject(new MissingTool('python3')));
  return stdout;
}

/** Installs pinned PyPI packages, once, and returns the folder to put on PYTHONPATH. */
export async function installPython(requirements: readonly string[]): Promise<string> {
  const version = await pythonVersion();
  const key = createHash('sha256')
    .update([version, ...requirements].join())
    .digest('hex');
  const folder = join(CACHE, `python-${key.slice(0, 12)}`);
  if (existsSync(folder)) return folder;

  // Racing test workers each install on their own. The first rename wins, so nobody sees half a folder.
  await mkdir(CACHE, { recursive: true });
  const draft = await mkdtemp(`${folder}-`);
  try {
    await run(PYTHON, [
      '-m',
      'pip',
      'install',
      '--quiet',
      '--disable-pip-version-check',
      // Python compiles the few modules that a test imports, which is far less work.
      '--no-compile',
      '--target',
      draft,
      ...requirements,
    ]);
    await rename(draft, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return folder;
}

/**
 * A Python script that answers each line of JSON with a line of JSON. It exits when this process does, and keeps this
 * process alive only while an answer is due.
 */
export class PythonWorker implements AsyncDisposable {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #waiting: { resolve(line: string): void; reject(error: Error): void }[] = [];
  readonly #ended: Promise<void>;
  #failure: Error | undefined;

  static async start(script: URL, requirements: readonly string[]): Promise<PythonWorker> {
    return new PythonWorker(fileURLToPath(script), await installPython(requirements));
  }

  private constructor(script: string, packages: string) {
    // -S hides the machine's own packages, which leaves only the pinned ones.
    this.#child = spawn(PYTHON, ['-S', script], {
      env: {
        ...process.env,
        PYTHONPATH: packages,
        PYTHONUTF8: '1',
        PYTHONDONTWRITEBYTECODE: '',
        SNOWFLAKE_DISABLE_PLATFORM_DETECTION: 'true',
      },
    });
    let stderr = '';
    this.#child.stderr.on('data', (chunk) => {
      stderr = (stderr + chunk).slice(-4000);
    });
    // A broken pipe is reported by 'close', which has the reason.
    this.#child.stdin.on('error', () => {});
    createInterface({ input: this.#child.stdout }).on('line', (line) => {
      this.#waiting.shift()?.resolve(line);
      this.#keepAlive(this.#waiting.length > 0);
    });
    this.#ended = new Promise((resolve) => {
      this.#child.on('close', () => {
        this.#failure = new Error(`${script} has ended.\n${stderr}`);
        for (const { reject } of this.#waiting.splice(0)) reject(this.#failure);
        resolve();
      });
    });
    this.#keepAlive(false);
  }

  async ask<Reply>(request: unknown): Promise<Reply> {
    if (this.#failure) throw this.#failure;
    this.#keepAlive(true);
    this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    return JSON.parse(await new Promise<string>((resolve, reject) => this.#waiting.push({ resolve, reject })));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#keepAlive(true);
    this.#child.stdin.end();
    await this.#ended;
  }

  #keepAlive(busy: boolean): void {
    const pipes = this.#child.stdio.filter((pipe) => pipe instanceof Socket);
    for (const handle of [this.#child, ...pipes]) handle[busy ? 'ref' : 'unref']();
  }
}
