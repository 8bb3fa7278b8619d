import type { FirnError } from '../../../core/error.ts';
import { trailError } from './errors.ts';
import type { FileIdentity, TrailPosition } from './position.ts';
import type { ReadBuffer } from './read-buffer.ts';

export interface OpenFile {
  readonly path: string;
  /** The name that positions use: without the folder or `.gz`. */
  readonly name: string;
  readonly buffer: ReadBuffer;
  /** The count and total size of the JSON files before this one. Replace the array; never change it in place. */
  earlier: FileIdentity['earlier'];
  /** The scan came to this file from the previous one. */
  readonly rolledOver: boolean;
  /** Its size on disk when it was opened. */
  readonly size: number;
}

/** Turns the files of one format into events. One reader serves a whole scan, as a transaction may span files. */
export interface FormatReader {
  enter(file: OpenFile): void;
  /** Moves to a position in the file just entered, and checks that the file is still the same. */
  resume(position: TrailPosition): Promise<void>;
  /** Decodes every whole record in the buffer. `final`: no more of this file will be read. */
  read(final: boolean): void;
  /** Called when no more records are expected soon. It commits a transaction that has no end marker. */
  commitIfUnmarked(): void;
}

export function shortened(path: string, offset: number): FirnError {
  return trailError('TRAIL_GAP', `The file has been shortened: firn had read ${offset} bytes of it`, {
    place: path,
  });
}

export function replaced(path: string, offset: number): FirnError {
  const message = `The file has been replaced or edited: its first ${offset} bytes are not those that firn read`;
  return trailError('TRAIL_GAP', message, { place: path });
}
