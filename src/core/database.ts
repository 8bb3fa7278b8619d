import type { Source } from './source.ts';

/** A source that can also be queried, so its tables can be copied, and that keeps objects of firn's on its server. */
export interface DatabaseSource extends Source {
  /**
   * Has tables copied again, by the open read or the next one. Names are `schema.table`, or `table` where that is
   * unambiguous. Resolves with their full names once the request is recorded; `copied` resolves once the target has
   * committed every new copy, and rejects if one can no longer be made.
   */
  resync(names: readonly string[]): Promise<{ readonly tables: string[]; readonly copied: Promise<void> }>;
  /** Drops what firn made at the source, and returns a description of each object. */
  teardown(): Promise<string[]>;
}

export function isDatabase(source: Source): source is DatabaseSource {
  return 'resync' in source;
}
