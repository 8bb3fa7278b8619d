import type { TargetTable } from '../core/target-table.ts';

/** The ordinals of the columns that make a table a change log. */
export interface LogColumns {
  readonly operation: number;
  readonly sequence: number;
  readonly committedAt: number;
  /** Absent until a row has lacked a value. */
  readonly partial: number | undefined;
}

/** Undefined for any other table, such as one that INSERTALLRECORDS fills. */
export function logColumnsOf({ mode, mappedColumns }: TargetTable): LogColumns | undefined {
  const [operation, sequence, committedAt, partial] = ['OP', 'SEQ', 'COMMITTED_AT', 'PARTIAL'].map((name) => {
    const ordinal = mappedColumns.findIndex(
      ({ source, state }) => source?.name === `_FIRN_${name}` && state !== 'dropped',
    );
    return ordinal < 0 ? undefined : ordinal;
  });
  if (mode !== 'append' || operation === undefined || sequence === undefined || committedAt === undefined)
    return undefined;
  return { operation, sequence, committedAt, partial };
}
