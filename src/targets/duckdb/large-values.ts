import type { Segment } from '../../core/batch.ts';
import type { ColumnType } from '../../core/target-table.ts';
import { castToText } from '../../sql/compare.ts';
import { IS_UPDATE, mergeVersions, originField, readsOrigins, replaceRows, resolve } from '../../sql/plan/keyed.ts';
import {
  all,
  equals,
  isMissing,
  list,
  type SqlColumn,
  type StagedRows,
  TableSql,
  where,
} from '../../sql/plan/table-sql.ts';
import { each, type Script } from '../../sql/script.ts';

/** A value of up to this many bytes may be overwritten where it is. DuckDB keeps the old one in memory meanwhile. */
export const SMALL_VALUE_BYTES = 4096;
export const RESET_OPTIMIZERS = 'RESET disabled_optimizers';

/** The size of a text or a binary value. NULL is 0. */
export function bytesOf(value: string, { kind }: ColumnType): string {
  return `COALESCE(${kind === 'binary' ? 'octet_length' : 'strlen'}(${value}), 0)`;
}

/** Matches each staged record with the table's row, `t`, that has the key of its origin. */
export function matchesOrigin(table: TableSql, rows: StagedRows): string[] {
  return rows.key.map((ordinal, index) => {
    const column = table.at(ordinal);
    return equals(`t.${column.name}`, table.staged(column, originField(ordinal, index)), rows.nullKeys);
  });
}

/**
 * Applies a segment to a table with large values, without writing those that stay as they are. An update that keeps its
 * key and its large values sets the other columns in place. Any other record deletes and inserts its row.
 * In `history` mode every update adds a version, with all its values.
 *
 * A join holds its right side in memory, so the side with the large values is always on the left. DuckDB would choose the
 * sides by their numbers of rows, and would hold the outer side of an EXISTS.
 */
export function* applyAroundLargeValues(
  table: TableSql,
  segment: Segment,
  rows: StagedRows,
  largeOrdinals: readonly number[],
): Script {
  yield `SET disabled_optimizers = 'build_side_probe_side'`;
  if (table.targetTable.mode === 'history')
    yield* withOrigins(table, segment, rows, (origins) => each([mergeVersions(table, segment, rows, origins)]));
  else yield* updateOrReplace(table, segment, rows, largeOrdinals);
  yield RESET_OPTIMIZERS;
}

function* updateOrReplace(
  table: TableSql,
  segment: Segment,
  rows: StagedRows,
  largeOrdinals: readonly number[],
): Script {
  const sql = new InPlaceSql(table, segment, rows);
  const given = yield* sql.givenColumns();
  const large = given.filter(({ ordinal }) => largeOrdinals.includes(ordinal));
  const small = given.filter((column) => !large.includes(column));

  const found = yield `CREATE OR REPLACE TEMPORARY TABLE ${sql.inPlace} AS ${sql.findInPlace(large, small)}`;
  // These come first, since a row that moves to another key is completed from its origin as it was before the segment.
  if (Number(found?.rows[0]?.[0]) !== segment.rows) yield* replaceOthers(table, segment, sql.others());
  for (const column of large) yield sql.updateLarge(column);
  if (small.length > 0) yield sql.updateSmall(small);
  yield `DROP TABLE ${sql.inPlace}`;
}

function replaceOthers(table: TableSql, segment: Segment, rows: StagedRows): Script {
  return withOrigins(table, segment, rows, (origins) =>
    replaceRows(table, segment, rows, `(${resolve(origins, segment, rows)})`),
  );
}

/** Sets aside the rows that updates are completed from. A join with the table would hold the large values of all its rows. */
function* withOrigins(table: TableSql, segment: Segment, rows: StagedRows, use: (origins: TableSql) => Script): Script {
  if (!readsOrigins(table, segment)) return yield* use(table);
  const origins = new TableSql(table.dialect, table.targetTable, table.dialect.temporary('_FIRN_ORIGINS'));
  const from = `${table.name} AS t SEMI JOIN ${rows.relation} AS s ON ${all([IS_UPDATE, ...matchesOrigin(table, rows)])}`;
  const candidates = where([...table.current, ...table.within(segment.originBounds)]);
  yield `CREATE OR REPLACE TEMPORARY TABLE ${origins.name} AS SELECT t.* FROM ${from}${candidates}`;
  yield* use(origins);
  yield `DROP TABLE ${origins.name}`;
}

/** The statements for the updates that are made in place. Large values are compared by digest, so that no join holds them. */
class InPlaceSql {
  /** Has the staged key of each such update, and for each large column, under its alias, whether the value changes. */
  readonly inPlace: string;
  readonly #table: TableSql;
  readonly #segment: Segment;
  readonly #rows: StagedRows;
  readonly #key: readonly SqlColumn[];

  constructor(table: TableSql, segment: Segment, rows: StagedRows) {
    this.inPlace = table.dialect.temporary('_FIRN_IN_PLACE');
    this.#table = table;
    this.#segment = segment;
    this.#rows = rows;
    this.#key = rows.key.map((ordinal) => table.at(ordinal));
  }

