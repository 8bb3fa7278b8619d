import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { requireApt, SERVERS } from './tools.ts';

const root = join(SERVERS, 'debian');

const UPDATE = 'export DEBIAN_FRONTEND=noninteractive; apt-get update -qq';
const INSTALL = `${UPDATE} && apt-get -o DPkg::Lock::Timeout=300 install -qq --yes --no-install-recommends "$1"`;
const UNPACK = `[ -d "$1" ] || { ${UPDATE} && apt-get download -qq "$1" && dpkg -x "$1"_*.deb "$1.new" && mv "$1.new" "$1"; }`;

/** A program from the PATH, after installing the Debian package that has it if need be. */
export function installed(program: string, debianPackage = program): string {
  if (!onPath(program)) run(INSTALL, program, debianPackage);
  return onPath(program);
}

/** The same for a program that needs nothing else, from a package whose installation would start a server. */
export function unpacked(program: string, debianPackage: string): string {
  const path = onPath(program) || join(root, debianPackage, 'usr/bin', program);
  if (!existsSync(path)) run(UNPACK, program, debianPackage);
  return path;
}

function onPath(program: string): string {
  return spawnSync('sh', ['-c', 'command -v "$1"', 'sh', program], { encoding: 'utf8' }).stdout.trim();
}

function run(script: string, program: string, debianPackage: string): void {
  requireApt();
  mkdirSync(root, { recursive: true });
  try {
    execFileSync('flock', ['lock', 'sh', '-c', script, 'sh', debianPackage], { cwd: root, stdio: 'pipe' });
  } catch (cause) {
    throw new Error(`${program} could not be installed from the package ${debianPackage}`, { cause });
  }
}
