import { setTimeout as sleep } from 'node:timers/promises';
import type { TableMode } from '../../core/table.ts';
import type { Target } from '../../core/target.ts';
import { DELETED_COLUMN, type TableName, type TargetColumn, VALID_TO_COLUMN } from '../../core/target-table.ts';
import { type Dialect, quote } from '../../sql/engine.ts';
import type { Identity, Row, RowShape } from './shape.ts';

export interface Warehouse {
  readonly target: Target;
  readonly dialect: Dialect;
  /** About how many bytes of rows may be in memory at once. */
  readonly pieceBytes: number;
}

export interface Stored {
  readonly name: TableName;
  readonly mode: TableMode;
  /** This table's own column for each of the shape's. */
  readonly columns: readonly TargetColumn[];
  /** Every column it has, among them those that its mode adds. */
  readonly all: readonly TargetColumn[];
  /** Conditions that leave out the rows of other shards. */
  readonly only?: readonly string[];
}

const KEYS_PER_QUERY = 2000;
const SLICE = 1000;
/** Roughly the memory that a value takes beside its text. */
const VALUE_BYTES = 80;
/** Longer than an idle session stays open, so that a daemon which is waiting for a DuckDB file gets its turn. */
const PAUSE_BETWEEN_PIECES_MS = 80;
const RANGE_KINDS = ['decimal', 'date', 'timestamp', 'timestamptz'];
const isDocument = ({ type }: TargetColumn) => 'parsed' in type;

/** Snowflake sends a float with about ten digits. So it is asked for that text, and for what the text leaves out. */
function selected({ name, type }: TargetColumn, index: number): string {
  if (type.kind !== 'float') return quote(name);
  const text = `CAST(${quote(name)} AS VARCHAR)`;
  const rest = `CAST(${quote(name)} - TRY_CAST(${text} AS ${type.sql}) AS VARCHAR)`;
  return `${text} || ' ' || COALESCE(${rest}, '0') AS "_FIRN_${index}"`;
}

export function wholeFloat(text: string): string {
  const [rounded = '', rest] = text.split(' ');
  const sum = Number(rounded) + Number(rest);
  return Number.isFinite(sum) ? String(sum) : rounded;
}

/** The rows that a target table holds as current, read in pieces of bounded size. */
export class StoredTable {
  readonly #warehouse: Warehouse;
  readonly #shape: RowShape;
  readonly #stored: Stored;
  /** In a change log, the column that marks a row whose NULLs may stand for values that it did not carry. */
  readonly #partial: string | undefined;

  constructor(warehouse: Warehouse, shape: RowShape, stored: Stored) {
    this.#warehouse = warehouse;
    this.#shape = shape;
    this.#stored = stored;
    this.#partial = stored.mode === 'append' ? this.#systemColumn('_FIRN_PARTIAL') : undefined;
  }

