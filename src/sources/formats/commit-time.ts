import type { Micros } from '../../core/event.ts';
import { BytePattern } from './byte-pattern.ts';
import { formatError } from './errors.ts';
import { INTEGER, type JsonIndex, type JsonToken } from './json-index.ts';

const TIMESTAMP = /^(\d{4})[-/](\d\d)[-/](\d\d)[ T:](\d\d):(\d\d):([0-5]\d)(?:[.,](\d+))? ?(Z|[+-]\d\d(?::?\d\d)?)?$/;
const OFFSET = /^([+-])(\d\d):?(\d\d)?$/;
/** The length of `2015-11-05 18:45:`. */
const MINUTE = 17;

/** Reads GoldenGate's `op_ts`, which usually names no zone. */
export class CommitTimes {
  readonly #offsetAt: (ms: number) => number;
  #minute: BytePattern | undefined;
  #minuteStart = 0;

  constructor(zone = 'UTC') {
    this.#offsetAt = offsetsOf(zone);
  }

  /** Null if the value is not a time. */
  read(json: JsonIndex, token: JsonToken): Micros | null {
    const start = json.start(token);
    const end = json.end(token);
    if (end - start > MINUTE && this.#minute?.isAt(json.view, start, start + MINUTE)) {
      const micros = microsOfSeconds(json.bytes, start + MINUTE, end);
      if (micros >= 0) return this.#minuteStart + micros;
    }
    if (json.kind(token) === INTEGER) return microsOfEpoch(Number(json.text(token)));
    const [, year, month, day, hour, minute, second, fraction = '', zone] = TIMESTAMP.exec(json.text(token)) ?? [];
    const local = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:00Z`);
    // `Date.parse` takes 30 February for a day in March.
    if (!year || new Date(local).getUTCDate() !== Number(day)) return null;
    const offset = zone ? fixedOffset(zone) : this.#offsetAt(local - this.#offsetAt(local));
    const minuteStart = (local - offset) * 1000;
    if (!zone) {
      this.#minute = new BytePattern(json.bytes.subarray(start, start + MINUTE));
      this.#minuteStart = minuteStart;
    }
    return minuteStart + Number(second) * 1e6 + Number(fraction.slice(0, 6).padEnd(6, '0'));
  }
}

/** Reads `SS` or `SS.ffffff`, and gives -1 for anything else. */
function microsOfSeconds(bytes: Buffer, start: number, end: number): number {
  if (end - start !== 2 && (end - start > 9 || bytes[start + 2] !== 0x2e)) return -1;
  let micros = 0;
  for (let at = start; at < start + 9; at++) {
    if (at === start + 2) continue;
    const digit = at < end ? (bytes[at] as number) - 0x30 : 0;
    if (digit < 0 || digit > 9) return -1;
    micros = micros * 10 + digit;
  }
  return micros < 60e6 ? micros : -1;
}

/** Milliseconds or microseconds since 1970: for any time after 1973 the size tells which. */
function microsOfEpoch(count: number): Micros | null {
  if (count < 1e11 || count > Number.MAX_SAFE_INTEGER) return null;
  return count < 1e14 ? count * 1000 : count;
}

function fixedOffset(text: string): number {
  const [, sign, hours = 0, minutes = 0] = OFFSET.exec(text) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

function offsetsOf(zone: string): (ms: number) => number {
  if (zone === 'UTC' || OFFSET.test(zone)) return () => fixedOffset(zone);
  try {
    const format = new Intl.DateTimeFormat('en-US', { timeZone: zone, timeZoneName: 'longOffset' });
    return (ms) => fixedOffset(format.format(ms).split('GMT')[1] ?? '');
  } catch (cause) {
    throw formatError('TRAIL_SETTING', `${zone} is not a time zone`, { place: 'firn.source.timeZone', cause });
  }
}
