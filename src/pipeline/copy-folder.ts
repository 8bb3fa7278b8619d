import { basename } from 'node:path';
import type { BatchBuilder } from '../batch/builder.ts';
import type { Copy } from '../batch/table.ts';
import type { CopiedRows } from '../batch/unkeyed.ts';
import { inheritedColumns } from '../core/conventions.ts';
import type { CopyBlock } from '../core/copy-block.ts';
import { FirnError } from '../core/error.ts';
import { type Change, type State, type TableEvent, timestampOf } from '../core/event.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import { displayName } from '../core/target-table.ts';
import { noWorkers } from '../core/workers.ts';
import type { Binding } from '../schema/binding.ts';
import { digest } from '../schema/names.ts';
import { BlockEncoders } from './block-encoders.ts';
import { OpenCopies } from './open-copies.ts';
import { encodingOf, type PipelineOptions } from './options.ts';
import type { VersionClock } from './version-clock.ts';

/** Puts the events of copies into a batch: their starts, rows, revisions and publishes. */
export class CopyFolder {
  readonly #options: PipelineOptions;
  readonly #scratch: string;
  readonly #versions: VersionClock;
  readonly #open: OpenCopies;
  readonly #encoders: BlockEncoders;
  /** Where the last copied row went. */
  #copying: { readonly binding: Binding; readonly copy: Copy } | undefined;

  constructor(options: PipelineOptions, state: State, scratch: string, versions: VersionClock) {
    this.#options = options;
    this.#scratch = scratch;
    this.#versions = versions;
    this.#open = new OpenCopies(state, () => digest(options.clock.uniqueId(), 12));
    this.#encoders = new BlockEncoders(options.workers ?? noWorkers, encodingOf(options));
  }

  /** Adds the entries of the shadow tables that have changed. */
  store(state: Map<string, string | null>): void {
    this.#open.store(state);
  }

  /** Gives up the copies of the source table with that id. */
  discard(source: string, batch: BatchBuilder): void {
    this.#copying = undefined;
    for (const copy of this.#open.discard(source)) batch.abandon(copy);
  }

  addRow(row: Change, binding: Binding, batch: BatchBuilder): void {
    const cells = binding.after(row, '');
    batch.table(binding.targetTable.id).counts.copied++;
    this.#openFile(row, binding, batch).insert(cells);
  }

  /** Adds what a worker made of the block. Returns false if none did, or if that no longer fits its table or its file. */
  addEncoded(block: CopyBlock, binding: Binding, batch: BatchBuilder): boolean {
    const next = this.#encoders.of(this.#openFile(block, binding, batch), binding);
    if (next) block.encodeNextWith(next);
    const { encoded } = block;
    const table = batch.table(binding.targetTable.id);
    const { length: width } = binding.targetTable.mappedColumns;
    const fits = (file: CopiedRows) => file.width === width && this.#encoders.of(file, binding) === encoded?.by;
    const file = table.unsealedFiles(this.#copyOf(block, binding)).findLast(fits);
    if (!encoded || !file) return false;
    file.insertBlock(encoded.block);
    table.counts.copied += block.count;
    return true;
  }

  /** A change to a row of an unfinished copy. In a change log it is one more row. */
  revise(change: Change, binding: Binding, batch: BatchBuilder): void {
    if (binding.key.length === 0) {
      this.addRow(change, binding, batch);
      return;
    }
    const copy = this.#copyOf(change, binding);
    const fold = batch.revisions(batch.table(binding.targetTable.id), copy, binding.key);
    const time = timestampOf(copy.shadow.began);
    if (change.kind === 'delete') fold.delete(binding.before(change, time));
    else fold.insert(binding.after(change, time));
  }

  #openFile(event: Change | CopyBlock, binding: Binding, batch: BatchBuilder): CopiedRows {
    const { id, mappedColumns } = binding.targetTable;
    const { copyFileBytes } = this.#options.target.rules;
    return batch.copied(batch.table(id), this.#copyOf(event, binding), mappedColumns.length, copyFileBytes);
  }

  #copyOf({ table, transaction }: Change | CopyBlock, binding: Binding): Copy {
    if (this.#copying?.binding !== binding) {
      const copy = this.#open.get(copyName(binding.targetTable.id, table));
      if (!copy) throw new Error(`copied rows of ${qualifiedName(table)} came with no copy begun`);
      this.#copying = { binding, copy };
    }
    const { copy } = this.#copying;
    // The rows of a later slice are known to be valid only from its snapshot.
    const isLater = binding.targetTable.mode === 'history' && (transaction.time ?? 0) > copy.shadow.began;
    if (isLater) copy.shadow = { ...copy.shadow, began: transaction.time as number };
    return copy;
  }

  startOrPublish(event: TableEvent, binding: Binding, batch: BatchBuilder): void {
    this.#copying = undefined;
    const { targetTable, key } = binding;
    const table = batch.table(targetTable.id);
    const name = copyName(targetTable.id, event.table);
    const copy = this.#open.get(name);
    if (event.slices === 'resume') {
      if (copy) return;
      const message = `the unfinished copy of ${qualifiedName(event.table)} was made for another table than ${displayName(targetTable.name)}`;
      throw new FirnError('SCHEMA_CONFLICT', message, { fix: `Run firn resync ${qualifiedName(event.table)}.` });
    }
    if (event.kind === 'copyStart') {
      if (copy) table.abandon(copy);
      // Each read has names of its own, so that an earlier one's statement which arrives late cannot touch this table.
      // So has each copy that can resume, as its stored count of rows must never come to describe another's table.
      const owner = event.slices ? this.#options.clock.uniqueId() : basename(this.#scratch);
      const shadow = {
        id: digest(`${owner}:${name}`, 12),
        targetTable: targetTable.id,
        width: targetTable.mappedColumns.length,
        began: this.#versions.time,
      };
      this.#open.begin(name, { shadow, shadowRows: 0, holes: new Set() }, event.slices && event.table.id);
    } else if (copy) {
      const whole = !('partial' in event && event.partial);
      const replaces = whole && targetTable.sources.length === 1 && targetTable.mode !== 'append';
      const how = { key, replaces, checksKey: whole && !event.table.keyEnforced, time: this.#versions.time };
      const bringsEveryColumn =
        targetTable.mappedColumns.every(({ state }) => !state) && inheritedColumns(targetTable).length === 0;
      if (event.clears) table.act({ kind: 'truncate', time: how.time, only: event.clears }, false);
      table.publish(copy, how, replaces && targetTable.mode === 'merge' && bringsEveryColumn);
      this.#open.end(name);
    }
  }
}

const copyName = (targetTableId: string, table: Table) => `${targetTableId}:${table.id ?? qualifiedName(table)}`;
