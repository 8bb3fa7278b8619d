import type { Selection } from '../../core/source.ts';
import { tokenize } from '../formats/sql-tokens.ts';
import { isUncertainLabel } from './binlog/columns.ts';
import { type Connection, quoteName, quoteText } from './binlog/connection.ts';
import type { ColumnDefinition } from './binlog/events.ts';
import { type Ancestry, ForeignKeyReader } from './cascades/foreign-keys.ts';
import { type Default, defaultOf, implicitDefault } from './defaults.ts';
import { type Name, sqlName, workedOn } from './names.ts';
import { PARTITIONS, type Partition, partitionsIn } from './partitions.ts';
import type { MysqlFacts } from './server.ts';
import { charsetName } from './types.ts';

export interface LiveColumn extends ColumnDefinition {
  readonly nullable: boolean;
  readonly key: boolean;
  /** What a row gets when an insert leaves it out. */
  readonly default?: Default;
  /** It is AUTO_INCREMENT, or generated. */
  readonly derived?: 'counter' | 'formula';
  /** A partial image leaves it out even where its value changes, as MariaDB does with a virtual column. */
  readonly elusive?: true;
}

export interface LiveTable extends Name, Partial<Ancestry> {
  readonly columns: readonly LiveColumn[];
  /** For new columns that name none. */
  readonly charset: string;
  readonly transactional: boolean;
  /** It has no primary key, and the server uses a unique index as one. */
  readonly borrowsKey: boolean;
  /** Columns that MariaDB adds for unique indexes on long values. They are last in the log, and not in the catalog. */
  readonly hidden: number;
  /** Those whose bounds are known, which may not be all. */
  readonly partitions?: readonly Partition[];
}

/** A table as the list of tables shows it. */
export interface Listed extends Name {
  readonly engine: string;
  readonly charset: string;
  readonly versioned: boolean;
  readonly partitioned: boolean;
}

export interface Listing {
  readonly tables: readonly Listed[];
  /** Tables that would be selected, were they not the working tables of a schema change. */
  readonly working: readonly Name[];
  /** MariaDB's selected sequences, which its log shows as tables. */
  readonly sequences: readonly Name[];
}

/** Which tables are wanted. */
export interface Choice {
  readonly selection: Selection;
  /** Limits the selection to one database. */
  readonly database?: string;
}

type Row = Record<string, string | null>;

const SYSTEM = ['mysql', 'sys', 'information_schema', 'performance_schema'];
const TABLES = `SELECT TABLE_SCHEMA AS s, TABLE_NAME AS t, ENGINE AS engine, TABLE_COLLATION AS collation, TABLE_TYPE AS kind,
  CREATE_OPTIONS AS options FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')`;
const SEQUENCES = `SELECT TABLE_SCHEMA AS s, TABLE_NAME AS t FROM information_schema.TABLES WHERE TABLE_TYPE = 'SEQUENCE'`;
const COLUMNS = `SELECT TABLE_SCHEMA AS s, TABLE_NAME AS t, COLUMN_NAME AS name, COLUMN_TYPE AS type,
  CHARACTER_SET_NAME AS charset, COLLATION_NAME AS collation, IS_NULLABLE AS nullable, COLUMN_KEY AS role,
  COLUMN_DEFAULT AS fallback, EXTRA AS extra FROM information_schema.COLUMNS`;
const INDEXES = `SELECT TABLE_SCHEMA AS s, TABLE_NAME AS t, INDEX_NAME AS name, INDEX_TYPE AS kind
  FROM information_schema.STATISTICS`;

const nameOf = (row: Row): Name => ({ schema: row.s ?? '', name: row.t ?? '' });
export const isOf = ({ schema, name }: Name, column = 'TABLE_SCHEMA'): string =>
  `${column} = ${quoteText(schema)} AND TABLE_NAME = ${quoteText(name)}`;

/** Reads what the server says of its tables now. */
export class MysqlCatalog {
  readonly connection: Connection;
  readonly facts: MysqlFacts;
  readonly selection: Selection;
  readonly #database: string | undefined;

