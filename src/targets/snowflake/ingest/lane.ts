import type { Action, Counts, Segment } from '../../../core/batch.ts';
import type { FirnError } from '../../../core/error.ts';
import type { Micros } from '../../../core/event.ts';
import { displayName, type TableName, type TargetTable } from '../../../core/target-table.ts';
import { logColumnsOf } from '../../../sql/log-columns.ts';
import { snowflakeError } from '../errors.ts';

/**
 * One table's progress. Its rows are numbered in source order, which a replay repeats however it cuts its batches. So a
 * row's number says whether it has been sent, also in the middle of a transaction. A copy cannot be repeated, and takes
 * numbers above all that were ever used.
 */
export interface Lane {
  table: TableName;
  /** Names its channel or pipe. A new one owes nothing to the old. */
  channel: string;
  /** The last row before the checkpoint's position. */
  rows: number;
  /** The table is known to have every row up to here. */
  held: number;
  /** Nothing above this has been sent. It is stored before the rows go out. */
  reach: number;
  /** The channel has shown an offset token, so it must show `held` or more. */
  hasToken: boolean;
  /** `copying`: only the rest of its copy, or another copy, may follow. `begun`: so too, and it has had nothing else. */
  phase: 'empty' | 'begun' | 'copying' | 'following';
  /** A digest of the mapping under which the rows above `rows` were sent. */
  mapping: string;
  /** Milliseconds since 1970. */
  sentAt: number;
  counts: Counts;
  changedAt: Micros | null;
}

export type Step =
  /** The segment's rows follow the number `after`. */
  | { readonly kind: 'send'; readonly segment: Segment; readonly after: number }
  | { readonly kind: 'fill'; readonly ordinal: number; readonly value: string; readonly upTo: number }
  | { readonly kind: 'empty' };

/** Steps, and the lane once they are done. */
export interface Leg extends Pick<Lane, 'rows' | 'phase'> {
  readonly steps: readonly Step[];
  /** The phase to store while they run. */
  readonly meanwhile: Lane['phase'];
}

export const beginsCopy = (action: Action | undefined): boolean =>
  action?.kind === 'shadow' ? action.first : action?.kind === 'publish' && !action.shadow;

const isCopying = (phase: Lane['phase']) => phase === 'begun' || phase === 'copying';

/** Numbers the rows of some actions, and refuses what would leave the table wrong. */
export function legOf(lane: Lane, targetTable: TargetTable, actions: readonly Action[], mapping: string): Leg {
  const steps: Step[] = [];
  const name = displayName(targetTable.name);
  const isLog = logColumnsOf(targetTable) !== undefined;
  let { rows, phase } = lane;
  let meanwhile = phase;
  const send = (segment: Segment) => {
    steps.push({ kind: 'send', segment, after: rows });
    rows += segment.rows;
  };

  for (const action of actions) {
    if (beginsCopy(action)) {
      if (targetTable.sources.length > 1)
        throw unfit(`several source tables feed ${name}, so a copy of one could not be taken back`);
      if (!isLog && phase !== 'empty') {
        if (phase !== 'begun') throw unfit(`${name} is not a change log, so another copy would double its rows`);
        steps.push({ kind: 'empty' });
      }
      rows = Math.max(rows, lane.reach);
      phase = meanwhile = phase === 'empty' || phase === 'begun' ? 'begun' : 'copying';
    }
    if (action.kind === 'shadow') send(action.segment);
    else if (action.kind === 'publish') {
      action.segments.forEach(send);
      phase = 'following';
    } else if (isCopying(phase)) {
      throw snowflakeError('CHANNEL_GAP', `${name} holds part of a copy that the source has not finished`);
    } else if (rows < lane.reach && lane.mapping !== mapping) {
      throw snowflakeError('REPLAY_DIFFERS', `${name} has rows from after the checkpoint, and its mapping has changed`);
    } else if (action.kind === 'fill') {
      // Later rows go out only after the fill, and a table with no numbers could not spare them.
      if (rows >= lane.held) steps.push({ ...action, upTo: rows });
    } else if (action.kind === 'apply' && action.segment.form === 'append') {
      send(action.segment);
      phase = 'following';
      if (meanwhile === 'empty') meanwhile = phase;
    } else throw snowflakeError('NOT_AN_INSERT', `a change to ${name} is not an insert`);
  }
  return { steps, rows, phase, meanwhile };
}

function unfit(message: string): FirnError {
  return snowflakeError('DELIVERY_UNFIT', message, {
    fix: 'Give the table a change log of its own with firn.mode=append, or replicate it with firn.delivery=merge.',
  });
}
