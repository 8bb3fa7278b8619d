import type { SourceName } from '../../core/table.ts';
import { unicodeForms } from '../../core/text.ts';
import { DeclaredColumns, type RowSchema } from './connect-schema.ts';
import { type FormatTraits, InferredColumns, type SettledTable } from './inferred-columns.ts';
import type { DecoderSettings } from './record.ts';
import type { ColumnBinder } from './row.ts';

/** All that a decoder keeps about one table. */
export class KnownTable {
  readonly name: SourceName;
  readonly wanted: boolean;
  /** The names of the key columns that the user declared, each in all its Unicode forms. */
  readonly keys: readonly string[] | undefined;
  #traits: FormatTraits;
  #inferred: InferredColumns | undefined;
  #declared: DeclaredColumns | undefined;
  #lastHadSchema = false;

  constructor(name: SourceName, settings: DecoderSettings, traits: FormatTraits) {
    this.name = name;
    this.wanted = settings.selection.table(name);
    this.keys = settings.selection.keys?.(name)?.flatMap(unicodeForms);
    this.#traits = { ...traits, hasDeclaredKey: this.keys !== undefined };
  }

  /** DDL has changed the table, so the columns that were gathered from its records no longer hold. */
  forgetColumns(keyless = false): void {
    if (keyless) this.#traits = { ...this.#traits, keyless };
    this.#inferred?.unsettle();
    this.#inferred = undefined;
  }

  /** The table as its last record left it, and that record's schema. */
  settled(): { readonly columns: SettledTable; readonly schema: RowSchema | undefined } | undefined {
    const declared = this.#lastHadSchema ? this.#declared : undefined;
    const columns = (declared ?? this.#inferred)?.settled();
    return columns && { columns, schema: declared?.schema };
  }

  binder(schema: RowSchema | undefined): ColumnBinder {
    this.#lastHadSchema = schema !== undefined;
    if (!schema) {
      this.#inferred ??= new InferredColumns(this.name, this.#traits);
      return this.#inferred;
    }
    this.#inferred?.unsettle();
    if (this.#declared?.schema !== schema) {
      this.#declared?.unsettle();
      this.#declared = new DeclaredColumns(this.name, schema, this.#traits, this.#declared);
    }
    return this.#declared;
  }
}
