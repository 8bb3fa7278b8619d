import { join } from 'node:path';
import { type Batch, REJECT_FIELDS, type Reject, type Segment } from '../core/batch.ts';
import type { Encoding } from '../core/copy-block.ts';
import { asScratchError } from '../core/error.ts';
import { Cells, imageOf } from '../core/image.ts';
import type { ColumnType, TargetTable } from '../core/target-table.ts';
import { Arena } from './arena.ts';
import { KeyedFold } from './keyed.ts';
import { type Fold, type SegmentFile, writeSegment } from './segment.ts';
import { type Copy, TableBuilder } from './table.ts';
import { AppendFold, CopiedRows } from './unkeyed.ts';

const REJECT_TYPES = REJECT_FIELDS.map((): ColumnType => ({ kind: 'other', sql: '' }));
/** A longer original is kept in pieces, each of which any target can hold. In UTF-16 units. */
const MAX_PIECE_LENGTH = 16 * 1024 * 1024;

/** The rows of one batch. They are folded in memory, and `seal` writes them to disk as segments. */
export class BatchBuilder {
  readonly id: string;
  readonly folder: string;
  /** Replaced at each seal. */
  arena = new Arena();
  readonly #encoding: Encoding;
  readonly #targetTableOf: (id: string) => TargetTable;
  readonly #tables = new Map<string, TableBuilder>();
  readonly #rejects: Segment[] = [];
  #openRejects = new AppendFold(this.arena);
  #sealedBytes = 0;
  #segments = 0;

  constructor(id: string, scratch: string, encoding: Encoding, targetTableOf: (id: string) => TargetTable) {
    this.id = id;
    this.folder = join(scratch, id);
    this.#encoding = encoding;
    this.#targetTableOf = targetTableOf;
  }

  /** The size of the rows in memory and on disk, before compression. */
  get bytes(): number {
    return this.#sealedBytes + this.arena.bytes;
  }

  table(targetTableId: string): TableBuilder {
    let table = this.#tables.get(targetTableId);
    if (!table) {
      table = new TableBuilder();
      this.#tables.set(targetTableId, table);
    }
    return table;
  }

  /** The copy's open segment, or a new one once that has `fileBytes`. */
  copied(table: TableBuilder, copy: Copy, width: number, fileBytes = Number.POSITIVE_INFINITY): CopiedRows {
    return table.copied(copy, width, () => new CopiedRows(this.arena, this.#nextFile(), width, fileBytes));
  }

  /** The fold for changes to the rows of a copy. They are whole rows or deletes, whatever the table's mode. */
  revisions(table: TableBuilder, copy: Copy, key: readonly number[]): KeyedFold {
    const rules = {
      key,
      onMissingRow: 'insert',
      checksCollisions: false,
      softDeletes: false,
      keepsVersions: false,
    } as const;
    return table.revisions(copy, key, () => new KeyedFold(this.arena, rules, { transactions: 0, version: 0 }));
  }

  /** Leaves out the rows that the copy has in this batch. */
  abandon(copy: Copy): void {
    for (const table of this.#tables.values()) table.abandon(copy);
  }

  reject(reject: Reject): void {
    const pieces = split(reject.original);
    for (const [index, piece] of pieces.entries()) {
      const reason = pieces.length > 1 ? `${reject.reason} (part ${index + 1} of ${pieces.length})` : reject.reason;
      const row = imageOf([reject.kind, reject.table, reject.key, reject.column, reason, piece, reject.place]);
      this.#openRejects.insert(new Cells().load(row));
    }
  }

  /** Writes all that is in memory as a segment per table. */
  async seal(): Promise<void> {
    for (const [id, table] of this.#tables) {
      const types = this.#targetTableOf(id).mappedColumns.map((mappedColumn) => mappedColumn.type);
      await table.seal((fold) => this.#write(fold, types));
    }
    if (!this.#openRejects.empty) this.#rejects.push(await this.#write(this.#openRejects, REJECT_TYPES));
    this.arena = new Arena();
    this.#openRejects = new AppendFold(this.arena);
  }

  async finish(): Promise<Pick<Batch, 'id' | 'folder' | 'tables' | 'rejects'>> {
    await this.seal();
    const tables = [...this.#tables].map(([id, table]) => table.finish(this.#targetTableOf(id)));
    return { id: this.id, folder: this.folder, tables, rejects: this.#rejects };
  }

  #nextFile(): SegmentFile {
    const id = ++this.#segments;
    return {
      id,
      file: join(this.folder, `${id}.${this.#encoding === 'parquet' ? 'parquet' : 'avro'}`),
      encoding: this.#encoding,
    };
  }

  async #write(fold: Fold | CopiedRows, types: readonly ColumnType[]): Promise<Segment> {
    try {
      const segment = await (fold instanceof CopiedRows ? fold.save() : writeSegment(fold, types, this.#nextFile()));
      this.#sealedBytes += segment.rawBytes;
      return segment;
    } catch (error) {
      throw asScratchError(error, this.folder);
    }
  }
}

function split(text: string): string[] {
  const pieces: string[] = [];
  for (let at = 0; at < text.length || pieces.length === 0; ) {
    const splitsSurrogatePair = (text.charCodeAt(at + MAX_PIECE_LENGTH) & 0xfc00) === 0xdc00;
    const end = at + MAX_PIECE_LENGTH + (splitsSurrogatePair ? 1 : 0);
    pieces.push(text.slice(at, end));
    at = end;
  }
  return pieces;
}
