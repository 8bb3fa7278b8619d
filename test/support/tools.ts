import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';

/** Where the tests install their servers. It is outside the home folder, so that an unprivileged server can read it. */
export const SERVERS = process.env.FIRN_TEST_SERVERS ?? join(tmpdir(), 'firn-servers');

const JAVA = 'Install a JDK 17 or later and Maven (Debian: default-jdk-headless, maven). The tests then fetch Kafka.';

/** Everything that a test may need besides Node, and how to get it. */
export const HOW_TO_GET = {
  'apt-get': 'Run the tests as root on Debian. They then install MariaDB, Chromium, promtool and systemd-analyze.',
  bash: 'Install bash. The commands of the tutorial run in it.',
  flock: 'Install util-linux. The tests hold a lock while they install a server.',
  git: 'Install git.',
  java: JAVA,
  javac: JAVA,
  micromamba:
    'Install micromamba (https://mamba.readthedocs.io). The tests then install PostgreSQL, MySQL, SeaweedFS and Node 24.',
  mvn: JAVA,
  npm: 'Put the npm that comes with Node on the PATH.',
  openssl: 'Install openssl. The tests make their TLS certificates with it.',
  prlimit: 'Install util-linux.',
  python3: 'Install Python 3.10 or later with pip, or set FIRN_TEST_PYTHON. The Snowflake stand-in needs it.',
  'sample files': 'Set FIRN_SAMPLES to their folder.',
  script: 'Install util-linux (Debian: bsdutils).',
} as const;

export type Tool = keyof typeof HOW_TO_GET;

/** Skips the test, suite or file that throws it. Under CI it is an ordinary failure. runner.ts decides. */
export class MissingTool extends Error {
  override readonly name = 'MissingTool';
  readonly tool: Tool;

  constructor(tool: Tool) {
    super(`This test needs ${tool}. ${HOW_TO_GET[tool]}`);
    this.tool = tool;
  }
}

/** Throws a MissingTool for the first of these programs that is not on the PATH. */
export function requirePrograms(...programs: Tool[]): void {
  const missing = programs.find((program) => !isOnPath(program));
  if (missing) throw new MissingTool(missing);
}

/** Throws a MissingTool unless this process can install Debian packages. */
export function requireApt(): void {
  if (process.getuid?.() !== 0) throw new MissingTool('apt-get');
  requirePrograms('apt-get', 'flock');
}

/**
 * The tool whose absence caused an error, if any: the error is a MissingTool, or Node's failure to start one of the
 * programs above, or wraps one of those. It may be vitest's copy of the error, which has lost its class.
 */
export function missingToolOf(error: unknown): Tool | undefined {
  if (typeof error !== 'object' || error === null) return undefined;
  const { name, tool, code, syscall, path, cause, suppressed } = error as Record<string, unknown>;
  if (name === 'MissingTool' && isTool(tool)) return tool;
  const couldNotStart = code === 'ENOENT' && String(syscall).startsWith('spawn');
  // Node reports a working folder that does not exist in the same way, so the PATH is checked too.
  if (couldNotStart && isTool(path) && !isOnPath(path)) return path;
  // `suppressed` is the first error of a block whose `using` then failed to clean up.
  return missingToolOf(suppressed ?? cause);
}

function isTool(name: unknown): name is Tool {
  return typeof name === 'string' && Object.hasOwn(HOW_TO_GET, name);
}

function isOnPath(program: string): boolean {
  return (process.env.PATH ?? '').split(delimiter).some((folder) => existsSync(join(folder, program)));
}
