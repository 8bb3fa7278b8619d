import type { BlockFormat, Encoding } from '../../src/core/copy-block.ts';
import type { ValueType } from '../../src/core/table.ts';
import { duckdbDialect } from '../../src/targets/duckdb/dialect.ts';

/** For rows of up to 100 bytes with a `numeric(5,2)`, a text and a `last` column, between cells that firn adds. */
export function blockFormat(encoding: Encoding, last: ValueType): BlockFormat {
  const { rules } = duckdbDialect({ precision: 38, scale: 9 });
  const types: ValueType[] = [{ kind: 'decimal', precision: 5, scale: 2 }, { kind: 'text' }, last];
  return {
    encoding,
    before: ['7', null],
    after: ['false'],
    maxRowBytes: 100,
    checks: types.map((type) => ({
      column: { name: 'c', type, nullable: true },
      type: rules.typeFor(type),
      canonical: true,
      keeping: undefined,
    })),
  };
}
