import { randomInt } from 'node:crypto';
import type { Connection } from '../../core/connection.ts';
import type { TargetColumn } from '../../core/target-table.ts';
import { type Dialect, quote } from '../../sql/engine.ts';
import { list, where } from '../../sql/plan/table-sql.ts';
import { bytesOf, SMALL_VALUE_BYTES } from './large-values.ts';

/** For each placeholder: its column, the size of its value, and one source and row that has the value. */
const PLACES = '"_FIRN_PLACES"';
const ORDERED = '"_FIRN_ORDERED"';
/** What a row is taken to need beside its texts and binary values. */
const ROW_BYTES = 64;
const valuesTable = (index: number) => `"_FIRN_VALUES_${index}"`;

/** Rows that may have large values: a table or a staged file, under the alias `s`. */
export interface ValueSource {
  readonly from: string;
  /** An expression that numbers the rows, and by which DuckDB can skip to a row. */
  readonly row: string;
  readonly fields: readonly SourceField[];
}

export interface SourceField {
  readonly name: string;
  /** The field as the source has it. */
  readonly stored: string;
  /** The column that the field has values of, and such a value in that column's type. */
  readonly column?: { readonly name: string; readonly value: string };
  /** The field is canonical text, whatever its column's type. */
  readonly isText?: boolean;
  /** The field only finds rows, so its values are never put back. */
  readonly onlyFinds?: boolean;
}

/**
 * Makes slim copies of rows, which have a short placeholder for each large value, and later puts the values back a few at
 * a time. Equal values have equal placeholders, so statements do to slim rows just what they would do to the whole ones.
 * Use it outside a transaction.
 */
export class Placeholders {
  readonly #session: Connection;
  readonly #dialect: Dialect;
  readonly #columns: readonly TargetColumn[];
  readonly #sources: ValueSource[] = [];
  readonly #temporary = new Set<string>();
  /** Random, so that no small value of the source can be taken for a placeholder. */
  readonly #prefix = String(randomInt(10 ** 13, 10 ** 14));

  /** `columns` are those whose large values are replaced. */
  static async open(session: Connection, dialect: Dialect, columns: readonly TargetColumn[]): Promise<Placeholders> {
    const placeholders = new Placeholders(session, dialect, columns);
    const fields = '"column" INTEGER, "placeholder" VARCHAR, "bytes" BIGINT, "source" INTEGER, "row" BIGINT';
    await placeholders.createTemporary(PLACES, `(${fields})`);
    return placeholders;
  }

  private constructor(session: Connection, dialect: Dialect, columns: readonly TargetColumn[]) {
    this.#session = session;
    this.#dialect = dialect;
    this.#columns = columns;
  }

  /** Makes a table that `close` drops. */
  async createTemporary(name: string, definition: string): Promise<void> {
    this.#temporary.add(name);
    await this.#session.run(`CREATE OR REPLACE TEMPORARY TABLE ${name} ${definition}`);
  }

  /** Returns a relation with the source's fields, and a placeholder for each large value. */
  async slim(source: ValueSource): Promise<string> {
    const number = this.#sources.push(source) - 1;
    const table = `"_FIRN_SLIM_${number}"`;
    const fields = source.fields.map((field) => `${this.#slimValue(field)} AS ${quote(field.name)}`);
    const sizes = source.fields.map((field) => this.#sizeOf(field) ?? 'NULL');
    const more = [`${source.row} AS "_FIRN_ROW"`, `[${list(sizes)}] AS "_FIRN_BYTES"`];
    await this.createTemporary(table, `AS SELECT ${list([...fields, ...more])} FROM ${source.from}`);

    for (const [position, field] of source.fields.entries()) {
      const index = this.#indexOf(field);
      const column = this.#columns[index];
      if (!column || field.onlyFinds) continue;
      const placeholder = field.isText ? quote(field.name) : this.#textOf(quote(field.name), column);
      const bytes = `"_FIRN_BYTES"[${position + 1}]`;
      const found = `SELECT ${placeholder} AS "placeholder", ${bytes} AS "bytes", "_FIRN_ROW" FROM ${table} WHERE ${bytes} > ${SMALL_VALUE_BYTES}`;
      await this.#session.run(
        `INSERT INTO ${PLACES} SELECT ${index}, "placeholder", "bytes", ${number}, MIN("_FIRN_ROW") FROM (${found})
         WHERE "placeholder" NOT IN (SELECT "placeholder" FROM ${PLACES} WHERE "column" = ${index}) GROUP BY "placeholder", "bytes"`,
      );
    }
    return `(SELECT * EXCLUDE ("_FIRN_ROW", "_FIRN_BYTES") FROM ${table})`;
  }

