import type { Counts } from '../../../core/batch.ts';
import type { Micros } from '../../../core/event.ts';
import type { TableName } from '../../../core/target-table.ts';

/**
 * - `empty`: the table has no rows.
 * - `begun`: it has part of its first copy, and nothing else.
 * - `copying`: it has part of a later copy.
 * - `following`: it takes changes.
 *
 * After `begun` or `copying`, only the rest of that copy, or another copy, may come.
 */
export type TablePhase = 'empty' | 'begun' | 'copying' | 'following';

/**
 * How far one table's channel or pipe has got. It is stored as JSON in the checkpoint file.
 *
 * A table's rows are numbered in source order, which a replay repeats however it cuts its batches. So a row's number says
 * whether it has been sent, also in the middle of a transaction. A copy cannot be repeated row for row, so it takes
 * numbers above all that were ever used.
 */
export interface ChannelOffset {
  table: TableName;
  /** Names its channel or pipe. A new name starts with no offset token and no load history. */
  channel: string;
  /** The number of the last row before the checkpoint's position. */
  rows: number;
  /** The table is known to have every row up to this number. */
  held: number;
  /** No row above this number has been sent. It is stored before the rows go out. */
  reach: number;
  /** Rows up to this number may go through the open channel before `reach` is stored again. A claim takes it for `reach`. */
  reserved?: number;
  /** In a change log, the column that holds each row's number. */
  sequence?: string;
  /** The channel has shown an offset token, so it must show `held` or more. */
  hasToken: boolean;
  phase: TablePhase;
  /** A digest of the mapping under which the rows above `rows` were sent. */
  mapping: string;
  /** When rows were last sent, in milliseconds since 1970. */
  sentAt: number;
  counts: Readonly<Counts>;
  changedAt: Micros | null;
}
