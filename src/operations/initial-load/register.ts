import type { Micros } from '../../core/event.ts';
import type { ValueType } from '../../core/table.ts';
import type { Checkpoint, Target } from '../../core/target.ts';
import { OWN_SCHEMA } from '../../core/target-table.ts';
import { identity } from '../../schema/names.ts';
import { quote } from '../../sql/engine.ts';
import type { OwnTables } from '../../sql/own-tables.ts';
import { chunked } from '../../sql/script.ts';

const TEXT: ValueType = { kind: 'text' };
const TIME: ValueType = { kind: 'timestamptz' };
const COLUMNS: Record<string, ValueType> = {
  PIPELINE: TEXT,
  KIND: TEXT,
  TABLE_NAME: TEXT,
  CSN: TEXT,
  STARTED_AT: TIME,
  COMPLETED_AT: TIME,
  LOADED_ROWS: { kind: 'integer', bits: 64 },
  COLUMN_TYPES: TEXT,
};

export interface Entry {
  readonly table: string;
  /** Of a load: a digest of the types that it chose for the table's columns, `guessed`, or null if it chose none. */
  readonly types: string | null;
}

/** Another pipeline's entry. */
export interface Neighbour extends Entry {
  readonly pipeline: string;
  readonly kind: 'load' | 'changes';
  readonly complete: boolean;
  readonly checkpoint: Checkpoint;
}

export interface RegisterOptions {
  readonly name: string;
  readonly own: OwnTables;
  /** Opens the target as any pipeline has it. */
  open(pipeline: string): Promise<Target>;
}

/**
 * `_FIRN.INSTANTIATIONS`, with a row for each table of each initial load and of each pipeline that follows one.
 *
 * It also keeps those pipelines out of each other's way. Each writes its own rows first and reads the others' after,
 * so of two that come at once, at least one sees the other.
 */
export class Register {
  readonly #options: RegisterOptions;
  readonly #table: string;
  readonly #mine: string;

  constructor(options: RegisterOptions) {
    const { own, name } = options;
    this.#options = options;
    this.#table = own.dialect.table({ schema: OWN_SCHEMA, name: 'INSTANTIATIONS' });
    this.#mine = `"PIPELINE" = ${own.text(name)}`;
  }