  /** The columns outside the key that at least one update has a value for. */
  *givenColumns(): Script<SqlColumn[]> {
    const columns = this.#table.columns.filter(({ ordinal }) => !this.#rows.key.includes(ordinal));
    const counts = columns.map((column) => `COUNT(CASE WHEN NOT (${this.#isKept(column)}) THEN 1 END)`);
    const result = yield `SELECT ${list([...counts, 'COUNT(*)'])} FROM ${this.#rows.relation} AS s WHERE ${IS_UPDATE}`;
    return columns.filter((_, index) => result?.rows[0]?.[index] !== '0');
  }

  findInPlace(large: readonly SqlColumn[], small: readonly SqlColumn[]): string {
    const table = this.#table;
    const value = (column: SqlColumn) => table.value(column, this.#rows, false);
    const staged = [
      's."mask"',
      ...this.#key.map((column) => `s."c${column.ordinal}", ${table.staged(column)} AS ${column.alias}`),
      ...large.map((column) => this.#summary(column, value(column))),
    ];
    const suits = [
      IS_UPDATE,
      ...this.#key.map(({ ordinal }, index) => equals(`s."c${ordinal}"`, `s."${originField(ordinal, index)}"`, true)),
      ...small.filter(({ column }) => 'maxBytes' in column.type).map((column) => this.#isSmall(column, value(column))),
    ];
    const stored = [
      ...this.#key.map(({ name }) => `t.${name}`),
      ...large.map((column) => this.#summary(column, `t.${column.name}`)),
    ];
    const current = where([...table.current, ...table.within(this.#segment.originBounds)]);
    const changes = (column: SqlColumn) =>
      `(NOT (${this.#isKept(column)}) AND s.${digestOf(column)} IS DISTINCT FROM t.${digestOf(column)})`;
    const fields = [
      ...this.#key.map(({ ordinal }) => `s."c${ordinal}"`),
      ...large.map((column) => `${changes(column)} AS ${column.alias}`),
    ];
    return [
      `SELECT DISTINCT ${list(fields)} FROM (SELECT ${list(staged)} FROM ${this.#rows.relation} AS s${where(suits)}) AS s`,
      ` INNER JOIN (SELECT ${list(stored)} FROM ${table.name} AS t${current}) AS t ON ${all(table.matches(this.#rows))}`,
      where(large.map((column) => `(NOT ${changes(column)} OR (s.${smallOf(column)} AND t.${smallOf(column)}))`)),
    ].join('');
  }

  /** The records that are not applied in place. */
  others(): StagedRows {
    const from = `${this.#rows.relation} AS s ANTI JOIN ${this.inPlace} AS p ON ${this.#isSameRecord()}`;
    return { ...this.#rows, relation: `(SELECT s.* FROM ${from})` };
  }

  /** Sets a large column in the rows where it changes, which is from one small value to another. */
  updateLarge(column: SqlColumn): string {
    return this.#update([column], [`${column.name} = s.${column.alias}`], [`p.${column.alias}`]);
  }

  updateSmall(columns: readonly SqlColumn[]): string {
    const assignments = columns.map(
      (column) => `${column.name} = CASE WHEN ${this.#isKept(column)} THEN t.${column.name} ELSE s.${column.alias} END`,
    );
    return this.#update(columns, assignments, []);
  }

  /** `conditions` are on `inPlace`, as `p`. */
  #update(columns: readonly SqlColumn[], assignments: readonly string[], conditions: readonly string[]): string {
    const table = this.#table;
    const fields = [...this.#key, ...columns].map((each) => `${table.value(each, this.#rows, false)} AS ${each.alias}`);
    const from = `${this.#rows.relation} AS s SEMI JOIN ${this.inPlace} AS p ON ${all([this.#isSameRecord(), ...conditions])}`;
    const matches = [...table.matches(this.#rows), ...table.within(this.#segment.originBounds)];
    return `UPDATE ${table.name} AS t SET ${list(assignments)} FROM (SELECT s."mask", ${list(fields)} FROM ${from}) AS s${where(matches)}`;
  }

  #isSameRecord(): string {
    return all(this.#key.map(({ ordinal }) => equals(`p."c${ordinal}"`, `s."c${ordinal}"`, true)));
  }

  /** Whether a record leaves the column out. A raw value is replaced whenever its column's is. */
  #isKept({ column, ordinal }: SqlColumn): string {
    if (this.#table.system.computed(column)) return 'FALSE';
    const field = this.#table.targetTable.mappedColumns[ordinal]?.rawOf ?? ordinal;
    if (field >= this.#rows.width) return 'TRUE';
    return this.#rows.holes.includes(field) ? `COALESCE(${isMissing(field)}, FALSE)` : 'FALSE';
  }

  #summary(column: SqlColumn, value: string): string {
    const digest = this.#table.dialect.compare.digest(this.#text(column, value));
    return `${digest} AS ${digestOf(column)}, ${this.#isSmall(column, value)} AS ${smallOf(column)}`;
  }

  #isSmall(column: SqlColumn, value: string): string {
    return `COALESCE(${this.#table.dialect.compare.bytes(this.#text(column, value))}, 0) <= ${SMALL_VALUE_BYTES}`;
  }

  #text({ column }: SqlColumn, value: string): string {
    return column.type.kind === 'binary' ? this.#table.dialect.compare.hex(value) : castToText(value);
  }
}

const digestOf = ({ ordinal }: SqlColumn) => `"_FIRN_DIGEST_${ordinal}"`;
const smallOf = ({ ordinal }: SqlColumn) => `"_FIRN_SMALL_${ordinal}"`;
