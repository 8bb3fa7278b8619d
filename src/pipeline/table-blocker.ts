import { isDatabase } from '../core/database.ts';
import { asFirnError, type FirnError } from '../core/error.ts';
import type { TableIdentity } from '../core/table.ts';
import { isSameTable, stateName } from '../core/table-state.ts';
import { storedTargetTables } from '../schema/schema-plan.ts';
import type { PipelineOptions } from './options.ts';

/**
 * Decides whether a failure is one table's alone, and if so tells the source to leave that table out. The next attempt
 * then goes on with the others, and the source catches the table up later with a copy.
 */
export class TableBlocker {
  readonly #options: PipelineOptions;

  constructor(options: PipelineOptions) {
    this.#options = options;
  }

  /** Returns false if the failure must stop or retry the whole pipeline. Throws if the target cannot be read. */
  async block(thrown: unknown): Promise<boolean> {
    const { source, dryRun, commands } = this.#options;
    const error = asFirnError(thrown);
    const { table } = error;
    // A dry run, and a command that runs the pipeline by itself, report the error to the person who is waiting.
    if (!table || error.exit === 1 || dryRun || commands?.holdsSource || !isDatabase(source)) return false;
    if (!(await this.#canCatchUp(table)) || !source.block(table, error)) return false;
    this.#report(table, error);
    return true;
  }

  /** A copy brings back a table's rows, but not its changes, and it cannot tell its old rows from another table's. */
  async #canCatchUp(table: TableIdentity): Promise<boolean> {
    const { mapping, target } = this.#options;
    if (mapping.selection?.keepsChanges?.(table)) return false;
    const stored = await target.peek();
    return storedTargetTables(stored?.checkpoint.state ?? new Map())
      .filter(({ sources }) => sources.some((source) => isSameTable(source, table)))
      .every(({ sources, mode }) => sources.length === 1 && mode !== 'append' && mode !== 'history');
  }

  #report(table: TableIdentity, { code, message, place, fix }: FirnError): void {
    const name = stateName(table);
    this.#options.log.warn({ table: name, code, place, fix }, `${message}; going on without ${name} for now`);
  }
}