  /** With `wanted`, only the rows that have those identities. */
  async *rows(wanted?: readonly Identity[]): AsyncGenerator<readonly Row[]> {
    const shape = this.#shape;
    if (!wanted) return yield* this.#scan([]);
    const key = this.#key();
    const isPlain = key.every((column, i) => column.type.sql === shape.columns[shape.key[i] as number]?.type.sql);
    const looksUp =
      key.length > 0 && isPlain && !key.some(isDocument) && wanted.every((one) => !shape.keyOf(one).includes(null));
    const step = looksUp ? KEYS_PER_QUERY : wanted.length;
    for (let at = 0; at < wanted.length; at += step) {
      const batch = new Set(wanted.slice(at, at + step));
      for await (const rows of this.#scan(looksUp ? [this.#among([...batch])] : []))
        yield rows.filter((row) => batch.has(shape.identity(row)));
    }
  }

  async *#scan(conditions: readonly string[]): AsyncGenerator<readonly Row[]> {
    const { columns } = this.#stored;
    const names = [...columns.map(selected), ...(this.#partial ? [this.#partial] : [])];
    for (const [index, piece] of (await this.#pieces(conditions)).entries()) {
      if (index > 0) await sleep(PAUSE_BETWEEN_PIECES_MS);
      const { rows } = await this.#warehouse.target.query(`SELECT ${names} ${this.#from([...conditions, ...piece])}`);
      // Small slices let the garbage collector free the normalized rows while that is still cheap.
      for (let at = 0; at < rows.length; at += SLICE)
        yield rows.slice(at, at + SLICE).map((row) => this.#normalize(row));
    }
  }

  #normalize(values: readonly (string | null)[]): Row {
    const { columns } = this.#stored;
    const absent = values[columns.length] ? undefined : null;
    return columns.map(({ type }, column) => {
      const text = values[column] ?? absent;
      return this.#shape.normalize(column, text && type.kind === 'float' ? wholeFloat(text) : text);
    });
  }

  /**
   * Conditions that split the rows into pieces. Ranges of the key's first column let the target skip the rest of the
   * table, and a hash splits what is still too large. Every possible row falls in exactly one piece, whatever is
   * written meanwhile.
   */
  async #pieces(conditions: readonly string[]): Promise<string[][]> {
    const { target, pieceBytes } = this.#warehouse;
    const sizes = await target.query(`SELECT ${this.#weight()} AS "W", COUNT(*) AS "N" ${this.#from(conditions)}`);
    const [total = 0, rowCount = 0] = (sizes.rows[0] ?? []).map(Number);
    if (total <= pieceBytes) return [[]];

    const hashed = (this.#shape.key.length > 0 ? this.#key() : this.#stored.columns).map(({ name }) => quote(name));
    const splitByHash = (range: string[], bytes: number) => {
      const count = Math.max(Math.min(Math.round(bytes / pieceBytes), rowCount), 1);
      if (count === 1) return [range];
      return Array.from({ length: count }, (_, n) => [...range, `MOD(ABS(HASH(${hashed})), ${count}) = ${n}`]);
    };
    const [first] = this.#key();
    const ranges = first && RANGE_KINDS.includes(first.type.kind) ? await this.#ranges(first, conditions) : [];
    if (!first || ranges.length === 0) return splitByHash([], total);
    const bytesInRanges = ranges.reduce((sum, { bytes }) => sum + bytes, 0);
    return [
      ...ranges.flatMap(({ range, bytes }) => splitByHash(range, bytes)),
      ...splitByHash([`${quote(first.name)} IS NULL`], total - bytesInRanges),
    ];
  }

  /** SQL for the memory that the selected rows will take. */
  #weight(): string {
    const { columns } = this.#stored;
    const lengths = columns.flatMap(({ name, type }) => {
      if (type.kind === 'binary') return `COALESCE(OCTET_LENGTH(${quote(name)}), 0) * 2`;
      return 'maxBytes' in type ? `COALESCE(LENGTH(CAST(${quote(name)} AS VARCHAR)), 0)` : [];
    });
    return `SUM(${[VALUE_BYTES * (columns.length + 1), ...lengths].join(' + ')})`;
  }

  /** Ranges of a column that hold about `pieceBytes` each, and together cover every value but NULL. */
  async #ranges(column: TargetColumn, conditions: readonly string[]): Promise<{ range: string[]; bytes: number }[]> {
    const { target, pieceBytes } = this.#warehouse;
    const name = quote(column.name);
    const notNull = `${name} IS NOT NULL`;
    const weights = `SELECT ${name} AS "K", ${this.#weight()} AS "W" ${this.#from([...conditions, notNull])} GROUP BY ${name}`;
    const numbered = `SELECT "K", "W", FLOOR((SUM("W") OVER (ORDER BY "K") - "W") / ${pieceBytes}) AS "N" FROM (${weights}) AS g`;
    const { rows } = await target.query(
      `SELECT MIN("K") AS "LOW", SUM("W") AS "BYTES" FROM (${numbered}) AS p GROUP BY "N" ORDER BY "N"`,
    );
    const startOf = (index: number) => this.#constant(rows[index]?.[0] ?? '', column);
    return rows.map(([, bytes], index) => {
      const range = [index > 0 ? `${name} >= ${startOf(index)}` : notNull];
      if (index + 1 < rows.length) range.push(`${name} < ${startOf(index + 1)}`);
      return { range, bytes: Number(bytes) };
    });
  }

  #from(conditions: readonly string[]): string {
    const { mode, name } = this.#stored;
    const table = this.#warehouse.dialect.table(name);
    const [deleted, until] = [this.#systemColumn(DELETED_COLUMN), this.#systemColumn(VALID_TO_COLUMN)];
    const [op, sequence] = [this.#systemColumn('_FIRN_OP'), this.#systemColumn('_FIRN_SEQ')];
    const all = [...conditions, ...(this.#stored.only ?? [])];
    let relation = table;
    if (mode === 'softDelete' && deleted) all.push(`NOT COALESCE(${deleted}, FALSE)`);
    if (mode === 'history' && until) all.push(`${until} IS NULL`);
    if (mode === 'append' && op && sequence) {
      const start = `SELECT COALESCE(MAX(${sequence}), 0) FROM ${table} WHERE ${op} = 't'`;
      const last = `RANK() OVER (PARTITION BY ${this.#key().map((column) => quote(column.name))} ORDER BY ${sequence} DESC) = 1`;
      relation = `(SELECT * FROM ${table} WHERE ${sequence} > (${start}) QUALIFY ${last})`;
      all.push(`${op} <> 'd'`);
    }
    return `FROM ${relation} AS t${all.length > 0 ? ` WHERE ${all.join(' AND ')}` : ''}`;
  }

  #among(identities: readonly Identity[]): string {
    const key = this.#key();
    const lists = key.map((column, index) => {
      const values = new Set(identities.map((identity) => this.#shape.keyOf(identity)[index] ?? ''));
      return `${quote(column.name)} IN (${[...values].map((value) => this.#constant(value, column))})`;
    });
    return lists.join(' AND ');
  }

  #constant(text: string, { type }: TargetColumn): string {
    const { dialect } = this.#warehouse;
    return type.kind === 'decimal' && /^-?\d{1,18}$/.test(text) ? text : dialect.cast(dialect.literal(text), type);
  }

  #key(): TargetColumn[] {
    return this.#shape.key.map((index) => this.#stored.columns[index] as TargetColumn);
  }

  #systemColumn(wanted: string): string | undefined {
    const column = this.#stored.all.find(({ name }) => name.toUpperCase() === wanted);
    return column && quote(column.name);
  }
}
