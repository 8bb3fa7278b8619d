import Table from 'cli-table3';
import type { SqlResult } from '../core/connection.ts';
import { visible } from '../core/visible.ts';

/** Rows as a table for people. Control characters are spelt out, so that a value cannot drive the terminal. */
export function grid({ columns, rows }: Pick<SqlResult, 'columns' | 'rows'>): string {
  const isNumeric = columns.map((_, i) => rows.every((row) => /^-?[\d,.]+$/.test(row[i] ?? '0')));
  const table = new Table({
    head: columns.map(visible),
    colAligns: isNumeric.map((numeric) => (numeric ? 'right' : 'left')),
    style: { head: [], border: [], compact: true },
  });
  for (const row of rows) table.push(row.map((value) => (value === null ? 'NULL' : visible(value))));
  return table.toString();
}
