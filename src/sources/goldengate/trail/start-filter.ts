import type { Transaction } from '../../../core/event.ts';
import { trailError } from './errors.ts';
import type { StartFilter } from './position.ts';

/** Whether a transaction is at or past the requested start. */
export function reaches(transaction: Transaction, filter: StartFilter, place: string): boolean {
  const { time, csn } = transaction;
  if (filter.kind === 'time') {
    if (time !== null) return time >= filter.time;
    const fix = 'Start at a position instead.';
    throw trailError('TRAIL_START', 'A transaction has no commit time to compare with the start', { place, fix });
  }
  if (csn === undefined) {
    const fix = "Add the CSN to the JSON formatter's metaColumnsTemplate, or start at a time or a position.";
    throw trailError('TRAIL_START', 'A transaction has no CSN to compare with the start', { place, fix });
  }
  const [found, wanted] = [partsOf(csn), partsOf(filter.csn)];
  if (!found || !wanted || found.length !== wanted.length) {
    const fix = 'Write the CSN as `firn trail dump` shows it, or start at a time or a position.';
    throw trailError('TRAIL_START', `The CSN ${filter.csn} cannot be compared with ${csn}`, { place, fix });
  }
  const differs = found.findIndex((part, index) => part !== wanted[index]);
  return differs < 0 ? filter.kind === 'atCsn' : (found[differs] as bigint) > (wanted[differs] as bigint);
}

/** Whether the start names this very transaction, so that nothing before it is wanted. */
export function isExactly({ csn }: Transaction, filter: StartFilter): boolean {
  return filter.kind === 'atCsn' && String(partsOf(csn ?? '')) === String(partsOf(filter.csn));
}

/** Oracle's `7824137832`, PostgreSQL's `0/5002818` or MySQL's `7:12041`. Read as hexadecimal, decimals keep their order. */
function partsOf(csn: string): bigint[] | undefined {
  const parts = csn.trim().split(/[/:.]/);
  return parts.every((part) => /^[\da-f]{1,128}$/i.test(part)) ? parts.map((part) => BigInt(`0x${part}`)) : undefined;
}
