import type { SourceName } from '../../core/table.ts';
import { DeclaredRows, type RowSchema } from './connect-schema.ts';
import { type Habits, InferredRows } from './inferred-rows.ts';
import type { DecoderSettings } from './record.ts';
import type { RowReader } from './row.ts';

/** All that a decoder keeps about one table. */
export class KnownTable {
  readonly name: SourceName;
  readonly wanted: boolean;
  /** As the user declared them. */
  readonly keys: readonly string[] | undefined;
  readonly #habits: Habits;
  #inferred: InferredRows | undefined;
  #declared: DeclaredRows | undefined;

  constructor(name: SourceName, settings: DecoderSettings, habits: Habits) {
    this.name = name;
    this.wanted = settings.selection.table(name);
    this.keys = settings.selection.keys?.(name);
    this.#habits = habits;
  }

  reader(schema: RowSchema | undefined): RowReader {
    if (!schema) {
      this.#inferred ??= new InferredRows(this.name, this.#habits);
      return this.#inferred;
    }
    if (this.#declared?.schema !== schema) {
      this.#declared = new DeclaredRows(this.name, schema, this.#habits, this.#declared);
    }
    return this.#declared;
  }
}