  /** Also removes what a pipeline of this name left before it was torn down. Call it after a claim. */
  async clear(): Promise<void> {
    const { rules, tableOptions } = this.#options.own.dialect;
    const columns = Object.entries(COLUMNS).map(([name, type]) => `${quote(name)} ${rules.typeFor(type).sql}`);
    await this.#run([
      `CREATE TABLE IF NOT EXISTS ${this.#table} (${columns.join(', ')})${tableOptions}`,
      `DELETE FROM ${this.#table} WHERE ${this.#mine}`,
    ]);
  }

  async enter(kind: Neighbour['kind'], csn: string | null, now: Micros, entries: readonly Entry[]): Promise<void> {
    const { own, name } = this.#options;
    const types = `NULLIF(s."V", '')`;
    await this.#merge(
      entries.map(({ table, types }) => [table, own.text(types ?? '')]),
      `WHEN MATCHED THEN UPDATE SET "COLUMN_TYPES" = ${types}`,
      'WHEN NOT MATCHED THEN INSERT ("PIPELINE", "KIND", "TABLE_NAME", "CSN", "STARTED_AT", "COLUMN_TYPES")',
      `VALUES (${own.text(name)}, '${kind}', s."TABLE_NAME", ${own.text(csn)}, ${own.instant(now)}, ${types})`,
    );
  }

  async withdraw(tables: readonly string[]): Promise<void> {
    await this.#merge(
      tables.map((table) => [table, '0']),
      'WHEN MATCHED THEN DELETE',
    );
  }

  async reopen(csn: string | null): Promise<void> {
    const values = `"CSN" = ${this.#options.own.text(csn)}, "COMPLETED_AT" = NULL, "LOADED_ROWS" = NULL`;
    await this.#run([`UPDATE ${this.#table} SET ${values} WHERE ${this.#mine}`]);
  }

  async complete(at: Micros, rows: ReadonlyMap<string, number>): Promise<void> {
    await this.#merge(
      [...rows].map(([table, count]) => [table, String(count)]),
      `WHEN MATCHED THEN UPDATE SET "COMPLETED_AT" = ${this.#options.own.instant(at)}, "LOADED_ROWS" = s."V"`,
    );
  }

  /** Of a change pipeline: it has taken over, and may have applied changes from now on. */
  async confirm(at: Micros): Promise<void> {
    const condition = `${this.#mine} AND "COMPLETED_AT" IS NULL`;
    await this.#run([`UPDATE ${this.#table} SET "COMPLETED_AT" = ${this.#options.own.instant(at)} WHERE ${condition}`]);
  }

  /** A change pipeline, even one that is gone, that took over one of these loads' tables since they began. */
  async followerOf(loads: readonly string[]): Promise<{ pipeline: string; table: string } | undefined> {
    const names = loads.map((load) => this.#options.own.text(load.toUpperCase()));
    const [rows] = await this.#run([
      [
        `SELECT c."PIPELINE", c."TABLE_NAME" FROM ${this.#table} AS c INNER JOIN ${this.#table} AS l ON l."TABLE_NAME" = c."TABLE_NAME"`,
        `WHERE c."KIND" = 'changes' AND UPPER(l."PIPELINE") IN (${names.join(', ')}) AND c."COMPLETED_AT" >= l."STARTED_AT" LIMIT 1`,
      ].join(' '),
    ]);
    const [pipeline, table] = rows?.[0] ?? [];
    return pipeline && table ? { pipeline, table } : undefined;
  }

  /** The entries for these tables of the other pipelines that still exist. */
  async neighbours(tables: readonly string[]): Promise<Neighbour[]> {
    const wanted = new Set(tables.map((table) => this.identity(table)));
    const columns = '"PIPELINE", "KIND", "TABLE_NAME", "COLUMN_TYPES", "COMPLETED_AT"';
    const [rows = []] = await this.#run([
      `SELECT ${columns} FROM ${this.#table} WHERE NOT ${this.#mine} ORDER BY 1, 3`,
    ]);
    const checkpoints = new Map<string, Checkpoint | undefined>();
    const found: Neighbour[] = [];
    for (const [pipeline, kind, table, types = null, completedAt] of rows) {
      if (!pipeline || !table || !wanted.has(this.identity(table))) continue;
      if (!checkpoints.has(pipeline)) checkpoints.set(pipeline, await this.checkpointOf(pipeline));
      const checkpoint = checkpoints.get(pipeline);
      const role = kind === 'load' ? kind : 'changes';
      if (checkpoint) found.push({ pipeline, kind: role, table, types, complete: completedAt !== null, checkpoint });
    }
    return found;
  }

  async checkpointOf(pipeline: string): Promise<Checkpoint | undefined> {
    return (await this.afresh((target) => target.peek(), pipeline))?.checkpoint;
  }

  /** Equal for two names that the target cannot tell apart. */
  identity(name: string): string {
    return identity(name, this.#options.own.dialect.rules);
  }

  /** Only a session that begins after another's commit is sure to see it. */
  async afresh<T>(work: (target: Target) => Promise<T>, pipeline = this.#options.name): Promise<T> {
    const target = await this.#options.open(pipeline);
    return work(target).finally(() => target.close());
  }

  /** Each of `rows` is a table's name and the SQL of a value, which the clauses have as `s."V"`. */
  async #merge(rows: readonly [table: string, value: string][], ...clauses: string[]): Promise<void> {
    const lists = chunked(rows.map(([table, value]) => `(${this.#options.own.text(table)}, ${value})`));
    const statements = lists.map((values) =>
      [
        `MERGE INTO ${this.#table} AS t USING (SELECT * FROM (VALUES ${values}) AS v ("TABLE_NAME", "V")) AS s`,
        `ON t.${this.#mine} AND t."TABLE_NAME" = s."TABLE_NAME"`,
        ...clauses,
      ].join(' '),
    );
    if (statements.length > 0) await this.#run(statements);
  }

  #run(statements: readonly string[]): Promise<(readonly (readonly (string | null)[])[])[]> {
    return this.afresh(async (target) => {
      const results = [];
      for (const sql of statements) results.push((await target.query(sql)).rows);
      return results;
    });
  }
}
