import { ValueFault } from './fault.ts';

/** What the PostgreSQL driver, and so Debezium, writes for infinite timestamps at any precision. */
const INFINITE_TICKS = new Map([
  [9223372036825200000n, 'infinity'],
  [-9223372036832400000n, '-infinity'],
]);

/** The decimal text of `value / 10^scale`. */
export function scaled(value: bigint, scale: number): string {
  if (scale <= 0) return value === 0n ? '0' : value + '0'.repeat(-scale);
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, '0');
  return `${value < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

export function dateOfDays(days: bigint): string {
  return calendar(days, '');
}

/** A time of day, or a MySQL duration, in units of 10^-digits seconds. */
export function timeOfTicks(ticks: bigint, digits: number): string {
  if (ticks < 0n) return `-${timeOfTicks(-ticks, digits)}`;
  const perSecond = 10n ** BigInt(digits);
  const seconds = ticks / perSecond;
  const clock = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map((part) => pad(part, 2)).join(':');
  const fraction = pad(ticks % perSecond, digits).replace(/0+$/, '');
  return fraction ? `${clock}.${fraction}` : clock;
}

/** A timestamp in units of 10^-digits seconds since 1970. */
export function timestampOfTicks(ticks: bigint, digits: number): string {
  const perDay = 86_400n * 10n ** BigInt(digits);
  const withinDay = ((ticks % perDay) + perDay) % perDay;
  return INFINITE_TICKS.get(ticks) ?? calendar((ticks - withinDay) / perDay, ` ${timeOfTicks(withinDay, digits)}`);
}

function calendar(days: bigint, time: string): string {
  const date = new Date(Number(days) * 86_400_000);
  const year = date.getUTCFullYear();
  if (Number.isNaN(year)) throw new ValueFault('the date is out of range');
  const text = `${pad(year > 0 ? year : 1 - year, 4)}-${pad(date.getUTCMonth() + 1, 2)}-${pad(date.getUTCDate(), 2)}`;
  return `${text}${time}${year > 0 ? '' : ' BC'}`;
}

function pad(value: number | bigint, width: number): string {
  return String(value).padStart(width, '0');
}
