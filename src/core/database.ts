import type { FirnError } from './error.ts';
import type { State } from './event.ts';
import type { Source } from './source.ts';
import type { TableIdentity } from './table.ts';
import type { TeardownOptions } from './teardown.ts';

/** A source that can also be queried, so its tables can be copied, and that keeps objects of firn's on its server. */
export interface DatabaseSource extends Source {
  /**
   * Has tables copied again, by the open read or the next one. Names are `schema.table`, or `table` where that is
   * unambiguous. Resolves with their full names once the request is recorded; `copied` resolves once the target has
   * committed every new copy, and rejects if one can no longer be made.
   */
  resync(names: readonly string[]): Promise<{ readonly tables: string[]; readonly copied: Promise<void> }>;
  /**
   * From the next read on, drops the table's changes and stores it as blocked by `error`. The source tries a new copy
   * of it now and then. Returns false if that cannot help: the last read dropped its changes already.
   */
  block(table: TableIdentity, error: FirnError): boolean;
  /**
   * Drops what firn made at the source, and returns a description of each object. `state` is the checkpoint's, if the
   * target has one.
   */
  teardown(state: State | undefined, options: TeardownOptions): Promise<string[]>;
}

export function isDatabase(source: Source): source is DatabaseSource {
  return 'resync' in source;
}