  constructor(connection: Connection, facts: MysqlFacts, { selection, database }: Choice) {
    this.connection = connection;
    this.facts = facts;
    this.selection = selection;
    this.#database = database;
  }

  /** A name from a statement, as the catalog spells it. */
  fold(name: Name): Name {
    if (this.facts.variables.lower_case_table_names === '0') return { schema: name.schema, name: name.name };
    return { schema: name.schema.toLowerCase(), name: name.name.toLowerCase() };
  }

  selects({ schema, name }: Name): boolean {
    const only = this.#database === undefined ? schema : this.fold({ schema: this.#database, name }).schema;
    return schema === only && !SYSTEM.includes(schema) && this.selection.table({ schema, name });
  }

  /** `isReplicated` keeps a table whatever its name looks like. */
  async list(isReplicated: (name: Name) => boolean = () => false): Promise<Listing> {
    const others = `TABLE_SCHEMA NOT IN (${SYSTEM.map(quoteText)})`;
    const all = (await this.connection.query(`${TABLES} AND ${others}`)).map((row) => this.#listed(row));
    const names = new Set(all.map(sqlName));
    const isWorking = (table: Name) =>
      !isReplicated(table) &&
      !this.selection.isNamed?.(table) &&
      workedOn(table).some((base) => names.has(sqlName(base)) || isReplicated(base));
    const selected = all.filter((table) => this.selects(table)).sort((a, b) => (sqlName(a) < sqlName(b) ? -1 : 1));
    const sequences = this.facts.flavour === 'mariadb' ? await this.connection.query(SEQUENCES) : [];
    return {
      tables: selected.filter((table) => !isWorking(table)),
      working: selected.filter(isWorking),
      sequences: sequences.map((row) => this.fold(nameOf(row))).filter((name) => this.selects(name)),
    };
  }

  /** Undefined if there is no such table. */
  async find(name: Name, connection = this.connection): Promise<Listed | undefined> {
    const rows = await connection.query(`${TABLES} AND ${isOf(name)}`);
    return rows.map((row) => this.#listed(row)).find((table) => sqlName(table) === sqlName(name));
  }

  /** By `sqlName`. A table that has gone since it was listed is left out. */
  async describe(tables: readonly Listed[], connection = this.connection): Promise<Map<string, LiveTable>> {
    const [first, second] = tables;
    const found = new Map<string, LiveTable>();
    if (!first) return found;
    const schemas = new Set(tables.map(({ schema }) => quoteText(schema)));
    const where = `WHERE ${second ? `TABLE_SCHEMA IN (${[...schemas]})` : isOf(first)}`;
    const columns = this.#byTable(await connection.query(`${COLUMNS} ${where} ORDER BY ORDINAL_POSITION`));
    const indexes = this.#byTable(
      await connection.query(`${INDEXES} ${where} AND NON_UNIQUE = 0 AND SEQ_IN_INDEX = 1`),
    );
    const keys = this.logsCascades ? undefined : new ForeignKeyReader(connection, (name) => this.fold(name));
    await keys?.preload(tables);
    for (const { schema, name, charset, engine, partitioned } of tables) {
      const id = sqlName({ schema, name });
      const [rows, unique = []] = [columns.get(id), indexes.get(id)];
      if (!rows) continue;
      const json = await this.#jsonColumns(id, rows, connection);
      const collationOf = (column: string) => rows.find((row) => row.name?.toLowerCase() === column)?.collation ?? null;
      const ancestry = await keys?.ancestryOf({ schema, name }, collationOf);
      const columnsOfTable = rows.map((row) =>
        this.#column(json.includes(row) ? { ...row, type: 'json', charset: null } : row),
      );
      const partitions =
        partitioned &&
        (await connection.query(`${PARTITIONS} WHERE ${isOf({ schema, name })} ORDER BY PARTITION_ORDINAL_POSITION`));
      found.set(id, {
        schema,
        name,
        columns: columnsOfTable,
        charset,
        transactional: engine === 'InnoDB',
        borrowsKey: rows.some(({ role }) => role === 'PRI') && !unique.some((index) => index.name === 'PRIMARY'),
        hidden: engine === 'MEMORY' ? 0 : unique.filter(({ kind }) => kind === 'HASH').length,
        ...(partitions && { partitions: partitionsIn(partitions, columnsOfTable, collationOf) }),
        ...(ancestry?.foreignKeys.length && ancestry),
      });
    }
    return found;
  }

  async describeOne(table: Listed, connection = this.connection): Promise<LiveTable | undefined> {
    return (await this.describe([table], connection)).get(sqlName(table));
  }

  /** From 9.6 MySQL carries out cascades above InnoDB, and logs their rows, unless this is set. */
  get logsCascades(): boolean {
    return this.facts.variables.innodb_native_foreign_keys === 'OFF';
  }

  #listed(row: Row): Listed {
    const charset = charsetName(row.collation?.split('_')[0] ?? '');
    return {
      ...this.fold(nameOf(row)),
      engine: row.engine ?? '',
      charset,
      versioned: row.kind !== 'BASE TABLE',
      partitioned: /\bpartitioned\b/.test(row.options ?? ''),
    };
  }

