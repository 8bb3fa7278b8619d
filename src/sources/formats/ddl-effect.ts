/** How a DDL statement removes or moves rows. No change records are written for those rows. */
export type DdlEffect = 'truncate' | 'partition' | undefined;

export const ROWS_MOVED = 'DDL moved the rows of a partition, and no record says which they were';

/** Classifies a statement that GoldenGate has captured. */
export function effectOf(statement: string): DdlEffect {
  if (/^\s*truncate\s+table\b/i.test(statement)) return 'truncate';
  return /^\s*alter\s+table\b.*\b(truncate|drop|exchange)\s+(sub)?partition/is.test(statement)
    ? 'partition'
    : undefined;
}
