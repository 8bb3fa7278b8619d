import { FirnError } from '../core/error.ts';
import type { Start } from '../core/source.ts';

export interface StartFlags {
  readonly begin?: string;
  readonly atCsn?: string;
  readonly afterCsn?: string;
}

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)? ?(Z|[+-]\d\d:?\d\d)?)?$/i;

export function startOf({ begin, atCsn, afterCsn }: StartFlags): Start {
  if (atCsn !== undefined) return { kind: 'atCsn', csn: atCsn };
  if (afterCsn !== undefined) return { kind: 'afterCsn', csn: afterCsn };
  if (begin === undefined) return { kind: 'default' };
  const word = begin.toLowerCase();
  if (word === 'earliest' || word === 'now') return { kind: word };
  return /^\d{4}-\d\d-\d\d/.test(begin) ? { kind: 'time', time: timeOf(begin) } : { kind: 'position', text: begin };
}

/** A time with no zone is in UTC, so that a unit file means the same on every host. */
function timeOf(text: string): number {
  const [, day, minute = '00:00', second = '00', fraction = '', zone = 'Z'] = TIME.exec(text) ?? [];
  const ms = Date.parse(`${day}T${minute}:${second}${zone.toUpperCase()}`);
  if (Number.isNaN(ms) || new Date(`${day}T00:00:00Z`).toISOString().slice(0, 10) !== day) {
    throw new FirnError('USAGE', `--begin ${text} is not a time`, { fix: 'Write it as 2026-01-31T09:30:00Z.' });
  }
  return ms * 1000 + Number(fraction.padEnd(6, '0'));
}
