import { type FileHandle, open, stat } from 'node:fs/promises';
import { FirnError, messageOf } from '../../../core/error.ts';
import { trailError } from './errors.ts';

const CHUNK = 512 * 1024;
const OVERLAP = 256;

/** Makes the source read again from its last commit, which checks the file against that position's checksums. */
export class RereadNeeded extends FirnError {
  constructor() {
    super(trailError.kind('TRAIL_IO'), 'A trail file was rewritten while firn was reading it');
  }
}

/** The bytes of a file that may still grow. */
export class FileBytes {
  readonly path: string;
  offset = 0;
  /** Nothing is read past this offset. */
  limit = Number.POSITIVE_INFINITY;
  readonly #handle: FileHandle;
  readonly #buffer = Buffer.allocUnsafeSlow(OVERLAP + CHUNK);
  /** The bytes just before `offset`. Each read takes them again, to notice a file that was cut or written over. */
  #seen = Buffer.alloc(0);

  private constructor(path: string, handle: FileHandle) {
    this.path = path;
    this.#handle = handle;
  }

  static async open(path: string): Promise<FileBytes> {
    return new FileBytes(path, await open(path).catch(failure(path, 'TRAIL_GAP')));
  }

  /** Null if there is no more for now. The result is valid until the next call. */
  async read(most = CHUNK): Promise<Buffer | null> {
    const again = this.#seen.length;
    const length = again + Math.max(0, Math.min(most, this.limit - this.offset));
    const reading = this.#handle.read(this.#buffer, 0, length, this.offset - again);
    const { bytesRead } = await reading.catch(failure(this.path, 'TRAIL_GAP'));
    if (bytesRead < again || !this.#seen.equals(this.#buffer.subarray(0, again))) throw new RereadNeeded();
    if (bytesRead === again) return null;
    this.offset += bytesRead - again;
    this.#seen = Buffer.from(this.#buffer.subarray(Math.max(0, bytesRead - OVERLAP), bytesRead));
    return this.#buffer.subarray(again, bytesRead);
  }

  seek(offset: number): void {
    this.offset = offset;
    this.#seen = Buffer.alloc(0);
  }

  async size(): Promise<number> {
    return (await this.#handle.stat().catch(failure(this.path, 'TRAIL_GAP'))).size;
  }

  /**
   * Throws if the file was deleted or replaced. The open handle would still work, and the trail would look idle for
   * ever.
   */
  async checkStillThere(): Promise<void> {
    const [held, named] = await Promise.all([this.#handle.stat(), stat(this.path)]).catch(() => []);
    if (!named || named.ino !== held?.ino) throw new RereadNeeded();
  }

  /**
   * Call this before moving on to the `later` files. It throws if another file now has this one's name, as that may
   * hold more records, or if this file now has a later name, as it would be read twice. A deleted file is fine.
   */
  async checkFinished(later: () => readonly string[]): Promise<void> {
    const { ino } = await this.#handle.stat().catch(failure(this.path, 'TRAIL_GAP'));
    const inodeOf = async (path: string) => (await stat(path).catch(() => undefined))?.ino;
    const named = await inodeOf(this.path);
    const moved = named === undefined ? (await Promise.all(later().map(inodeOf))).includes(ino) : named !== ino;
    if (moved) throw new RereadNeeded();
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}

/** Turns a file system error into a coded one. */
export function failure(path: string, ifAbsent: 'TRAIL_GAP' | 'TRAIL_NOT_FOUND'): (cause: unknown) => never {
  return (cause) => {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ENOTDIR') throw trailError(ifAbsent, `${path} does not exist`, { cause });
    if (code === 'EACCES' || code === 'EPERM') {
      const fix = 'Let the user that runs firn read the trail and list its folder.';
      throw trailError('TRAIL_NOT_FOUND', `firn may not read ${path}`, { fix, cause });
    }
    throw trailError('TRAIL_IO', messageOf(cause), { place: path, cause });
  };
}
