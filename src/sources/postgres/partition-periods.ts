import type { Part } from '../database/partitions.ts';
import type { LiveTable } from './catalog.ts';
import { ignoreStates } from './publication.ts';
import type { PostgresSession } from './session.ts';
import { OID } from './types.ts';

/** A partition key that is the hour, day, week, month, quarter or year of a time column, in UTC if that has a zone. */
export interface Period {
  readonly column: string;
  /** The column's. */
  readonly type: number;
  readonly unit: Unit;
}

const HOUR_MS = 3_600_000;
/** Each is some months or some hours long. */
const UNITS = {
  hour: { hours: 1 },
  day: { hours: 24 },
  week: { hours: 168 },
  month: { months: 1 },
  quarter: { months: 3 },
  year: { months: 12 },
} as const;
type Unit = keyof typeof UNITS;
const A_MONDAY = Date.UTC(1970, 0, 5);
const TIME_TYPES: readonly number[] = [OID.date, OID.timestamp, OID.timestamptz];
const LOCK_NOT_AVAILABLE = '55P03';

// The expressions as the server prints them.
const KEYS = [
  /^date_trunc\('(?<unit>\w+)'::text, (?<operand>.+)\)$/,
  /^date_part\('(?<unit>year)'::text, (?<operand>.+)\)$/,
  /^EXTRACT\((?<unit>year) FROM (?<operand>.+)\)$/,
  /^date\((?<operand>.+)\)$/,
  /^\((?<operand>.+)\)::date$/,
];
const NAME = '([a-z_][a-z0-9_]*|"[^"]+")';
const OPERANDS = [
  NAME,
  `\\(${NAME}\\)::timestamp without time zone`,
  `\\(${NAME} AT TIME ZONE '(?:UTC|utc)'::text\\)`,
  `timezone\\('(?:UTC|utc)'::text, ${NAME}\\)`,
].map((operand) => new RegExp(`^${operand}$`));

/** Undefined if the table's partition key is any other expression, or if a lock is in the way. */
export async function readPeriod(session: PostgresSession, id: number, root: LiveTable): Promise<Period | undefined> {
  const rows = await session
    .query<{ key: string | null }>(`SET LOCAL lock_timeout = '1s';
      SELECT pg_get_expr(partexprs, partrelid) AS key FROM pg_partitioned_table WHERE partrelid = ${id}`)
    .catch(ignoreStates(LOCK_NOT_AVAILABLE));
  const key = KEYS.map((form) => form.exec(rows?.[0]?.key ?? '')?.groups).find(Boolean);
  const { unit = 'day', operand = '' } = key ?? {};
  const name = OPERANDS.map((form) => form.exec(operand)?.[1]).find(Boolean);
  const column = root.columns.find((each) => each.name === name?.replaceAll('"', ''));
  if (!column || !TIME_TYPES.includes(column.type) || !Object.hasOwn(UNITS, unit)) return undefined;
  return { column: column.name, type: column.type, unit: unit as Unit };
}

/** The rows whose key is from `least` up to `limit`. Undefined unless each bound is absent, or is where a period begins. */
export function rowsOfPeriods(period: Period, least: string | undefined, limit: string | undefined): Part | undefined {
  const starts = [least, limit].map((bound) => (bound === undefined ? undefined : startOf(period, bound)));
  return starts.some(Number.isNaN) ? undefined : rowsBetween(period, starts);
}

/** The rows whose key is `value`. Undefined unless a period begins there. */
export function rowsOfPeriod(period: Period, value: string): Part | undefined {
  const [start, length] = [startOf(period, value), UNITS[period.unit]];
  if (Number.isNaN(start)) return undefined;
  const date = new Date(start);
  const end = 'hours' in length ? start + length.hours * HOUR_MS : date.setUTCMonth(date.getUTCMonth() + length.months);
  return rowsBetween(period, [start, end]);
}

/** The instant that a value of the key stands for, which is a time, a date or a year. NaN unless a period begins then. */
function startOf({ unit }: Period, value: string): number {
  if (!/^\d{4}(-\d\d-\d\d( \d\d:00:00)?)?$/.test(value)) return Number.NaN;
  const date = new Date(value.includes(' ') ? `${value.replace(' ', 'T')}Z` : value);
  const [ms, length] = [date.getTime(), UNITS[unit]];
  const isStart =
    'hours' in length
      ? (ms - A_MONDAY) % (length.hours * HOUR_MS) === 0
      : date.getUTCMonth() % length.months === 0 && ms === Date.UTC(date.getUTCFullYear(), date.getUTCMonth());
  return isStart ? ms : Number.NaN;
}

function rowsBetween({ column, type }: Period, instants: readonly (number | undefined)[]): Part {
  const [from, to] = instants.map((ms) => {
    if (ms === undefined) return undefined;
    const text = new Date(ms).toJSON().slice(0, 19).replace('T', ' ');
    if (type === OID.date) return text.replace(' 00:00:00', '');
    return type === OID.timestamptz ? `${text}+00` : text;
  });
  return [{ kind: 'range', column, from, to }];
}
