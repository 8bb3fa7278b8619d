import type { Position } from '../../core/event.ts';
import { mysqlError } from './errors.ts';

/** A place in one server's binary log. */
export interface Place {
  readonly file: string;
  readonly offset: number;
}

/** A point between two transactions. */
export interface Point extends Place {
  /** When `file` was made. A log that was reset has files of the same names. */
  readonly made?: number;
  /** Whose log it is. Absent if it may hold applied transactions further on, so that only `gtids` will do. */
  readonly server?: string;
  /** Every transaction up to here, if the server has GTIDs. */
  readonly gtids?: string;
}

/** What a `Position` spells. */
export interface Checkpoint extends Point {
  /** XA transactions that are prepared and undecided. Their rows must be read again, from before the first of them. */
  readonly prepared?: { readonly from: Point; readonly xids: readonly string[] };
}

export function parsePosition(position: Position): Checkpoint {
  if (/^\{"file":.*"offset":\d+.*"(server|gtids)":/.test(position)) return JSON.parse(position);
  throw mysqlError('MYSQL_OTHER_HISTORY', 'the checkpoint was written for another kind of source', {
    fix: 'Give this pipeline a firn.name of its own.',
  });
}

export const placeText = ({ file, offset }: Place): string => `${file}:${offset}`;

export const fileNumber = (file: string): number => Number(file.slice(file.lastIndexOf('.') + 1));

export function isAtOrPast(place: Place, mark: Place): boolean {
  return place.file === mark.file ? place.offset >= mark.offset : fileNumber(place.file) > fileNumber(mark.file);
}

/** How much log lies after `place`, given the end of each file. */
export function bytesAfter(place: Place, fileEnds: readonly Place[]): number {
  let bytes = 0;
  for (const { file, offset } of fileEnds) {
    if (file === place.file) bytes += Math.max(offset - place.offset, 0);
    else if (fileNumber(file) >= fileNumber(place.file)) bytes += offset;
  }
  return bytes;
}