  /**
   * Yields queries that together select the rows of a slim table with their values, about `pieceBytes` each.
   * Each can be run until the next is asked for.
   */
  async *restored(table: string, columns: readonly TargetColumn[], pieceBytes: number): AsyncGenerator<string> {
    const used = await this.#usedColumns();
    await this.createTemporary(ORDERED, `AS ${this.#inPieces(table, columns, used, pieceBytes)}`);
    const values = columns.map((column) => {
      const index = this.#columns.indexOf(column);
      const own = `r.${quote(column.name)}`;
      if (!used.has(index)) return own;
      const restored = `COALESCE(v${index}."value", error('a large value is no longer where it was'))`;
      return `CASE WHEN r."_FIRN_PLACEHOLDER_${index}" IS NULL THEN ${own} ELSE ${restored} END`;
    });
    const joins = [...used.keys()].map(
      (index) =>
        ` LEFT JOIN ${valuesTable(index)} AS v${index} ON v${index}."placeholder" = r."_FIRN_PLACEHOLDER_${index}"`,
    );
    for (const [piece] of (await this.#session.run(`SELECT DISTINCT "_FIRN_PIECE" FROM ${ORDERED} ORDER BY 1`)).rows) {
      const rows = `(SELECT * FROM ${ORDERED} WHERE "_FIRN_PIECE" = ${piece})`;
      for (const [index, column] of used)
        await this.#fetch(index, column, `SELECT "_FIRN_PLACEHOLDER_${index}" FROM ${rows}`);
      yield `SELECT ${list(values)} FROM ${rows} AS r${joins.join('')}`;
    }
  }

  /** Puts the values back into a table's column of JSON texts, which have them as strings. */
  async restoreInJson(table: string, field: string): Promise<void> {
    const mentioned = `SELECT unnest(regexp_extract_all(${field}, '"(${this.#prefix}\\d+)"', 1)) FROM ${table}`;
    const { toJson } = this.#dialect;
    for (const [index, column] of await this.#usedColumns()) {
      const { rows } = await this.#session.run(
        `SELECT "placeholder" FROM ${PLACES} WHERE "column" = ${index} AND "placeholder" IN (${mentioned})`,
      );
      for (const [placeholder] of rows) {
        await this.#fetch(index, column, `'${placeholder}'`);
        const value = `(SELECT ${toJson(this.#textOf('"value"', column))} FROM ${valuesTable(index)})`;
        await this.#session.run(
          `UPDATE ${table} SET ${field} = replace(${field}, '"${placeholder}"', ${value}) WHERE contains(${field}, '${placeholder}')`,
        );
      }
    }
  }

  async close(): Promise<void> {
    for (const name of this.#temporary) await this.#session.run(`DROP TABLE ${name}`);
  }

  /** The table's rows with their placeholders and a piece each. Rows whose values lie together share a piece. */
  #inPieces(
    table: string,
    columns: readonly TargetColumn[],
    used: ReadonlyMap<number, TargetColumn>,
    pieceBytes: number,
  ): string {
    const indexes = [...used.keys()];
    const joins = [...used].map(
      ([index, column]) =>
        ` LEFT JOIN (SELECT * FROM ${PLACES} WHERE "column" = ${index}) AS p${index} ON p${index}."placeholder" = ${this.#textOf(`t.${quote(column.name)}`, column)}`,
    );
    const sizes = [
      ROW_BYTES,
      ...indexes.map((index) => `COALESCE(p${index}."bytes", 0)`),
      ...columns.flatMap(({ name, type }) => ('maxBytes' in type ? bytesOf(`t.${quote(name)}`, type) : [])),
    ];
    const order = indexes.flatMap((index) => [`p${index}."source"`, `p${index}."row"`]);
    const window = `${order.length > 0 ? `ORDER BY ${list(order)} ` : ''}ROWS UNBOUNDED PRECEDING`;
    const fields = [
      't.*',
      ...indexes.map((index) => `p${index}."placeholder" AS "_FIRN_PLACEHOLDER_${index}"`),
      `SUM(${sizes.join(' + ')}) OVER (${window}) // ${pieceBytes} AS "_FIRN_PIECE"`,
    ];
    return `SELECT ${list(fields)} FROM ${table} AS t${joins.join('')} ORDER BY "_FIRN_PIECE"`;
  }

  /** Fills a column's table of values with those of the `wanted` placeholders. Each is known by its own digest again. */
  async #fetch(index: number, column: TargetColumn, wanted: string): Promise<void> {
    await this.createTemporary(valuesTable(index), `("placeholder" VARCHAR, "value" ${column.type.sql})`);
    const places = `${PLACES}${where([`"column" = ${index}`, `"placeholder" IN (${wanted})`])}`;
    const { rows } = await this.#session.run(
      `SELECT "source", MIN("row"), MAX("row"), string_agg("row", ', ') FROM ${places} GROUP BY "source"`,
    );
    for (const [number, first, last, numbers] of rows) {
      const { from, row, fields } = this.#sources[Number(number)] as ValueSource;
      const isWanted = `${row} BETWEEN ${first} AND ${last} AND ${row} IN (${numbers})`;
      const value = fields.find((field) => !field.onlyFinds && this.#indexOf(field) === index)?.column?.value ?? 'NULL';
      await this.#session.run(
        `INSERT INTO ${valuesTable(index)} SELECT ${this.#placeholderOf(value, column)}, ${value} FROM ${from} WHERE ${isWanted}`,
      );
    }
  }

  /** By their indexes, the columns that have a large value in some source. */
  async #usedColumns(): Promise<Map<number, TargetColumn>> {
    const { rows } = await this.#session.run(`SELECT DISTINCT "column" FROM ${PLACES}`);
    return new Map([...this.#columns.entries()].filter(([index]) => rows.some(([used]) => Number(used) === index)));
  }

  #indexOf(field: SourceField): number {
    return this.#columns.findIndex(({ name }) => name.toLowerCase() === field.column?.name.toLowerCase());
  }

  #sizeOf(field: SourceField): string | undefined {
    const column = this.#columns[this.#indexOf(field)];
    return column && field.column && bytesOf(field.column.value, column.type);
  }

  #slimValue(field: SourceField): string {
    const column = this.#columns[this.#indexOf(field)];
    if (!column || !field.column) return field.stored;
    const text = this.#placeholderOf(field.column.value, column);
    const placeholder = field.isText ? text : this.#dialect.cast(text, column.type);
    return `CASE WHEN ${this.#sizeOf(field)} > ${SMALL_VALUE_BYTES} THEN ${placeholder} ELSE ${field.stored} END`;
  }

  /** It has an even number of decimal digits and nothing else, so it is also valid JSON and hexadecimal. */
  #placeholderOf(value: string, { type }: TargetColumn): string {
    return `('${this.#prefix}' || hex(sha256(${type.kind === 'binary' ? value : `CAST(${value} AS VARCHAR)`})))`;
  }

  #textOf(value: string, { type }: TargetColumn): string {
    return this.#dialect.canonicalText(value, type);
  }
}
