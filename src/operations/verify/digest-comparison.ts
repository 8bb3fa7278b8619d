import { appendFileSync, createReadStream, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { asScratchError } from '../../core/error.ts';
import { digestOf, type Identity, type RowShape, type Rows } from './shape.ts';

const PARTS = 64;
const BUFFERED = 64 * 1024;
/** A larger part is split again, so that memory stays flat for a table of any size. */
const PART_BYTES = 8 * 1024 * 1024;
const MAX_DEPTH = 4;

/** Lines spread over files by a hash of the identity at the end of each, so that one file at a time fits in memory. */
class HashPartitions {
  readonly #path: string;
  readonly #depth: number;
  readonly #pending: string[] = Array.from({ length: PARTS }, () => '');
  readonly #used = new Set<number>();

  constructor(path: string, depth: number) {
    this.#path = path;
    this.#depth = depth;
  }

  add(line: string, identity: Identity): void {
    let code = 0x811c9dc5;
    for (let at = 0; at < identity.length; at++) code = Math.imul(code ^ identity.charCodeAt(at), 0x01000193);
    code = Math.imul(code ^ (code >>> 15), 0x2c1b3c6d);
    const part = ((code ^ (code >>> 13)) >>> (this.#depth * 6)) % PARTS;
    this.#pending[part] += `${line}\n`;
    if ((this.#pending[part] as string).length > BUFFERED) this.#flush(part);
  }

  /** The identities whose lines do not cancel out. */
  async *unmatched(partBytes: number): AsyncGenerator<Identity> {
    for (let part = 0; part < PARTS; part++) this.#flush(part);
    for (const part of this.#used) {
      const path = `${this.#path}.${part}`;
      const isLarge = this.#depth < MAX_DEPTH && statSync(path).size > partBytes;
      const finer = isLarge ? new HashPartitions(path, this.#depth + 1) : undefined;
      const counts = new Map<string, number>();
      let rest = '';
      for await (const text of createReadStream(path, { encoding: 'utf8', highWaterMark: 1 << 20 })) {
        const lines = (rest + text).split('\n');
        rest = lines.pop() as string;
        for (const line of lines) {
          if (finer) finer.add(line, identityIn(line));
          else count(counts, line.slice(1), line[0] === '+' ? 1 : -1);
        }
      }
      rmSync(path);
      yield* finer ? finer.unmatched(partBytes) : new Set([...counts.keys()].map(identityIn));
    }
  }

  #flush(part: number): void {
    if (!this.#pending[part]) return;
    try {
      appendFileSync(`${this.#path}.${part}`, this.#pending[part], { mode: 0o600 });
    } catch (error) {
      throw asScratchError(error, this.#path);
    }
    this.#pending[part] = '';
    this.#used.add(part);
  }
}

const identityIn = (line: string) => line.slice(line.indexOf(' ') + 1);

function count(counts: Map<string, number>, row: string, copies: number): void {
  const net = (counts.get(row) ?? 0) + copies;
  if (net === 0) counts.delete(row);
  else counts.set(row, net);
}

/** Compares two sides as multisets of row digests, on disk. It finds suspects; only a recheck confirms them. */
export class DigestComparison {
  readonly #shape: RowShape;
  readonly #parts: HashPartitions;

  constructor(folder: string, shape: RowShape) {
    this.#shape = shape;
    this.#parts = new HashPartitions(join(folder, 'rows'), 0);
  }

  /** Returns how many rows the side has. */
  async add(side: '+' | '-', rows: Rows, onProgress?: (rows: number) => void): Promise<number> {
    const shape = this.#shape;
    let total = 0;
    for await (const chunk of rows) {
      total += chunk.length;
      onProgress?.(total);
      for (const row of chunk) {
        const identity = shape.identity(row);
        this.#parts.add(`${side}${shape.key.length > 0 ? digestOf(row) : ''} ${identity}`, identity);
      }
    }
    return total;
  }

  suspects(partBytes = PART_BYTES): AsyncIterable<Identity> {
    return this.#parts.unmatched(partBytes);
  }
}
