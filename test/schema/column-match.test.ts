import { expect, test } from 'vitest';
import { type MappedColumn, PARTIAL_COLUMN } from '../../src/core/target-table.ts';
import { matchColumns } from '../../src/schema/column-match.ts';
import { parseType } from '../../src/targets/duckdb/dialect.ts';

test("a column with no id that comes back is a new one, unless it is the change log's own", () => {
  const columns = [{ name: 'note' }, { name: PARTIAL_COLUMN }];
  const retired = columns.map(
    ({ name }): MappedColumn => ({
      name,
      type: parseType('VARCHAR'),
      source: { name, type: { kind: 'text' } },
      state: 'retired',
      owned: true,
    }),
  );
  expect(matchColumns(columns, retired, true)).toEqual([undefined, 1]);
});
