import { FirnError } from '../../core/error.ts';
import type { Change, Transaction } from '../../core/event.ts';
import { Cells, type Image, ImageWriter, MISSING } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import type { Charsets } from './binlog/charsets.ts';
import type { RowsEvent, TableMap } from './binlog/events.ts';
import { RowReader } from './binlog/rows.ts';
import type { DefinedColumn, MysqlDefinition } from './definition.ts';
import { mysqlError } from './errors.ts';
import { hasDoubtfulLabel } from './types.ts';

/** Errors which mean that the log does not hold enough to follow a table. The table is then copied again. */
const NEEDS_NEW_COPY = ['BINLOG_MISMATCH', 'BINLOG_PARTIAL_JSON', 'BINLOG_TYPE'];

export function needsNewCopy(error: unknown): error is FirnError {
  return error instanceof FirnError && NEEDS_NEW_COPY.includes(error.code);
}

const mismatch = (message: string) => mysqlError('BINLOG_MISMATCH', message);
const [cells, writer] = [new Cells(), new ImageWriter()];

/** Reads the rows of one table map as changes of one definition. */
export class RowDecoder {
  readonly definition: MysqlDefinition;
  readonly #table: Table;
  readonly #wanted: readonly DefinedColumn[];
  readonly #reader: RowReader;

  private constructor(definition: MysqlDefinition, table: Table, wanted: DefinedColumn[], reader: RowReader) {
    this.definition = definition;
    this.#table = table;
    this.#wanted = wanted;
    this.#reader = reader;
  }

  static async open(map: TableMap, definition: MysqlDefinition, table: Table, charsets: Charsets): Promise<RowDecoder> {
    const { columns, hidden } = definition;
    if (map.columns.length !== columns.length + hidden) {
      throw mismatch(`the log has ${map.columns.length} columns for it, and firn knew of ${columns.length + hidden}`);
    }
    const ids = new Set(table.columns.map(({ id }) => Number(id)));
    const read = map.columns.map((mapped, index) => {
      const column = columns[index];
      if (!column || !ids.has(column.id)) return null;
      if (!mapped.labels && hasDoubtfulLabel(column)) throw mismatch(`the log lacks the labels of ${column.name}`);
      return column;
    });
    const wanted = read.filter((column) => column !== null);
    return new RowDecoder(definition, table, wanted, await RowReader.open(map, read, charsets));
  }

  read(event: RowsEvent, transaction: Transaction, sink: { push(change: Change): unknown }): void {
    const { change: kind, file, offset, whole } = event;
    const table = this.#table;
    this.#reader.read(event, (before, row, invalidValues, invalidBefore) => {
      if (before && !whole) this.#requireIdentity(before);
      if (before && row && !whole) this.#requireVirtualColumns(row);
      const after = row && !before && !whole ? this.#withDefaults(row) : row;
      const change = { kind, table, before, after, transaction, file, offset };
      sink.push(invalidValues || invalidBefore ? { ...change, invalidValues, invalidBefore } : change);
    });
  }

  #requireIdentity(before: Image): void {
    cells.load(before);
    const isKeyless = this.#table.key?.length === 0;
    if (this.#wanted.some(({ key }, index) => (key || isKeyless) && cells.tag(index) === MISSING)) {
      throw mismatch('the log finds its rows by another key than the one that firn knew');
    }
  }

  #requireVirtualColumns(row: Image): void {
    cells.load(row);
    const lost = this.#wanted.find(({ elusive }, index) => elusive && cells.tag(index) === MISSING);
    if (lost) throw mismatch(`an update was logged without its virtual column ${lost.name}`);
  }

  /** An insert with a partial image leaves out the columns that took their defaults, which the target does not know. */
  #withDefaults(row: Image): Image {
    cells.load(row);
    const unknown = this.#wanted.find((column, index) => cells.tag(index) === MISSING && column.default === undefined);
    if (unknown)
      throw mismatch(`an insert was logged without its column ${unknown.name}, whose default firn cannot be sure of`);
    for (const [index, column] of this.#wanted.entries()) {
      if (cells.tag(index) === MISSING) writer.cell(column.default);
      else writer.copy(cells, index);
    }
    return writer.finish();
  }
}
