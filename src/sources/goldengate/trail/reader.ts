import type { FirnError } from '../../../core/error.ts';
import type { Bookmark, FileMark } from './bookmark.ts';
import { trailError } from './errors.ts';
import type { Window } from './window.ts';

export interface OpenFile {
  readonly path: string;
  /** As a bookmark names it. */
  readonly name: string;
  readonly window: Window;
  /** Replaced, never changed in place. */
  earlier: FileMark['earlier'];
  /** The walk came here from the file before. */
  readonly rolledOver: boolean;
}

/** Turns the files of one format into events. One reader serves a whole walk, as a transaction may span files. */
export interface Reader {
  enter(file: OpenFile): void;
  /** Moves to a bookmark in the file just entered, and checks that it is the same file. */
  resume(bookmark: Bookmark): Promise<void>;
  /** Uses every whole record in the window. `final`: no more of this file will be read. */
  read(final: boolean): void;
  /** Nothing more is expected soon. */
  settle(): void;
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
