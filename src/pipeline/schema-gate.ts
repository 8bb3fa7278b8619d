import { FirnError } from '../core/error.ts';
import type { Position } from '../core/event.ts';
import type { PipelineOptions } from './options.ts';

/** Logs each change to a target table's definition, or stops at it. */
export class SchemaGate {
  #position: Position | null = null;
  #held: string[] = [];
  readonly #options: PipelineOptions;
  /** The transaction that was let through. It is known by its position, so that it passes again after a retry. */
  #accepted: { readonly after: Position | null } | undefined;

  constructor(options: PipelineOptions) {
    this.#options = options;
  }

  pass(table: string, changes: readonly string[]): void {
    const { onSchemaChange, log } = this.#options;
    if (onSchemaChange === 'acceptOnce') this.#accepted ??= { after: this.#position };
    if (onSchemaChange === 'evolve' || this.#accepted?.after === this.#position)
      log.info({ table, changes }, 'following a schema change');
    else this.#held.push(`${table}: ${changes.join('; ')}`);
  }

  /** Stops at DDL that may have changed rows, whatever `firn.schema` says, unless the user has accepted it. */
  doubt(table: string, doubts: readonly string[]): void {
    const { acceptsDoubtfulDdl, log } = this.#options;
    if (acceptsDoubtfulDdl) this.#accepted ??= { after: this.#position };
    if (this.#accepted?.after === this.#position) log.info({ table, doubts }, 'schema change accepted');
    else this.#held.push(`${table}: ${doubts.join('; ')}`);
  }

  /** Stops only at the end of a transaction, so that the error names everything that accepting it would let through. */
  commit(): void {
    if (this.#held.length === 0) return;
    const place =
      this.#position === null ? undefined : `the transaction after ${this.#options.source.describe(this.#position)}`;
    throw new FirnError('SCHEMA_CHANGED', this.#held.join('. '), { place });
  }

  /** A transaction begins after `position`. */
  begin(position: Position | null): void {
    this.#position = position;
    if (this.#held.length > 0) this.#held = [];
  }
}