  #byTable(rows: readonly Row[]): Map<string, Row[]> {
    const groups = new Map<string, Row[]>();
    for (const row of rows) {
      const id = sqlName(this.fold(nameOf(row)));
      if (!groups.get(id)?.push(row)) groups.set(id, [row]);
    }
    return groups;
  }

  /** MariaDB's JSON is LONGTEXT with a check, which a user who may only read sees nowhere else. */
  async #jsonColumns(table: string, rows: readonly Row[], connection: Connection): Promise<Row[]> {
    const suspects = rows.filter(({ type, collation }) => type === 'longtext' && collation === 'utf8mb4_bin');
    if (this.facts.flavour !== 'mariadb' || suspects.length === 0) return [];
    const text = (await connection.query(`SHOW CREATE TABLE ${table}`))[0]?.['Create Table'] ?? '';
    return suspects.filter(({ name }) => text.includes(` CHECK (json_valid(${quoteName(name ?? '')}))`));
  }

  #column(row: Row): LiveColumn {
    const extra = row.extra ?? '';
    const charset = row.charset ? charsetName(row.charset) : null;
    const column = { name: row.name ?? '', type: row.type ?? '', charset, nullable: row.nullable === 'YES' };
    const derived = /auto_increment/.test(extra)
      ? 'counter'
      : /(VIRTUAL|STORED) GENERATED/.test(extra)
        ? 'formula'
        : undefined;
    const isComputed = derived || extra.includes('DEFAULT_GENERATED');
    return {
      ...column,
      key: row.role === 'PRI',
      default: isComputed ? undefined : this.#default(column, row.fallback),
      derived,
      elusive: (this.facts.flavour === 'mariadb' && extra.includes('VIRTUAL')) || undefined,
    };
  }

  /** MariaDB shows a default as SQL, and MySQL as its bare value. Neither shows bytes or rare characters whole. */
  #default(column: ColumnDefinition & { nullable: boolean }, shown: string | null | undefined): Default {
    if (shown === null || shown === undefined) return implicitDefault(column);
    const isSql = this.facts.flavour === 'mariadb' || column.type.startsWith('bit');
    const tokens =
      isSql && !/^-?[\d.]+$/.test(shown)
        ? tokenize(shown, { mariadb: true })
        : [{ kind: 'string', text: shown } as const];
    const [literal, more] = tokens;
    if (!literal || more || isUncertainLabel(shown, column.charset)) return undefined;
    if (/^\w*(binary|blob)/.test(column.type) && literal.kind !== 'word' && literal.text !== '') return undefined;
    if (!column.type.startsWith('timestamp')) return defaultOf(column, literal);
    // firn's sessions are in UTC.
    const text = defaultOf({ ...column, type: column.type.replace('timestamp', 'datetime') }, literal);
    return text?.startsWith('0000') ? undefined : text && `${text}+00:00`;
  }
}
