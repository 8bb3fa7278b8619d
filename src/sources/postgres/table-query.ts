import { rowsOf } from './catalog.ts';
import type { PostgresContext } from './context.ts';
import type { PostgresDefinition } from './definition.ts';
import { postgresError } from './errors.ts';
import { sees } from './position.ts';
import type { RawCell } from './raw-row.ts';

/** A column as it stands now. All but `generation` are SQL. */
interface CurrentColumn {
  readonly name: string;
  readonly type: string;
  readonly collation: string | null;
  readonly expression: string | null;
  /** See `Generation.digest`. */
  readonly generation: string | null;
}

interface CurrentTable {
  readonly snapshot: string;
  readonly name: string;
  readonly columns: Readonly<Record<number, CurrentColumn>> | null;
}

/** The stream waits for these queries, so they give way to a migration. They run the table owner's functions. */
const GUARD = "SET TRANSACTION READ ONLY; SET LOCAL lock_timeout = '5s'";

const currentTableSql = (id: number) => `${GUARD};
  SELECT pg_current_snapshot()::text AS snapshot, ${id}::oid::regclass::text AS name,
    json_object_agg(attnum, json_build_object(
      'name', quote_ident(attname), 'type', format_type(atttypid, atttypmod),
      'collation', nullif(attcollation, 0)::regcollation,
      'expression', pg_get_expr(adbin, adrelid), 'generation', md5(adbin::text))) AS columns
  FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
  WHERE attrelid = ${id} AND attnum > 0 AND NOT attisdropped`;

/**
 * Asks the source about a batch of rows from the stream. A query finds them in `sent`, whose `n` counts from 0.
 * It goes by the table's current names, as the stream may be far behind.
 */
export class TableQuery {
  readonly #context: PostgresContext;
  readonly #definition: PostgresDefinition;
  readonly #current: CurrentTable;

  private constructor(context: PostgresContext, definition: PostgresDefinition, current: CurrentTable) {
    this.#context = context;
    this.#definition = definition;
    this.#current = current;
  }

  /** Waits until other sessions can see the transactions `xids`, which reach the stream a moment earlier. */
  static async open(context: PostgresContext, definition: PostgresDefinition, xids: readonly number[]) {
    for (let tries = 1; ; tries++) {
      const current = await context.catalog.session.row<CurrentTable>(currentTableSql(definition.id));
      if (xids.every((xid) => sees(current.snapshot, xid))) return new TableQuery(context, definition, current);
      await context.clock.sleep(Math.min(tries * 5, 500));
    }
  }

  column(num: number): CurrentColumn {
    const column = this.#current.columns?.[num];
    if (!column) throw postgresError('POSTGRES_REFUSED', 'the table or one of its columns was dropped');
    return column;
  }

  /** SQL for cell `place` of a sent row, as a value of the column `num`. */
  cell(place: number, num: number): string {
    const { type, collation } = this.column(num);
    const text = `convert_from(decode(sent.cells ->> ${place}, 'hex'), getdatabaseencoding())`;
    return `(${text}::${type}${collation ? ` COLLATE ${collation}` : ''})`;
  }

  /** SQL for whether the server left that cell out. */
  isLeftOut(place: number): string {
    return `sent.cells -> ${place} = 'false'`;
  }

  /** What follows FROM for the table's rows whose key is in the first cells of a sent row. */
  get rowsWithKey(): string {
    const { key, children = [] } = this.#definition;
    const matches = key.map((num, place) => `${this.column(num).name} = ${this.cell(place, num)}`);
    return `${rowsOf(this.#definition, children, this.#current.name)} AND ${matches.join(' AND ')}`;
  }

  /** A function that the query calls finds other objects by the role's usual search path. */
  run<Row>(query: string, rows: readonly (readonly RawCell[])[]): Promise<Row[]> {
    const json = JSON.stringify(
      rows.map((cells) => cells.map((cell) => (cell === undefined ? false : (cell?.toString('hex') ?? null)))),
    );
    return this.#context.catalog.session.query<Row>(`${GUARD}; SET LOCAL search_path TO DEFAULT;
      WITH sent AS (
        SELECT cells, n::int - 1 AS n FROM jsonb_array_elements('${json}') WITH ORDINALITY list(cells, n))
      ${query}`);
  }
}
