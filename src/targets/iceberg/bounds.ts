import type { ColumnType } from '../../core/target-table.ts';

/** A longer text is given no bound, so that a manifest stays small. */
const LONGEST = 256;

/**
 * Converts between values and Iceberg's column bounds by way of a sort key. A sort key orders as its value does, and is
 * a whole number, or for text and binary the bytes themselves.
 */
export interface Order {
  /** The sort key of a SQL expression. */
  of(value: string): string;
  /** The bound for a sort key, given as a query result spells it. */
  toBound(sortKey: string): Buffer | undefined;
  /** The sort key of a bound, as SQL. */
  fromBound(bound: Buffer): string;
}

const signed = (bigEndian: Buffer) =>
  `CAST('${BigInt.asIntN(bigEndian.length * 8, BigInt(`0x0${bigEndian.toString('hex')}`))}' AS HUGEINT)`;

function twosComplement(value: bigint, bytes: number): Buffer {
  return Buffer.from(
    BigInt.asUintN(bytes * 8, value)
      .toString(16)
      .padStart(bytes * 2, '0'),
    'hex',
  );
}

/** A file from before an `int` became a `long` has shorter bounds, so the length is read from the bound. */
const littleEndian = (bytes: number, of: Order['of']): Order => ({
  of: (value) => `CAST(${of(value)} AS HUGEINT)`,
  toBound: (sortKey) => twosComplement(BigInt(sortKey), bytes).reverse(),
  fromBound: (bound) => signed(Buffer.from(bound).reverse()),
});

const UNSCALED: Order = {
  of: (value) => `CAST(replace(CAST(${value} AS VARCHAR), '.', '') AS HUGEINT)`,
  toBound(sortKey) {
    const value = BigInt(sortKey);
    let bytes = 1;
    while (BigInt.asIntN(bytes * 8, value) !== value) bytes++;
    return twosComplement(value, bytes);
  },
  fromBound: signed,
};

const bytewise = (of: Order['of']): Order => ({
  of,
  toBound: (sortKey) => (sortKey.length > LONGEST * 2 ? undefined : Buffer.from(sortKey, 'hex')),
  fromBound: (bound) => `unhex('${bound.toString('hex')}')`,
});

/** Undefined for a type whose bounds firn neither writes nor trusts. */
export function orderOf({ kind, sql }: ColumnType): Order | undefined {
  switch (kind) {
    case 'decimal':
      return sql.startsWith('DECIMAL') ? UNSCALED : littleEndian(sql === 'INTEGER' ? 4 : 8, (value) => value);
    case 'date':
      return littleEndian(4, (value) => `${value} - DATE '1970-01-01'`);
    case 'time':
    case 'timestamp':
    case 'timestamptz':
      return littleEndian(8, (value) => `epoch_us(${value})`);
    case 'text':
      return bytewise((value) => `encode(${value})`);
    case 'binary':
      return bytewise((value) => value);
    default:
      return undefined;
  }
}
