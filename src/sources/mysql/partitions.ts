import { groupBy } from '../../core/group-by.ts';
import { outside, type Part } from '../database/partitions.ts';
import { type TokenReader, tokenize } from '../formats/sql-tokens.ts';
import type { ColumnDefinition } from './binlog/events.ts';
import { partsOf } from './types.ts';

/** A RANGE or LIST partition whose bounds firn can read. */
export interface Partition {
  /** Its own and those of its subpartitions, in lower case. */
  readonly names: readonly string[];
  /** Rows that are certain to be in it. */
  readonly rows: Part;
}

type Row = Record<string, string | null>;

export const PARTITIONS = `SELECT TABLE_SCHEMA AS s, TABLE_NAME AS t, PARTITION_NAME AS name, SUBPARTITION_NAME AS sub,
  PARTITION_METHOD AS method, PARTITION_EXPRESSION AS expression, PARTITION_DESCRIPTION AS bound
  FROM information_schema.PARTITIONS`;

/** The other binary collations pad with spaces, and so put a text that ends in a tab before the same without it. */
const BYTEWISE_COLLATIONS = ['utf8mb4_0900_bin', 'utf8mb4_nopad_bin', 'utf8mb3_nopad_bin', 'ascii_nopad_bin'];
const DAYS_BEFORE_1970 = 719_528;
/** For each function that a range can be of: the first instant, in milliseconds since 1970, that gives a result. */
const FIRST_INSTANT: Readonly<Record<string, (result: number) => number>> = {
  year: (year) => new Date(0).setUTCFullYear(year),
  to_days: (days) => (days - DAYS_BEFORE_1970) * 86_400_000,
  to_seconds: (seconds) => (seconds - DAYS_BEFORE_1970 * 86_400) * 1000,
  unix_timestamp: (seconds) => seconds * 1000,
};

/** From a table's rows of `PARTITIONS`, in their order. Empty unless one column, or a time in it, picks the partition. */
export function partitionsIn(
  rows: readonly Row[],
  columns: readonly ColumnDefinition[],
  collationOf: (column: string) => string | null,
): Partition[] {
  const { method, expression } = rows[0] ?? {};
  const [, ofTime, timeName, plainName] = /^(?:(\w+)\(`([^`]+)`\)|`([^`]+)`)$/.exec(expression ?? '') ?? [];
  const column = columns.find(({ name }) => name.toLowerCase() === (timeName ?? plainName)?.toLowerCase());
  const firstInstant = FIRST_INSTANT[ofTime?.toLowerCase() ?? ''];
  const isRange = method?.startsWith('RANGE') && (!ofTime || firstInstant);
  if (!column || !(isRange || (method?.startsWith('LIST') && !ofTime))) return [];

  const bytewise = BYTEWISE_COLLATIONS.includes(collationOf(column.name.toLowerCase()) ?? '') && {
    bytewise: true as const,
  };
  const partitions: Partition[] = [];
  let from: string | undefined;
  for (const [name, subpartitions] of groupBy(rows, (row) => row.name)) {
    const names = [name, ...subpartitions.map(({ sub }) => sub)].flatMap((each) => each?.toLowerCase() ?? []);
    const constants = constantsIn(subpartitions[0]?.bound ?? '');
    if (!constants) return [];
    if (isRange) {
      const [bound] = constants;
      const to = bound && firstInstant ? timeText(firstInstant(Number(bound)), column) : bound;
      partitions.push({ names, rows: [{ kind: 'range', column: column.name, from, to, ...bytewise }] });
      from = to;
    } else {
      const values = constants.map((constant) => [constant]);
      partitions.push({ names, rows: [{ kind: 'values', columns: [column.name], values }] });
    }
  }
  return partitions;
}

/** Undefined if there is anything but numbers, strings, and the words that stand for no value. */
function constantsIn(bound: string): string[] | undefined {
  const constants: string[] = [];
  let sign = '';
  for (const { kind, text } of tokenize(bound, { mariadb: false })) {
    if (kind === 'number' || kind === 'string') constants.push(sign + text);
    else if (!/^(-|,|MAXVALUE|NULL|DEFAULT)$/.test(text)) return undefined;
    sign = kind === 'symbol' && text === '-' ? '-' : '';
  }
  return constants;
}

/** An instant as the canonical text of a column. */
function timeText(ms: number, column: ColumnDefinition): string {
  const text = (new Date(ms).toJSON() ?? '').slice(0, 19).replace('T', ' ');
  const family = partsOf(column)?.family;
  if (family === 'date') return text.replace(' 00:00:00', '');
  return family === 'timestamp' ? `${text}+00:00` : text;
}

/** The rows that a statement on these partitions may have changed. */
export function rowsIn(partitions: readonly Partition[] = [], names: readonly string[]): Part {
  return names.includes('all') ? [] : outside(without(partitions, names).map(({ rows }) => rows));
}

export function without(partitions: readonly Partition[] = [], names: readonly string[]): Partition[] {
  return partitions.filter((partition) => !partition.names.some((name) => names.includes(name)));
}

/** The partitions whose bounds still hold after an ALTER TABLE that leaves every row as it is. */
export function afterAlter(partitions: readonly Partition[] | undefined, clauses: readonly TokenReader[]) {
  if (clauses.some((clause) => clause.has('PARTITION BY') || clause.has('REMOVE PARTITIONING'))) return undefined;
  const reorganized = clauses.flatMap((each) => {
    const clause = each.copy();
    return clause.take('REORGANIZE PARTITION') ? (clause.peek?.text.toLowerCase() ?? []) : [];
  });
  return partitions && without(partitions, reorganized);
}
