import type { ColumnType } from '../../core/target-table.ts';

/** A longer text is given no bound, so that a manifest stays small. */
const LONGEST = 256;

/**
 * A value's ordinal sorts as the value does, and turns into the bytes of an Iceberg bound without arithmetic: it is a
 * whole number, or for text and binary the bytes themselves.
 */
export interface Order {
  /** The ordinal of a SQL expression. */
  of(value: string): string;
  /** From an ordinal as a result spells it. */
  toBound(ordinal: string): Buffer | undefined;
  /** An ordinal, as SQL. */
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
  toBound: (ordinal) => twosComplement(BigInt(ordinal), bytes).reverse(),
  fromBound: (bound) => signed(Buffer.from(bound).reverse()),
});

const UNSCALED: Order = {
  of: (value) => `CAST(replace(CAST(${value} AS VARCHAR), '.', '') AS HUGEINT)`,
  toBound(ordinal) {
    const value = BigInt(ordinal);
    let bytes = 1;
    while (BigInt.asIntN(bytes * 8, value) !== value) bytes++;
    return twosComplement(value, bytes);
  },
  fromBound: signed,
};

const bytewise = (of: Order['of']): Order => ({
  of,
  toBound: (ordinal) => (ordinal.length > LONGEST * 2 ? undefined : Buffer.from(ordinal, 'hex')),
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
