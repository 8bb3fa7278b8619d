import type { Position } from '../../core/event.ts';
import { postgresError } from './errors.ts';

/** An offset in the write-ahead log. */
export type Lsn = bigint;

/** Identifies the log that an LSN belongs to. */
export interface History {
  readonly system: string;
  readonly timeline: number;
}

export function parseLsn(text: string): Lsn | undefined {
  const [, high, low] = /^([0-9a-f]{1,8})\/([0-9a-f]{1,8})$/i.exec(text) ?? [];
  return high && low ? BigInt(`0x${high}${low.padStart(8, '0')}`) : undefined;
}

/** For text that the server wrote. */
export function lsnOf(text: string | null | undefined): Lsn {
  const lsn = parseLsn(text ?? '');
  if (lsn === undefined) throw postgresError('POSTGRES_PROTOCOL', `${text} is not an LSN`);
  return lsn;
}

export function lsnText(lsn: Lsn): string {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffffffffn).toString(16)}`.toUpperCase();
}

/** Every commit that starts before `lsn` has been applied. */
export function positionOf(lsn: Lsn, history: History): Position {
  return `${lsnText(lsn)} timeline ${history.timeline} system ${history.system}`;
}

export function parsePosition(position: Position): History & { readonly lsn: Lsn } {
  const [, text = '', timeline, system] = /^(\S+) timeline (\d+) system (\d+)$/.exec(position) ?? [];
  const lsn = parseLsn(text);
  if (lsn === undefined || !system) {
    throw postgresError('POSTGRES_OTHER_HISTORY', 'the checkpoint was written for another kind of source', {
      fix: 'Give this pipeline a firn.name of its own.',
    });
  }
  return { lsn, timeline: Number(timeline), system };
}

/** Whether one 32-bit transaction id was handed out before another. They wrap around. */
export function precedes(xid: number, other: number): boolean {
  return ((xid - other) | 0) < 0;
}

/** Whether a snapshot, as `pg_current_snapshot` spells it, sees a transaction that is known to have committed. */
export function sees(snapshot: string, xid: number): boolean {
  const [, next = '', running = ''] = snapshot.split(':');
  const short = (text: string) => Number(BigInt(text) & 0xffffffffn);
  return precedes(xid, short(next)) && !running.split(',').some((each) => each !== '' && short(each) === xid);
}
