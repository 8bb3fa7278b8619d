import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { trailError } from './errors.ts';
import { failure } from './file-bytes.ts';

/** What editors, copying tools and firn itself leave beside a trail. */
const NOT_TRAIL = /^[.#]|^_SUCCESS$|~$|\.(tmp|part|partial|swp|bak|crc|md|properties|prm|duckdb|wal)$/i;
const BINARY_NAME = /^(\w\w)(\d{6}|\d{9})$/;
const NUMBERED = /^(\D*)(0\d*|\d{1,5})(\D*)$/;

/** The files that a path names, in the order they are read. A file keeps its name when it is gzipped. */
export class TrailFiles {
  readonly path: string;
  names: string[] = [];
  /** The path names a single file. */
  single = false;
  #folder = '';
  #prefix = '';
  #packed = new Set<string>();

  constructor(path: string) {
    this.path = path;
  }

  /** Where a file is now, as it may have been gzipped since it was listed. One that has gone has size 0. */
  async find(name: string): Promise<{ path: string; size: number }> {
    const listed = this.#pathOf(name);
    for (const path of this.#packed.has(name) ? [listed] : [listed, `${listed}.gz`]) {
      const found = await stat(path).catch(() => undefined);
      if (found) return { path, size: found.size };
    }
    return { path: listed, size: 0 };
  }

  /** Lists the files again. If the folder is gone, that is `ifAbsent`. */
  async refresh(ifAbsent: 'TRAIL_GAP' | 'TRAIL_NOT_FOUND' = 'TRAIL_NOT_FOUND'): Promise<void> {
    const found = await stat(this.path).catch(() => undefined);
    if (found && !found.isFile() && !found.isDirectory()) {
      throw trailError('TRAIL_NOT_FOUND', `${this.path} is a pipe or a device, which cannot be read twice`);
    }
    const isFolder = found ? found.isDirectory() : /[/\\]$/.test(this.path);
    this.single = found?.isFile() ?? false;
    this.#folder = isFolder ? this.path : dirname(this.path);
    this.#prefix = isFolder || this.single ? '' : basename(this.path);
    const entries = this.single ? [basename(this.path)] : await this.#list(isFolder, ifAbsent);
    const plain = new Set(entries.filter((name) => !name.endsWith('.gz')));
    this.#packed = new Set(entries.flatMap((name) => (plain.has(name) || plain.has(bare(name)) ? [] : [bare(name)])));
    const names = [...plain, ...this.#packed];
    const known = new Set(this.names);
    if (names.length !== known.size || !names.every((name) => known.has(name))) this.names = names.sort(compareNames);
  }

  /** The file after `name`, as last listed. */
  after(name: string): string | undefined {
    const index = this.names.indexOf(name);
    return index >= 0 ? this.names[index + 1] : this.names.find((other) => compareNames(other, name) > 0);
  }

  /** If the path names one file of a binary trail that goes on in another, what to tell the user. */
  unreadSuccessor(): { message: string; fix: string } | undefined {
    const { path } = this;
    const [, prefix, digits] = BINARY_NAME.exec(basename(path)) ?? [];
    if (!prefix || !digits) return undefined;
    const next = prefix + String(Number(digits) + 1).padStart(digits.length, '0');
    if (!existsSync(join(dirname(path), next))) return undefined;
    const fix = `To follow the whole trail, set firn.source.path to ${join(dirname(path), prefix)}.`;
    return { message: `The path names one file, so ${next} will not be read`, fix };
  }

  /** A daemon that waited at the end of such a file would never see another change. */
  requireNoSuccessor(): void {
    const successor = this.unreadSuccessor();
    if (successor) throw trailError('TRAIL_NOT_FOUND', successor.message, { place: this.path, fix: successor.fix });
  }

  pathsAfter(name: string): string[] {
    return this.names.filter((other) => compareNames(other, name) > 0).map((other) => this.#pathOf(other));
  }

  before(name: string): string[] {
    return this.names.filter((other) => compareNames(other, name) < 0);
  }

  /** The name of a file that the numbering says should lie between two others. Dates in names are not a numbering. */
  missingBetween(name: string, next: string): string | undefined {
    const parts = (file: string) => BINARY_NAME.exec(file) ?? NUMBERED.exec(file.slice(this.#prefix.length)) ?? [];
    const [whole, stem, digits, ending = ''] = parts(name);
    const [, nextStem, nextDigits, nextEnding = ''] = parts(next);
    if (!whole || !digits || stem !== nextStem || ending !== nextEnding) return undefined;
    const expected = BigInt(digits) + 1n;
    if (BigInt(nextDigits ?? 0) <= expected) return undefined;
    return `${name.slice(0, -whole.length)}${stem}${String(expected).padStart(digits.length, '0')}${ending}`;
  }

  sizes(names: readonly string[]): Promise<number[]> {
    return Promise.all(names.map(async (name) => (await this.find(name)).size));
  }

  #pathOf(name: string): string {
    return join(this.#folder, this.#packed.has(name) ? `${name}.gz` : name);
  }

  async #list(isFolder: boolean, ifAbsent: 'TRAIL_GAP' | 'TRAIL_NOT_FOUND'): Promise<string[]> {
    const entries = await readdir(this.#folder, { withFileTypes: true }).catch(failure(this.#folder, ifAbsent));
    const prefix = this.#prefix;
    const inTrail = (name: string) => name.startsWith(prefix) && /^([-_.]?\d|\.gz$)/.test(name.slice(prefix.length));
    const names = entries
      .filter((entry) => (entry.isFile() || entry.isSymbolicLink()) && !NOT_TRAIL.test(entry.name))
      .map((entry) => entry.name)
      .filter((name) => isFolder || inTrail(name));
    const trails = [...new Set(names.flatMap((name) => BINARY_NAME.exec(bare(name))?.[1] ?? []))];
    if (isFolder && trails.length > 1 && trails.every((trail) => /\D/.test(trail))) {
      const fix = `Name one of them, as in ${join(this.path, trails[0] as string)}.`;
      throw trailError('TRAIL_NOT_FOUND', `${this.path} holds several trails: ${trails.join(', ')}`, { fix });
    }
    return names;
  }
}

function bare(name: string): string {
  return name.replace(/\.gz$/, '');
}

/** By character code, but numbers by their value, so the order is the same under every locale. */
function compareNames(a: string, b: string): number {
  const key = (name: string) => `${name.replace(/\d+/g, (digits) => digits.padStart(32, '0'))}\0${name}`;
  return a === b ? 0 : key(a) < key(b) ? -1 : 1;
}
