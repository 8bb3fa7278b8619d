import { FirnError } from '../../../core/error.ts';
import { TokenReader, tokenize } from '../../formats/sql-tokens.ts';
import { type Connection, quoteText } from '../binlog/connection.ts';
import { errnoOf } from '../binlog/failure.ts';
import { type Name, sqlName } from '../names.ts';

export type ReferentialAction = 'cascade' | 'setNull';

/** A foreign key that changes rows of its child table. It is stored with a table's definition. */
export interface ForeignKey {
  /** In lower case, as are the columns. Absent if the server chose it, until the catalog shows it. */
  readonly name?: string;
  /** An `sqlName`. Absent for a key of the table whose definition holds it. */
  readonly child?: string;
  readonly columns: readonly string[];
  /** An `sqlName`. */
  readonly parent: string;
  readonly referenced: readonly string[];
  readonly onDelete?: ReferentialAction;
  readonly onUpdate?: ReferentialAction;
  /** Of each of `columns`, or null where it holds no text. Only a table's own keys have it. */
  readonly collations?: readonly (string | null)[];
}

/** All the ways in which a change to another table can reach one table. */
export interface Ancestry {
  /** The table's own keys, those of their parents, and so on. */
  readonly foreignKeys: readonly ForeignKey[];
  /** The `sqlName` of an ancestor whose own keys the user may not see. */
  readonly hiddenAncestor?: string;
}

type ParsedKey = ForeignKey & { readonly parentName: Name };

const NO_SUCH_OBJECT = [1146, 1049];

/** Equal for two keys that have the same effect on the table `child`. */
export function signatureOf(child: string, { columns, parent, referenced, onDelete, onUpdate }: ForeignKey): string {
  return JSON.stringify([child, columns, parent, referenced, onDelete, onUpdate]);
}

/** Reads `[CONSTRAINT [name]] FOREIGN KEY ...`. Undefined for any other clause, and for a key that only restricts. */
export function parseForeignKey(tokens: TokenReader, schema: string, fold: (name: Name) => Name) {
  const name = tokens.take('CONSTRAINT') && tokens.keyword !== 'FOREIGN' ? tokens.identifier() : undefined;
  if (!tokens.take('FOREIGN KEY')) return undefined;
  const readColumns = () =>
    tokens
      .group()
      .list()
      .map((column) => column.identifier().toLowerCase());
  // The name of the index.
  if (tokens.keyword !== '(') tokens.identifier();
  const columns = readColumns();
  tokens.expect('REFERENCES');
  const parentName = fold(tokens.table(schema));
  const referenced = readColumns();
  const actionOn = (event: string): ReferentialAction | undefined => {
    if (tokens.has(`ON ${event} CASCADE`)) return 'cascade';
    return tokens.has(`ON ${event} SET NULL`) ? 'setNull' : undefined;
  };
  const [onDelete, onUpdate] = [actionOn('DELETE'), actionOn('UPDATE')];
  if (!onDelete && !onUpdate) return undefined;
  const parent = sqlName(parentName);
  return { name: name?.toLowerCase(), columns, parent, referenced, onDelete, onUpdate, parentName } satisfies ParsedKey;
}

/**
 * Reads foreign keys from SHOW CREATE TABLE, since the catalog's own list of their actions is empty for a user who may
 * only read. It asks about each table once.
 */
export class ForeignKeyReader {
  readonly #connection: Connection;
  readonly #fold: (name: Name) => Name;
  /** By `sqlName`. Null for a table that the user may not see. */
  readonly #keys = new Map<string, readonly ParsedKey[] | null>();

  constructor(connection: Connection, fold: (name: Name) => Name) {
    this.#connection = connection;
    this.#fold = fold;
  }

  /** Finds in one query which of the tables have no foreign key. */
  async preload(tables: readonly Name[]): Promise<void> {
    const [first, second] = tables;
    const schemas = new Set(tables.map(({ schema }) => quoteText(schema)));
    const one = first && !second ? `AND TABLE_NAME = ${quoteText(first.name)}` : '';
    const rows = await this.#connection.query<{ schema: string; name: string }>(
      `SELECT DISTINCT TABLE_SCHEMA AS \`schema\`, TABLE_NAME AS name FROM information_schema.KEY_COLUMN_USAGE
        WHERE TABLE_SCHEMA IN (${[...schemas]}) ${one} AND REFERENCED_TABLE_NAME IS NOT NULL`,
    );
    const children = new Set(rows.map((row) => sqlName(this.#fold(row))));
    for (const id of tables.map(sqlName)) if (!children.has(id)) this.#keys.set(id, []);
  }

  async ancestryOf(table: Name, collationOf: (column: string) => string | null): Promise<Ancestry> {
    const foreignKeys: ForeignKey[] = [];
    let hiddenAncestor: string | undefined;
    // The loop also visits the tables that it adds.
    const tables = new Map([[sqlName(table), table]]);
    for (const [child, name] of tables) {
      const keys = await this.#keysOf(name);
      if (!keys) hiddenAncestor = child;
      for (const { parentName, ...key } of keys ?? []) {
        const isOwn = child === sqlName(table);
        foreignKeys.push(isOwn ? { ...key, collations: key.columns.map(collationOf) } : { ...key, child });
        if (!tables.has(key.parent)) tables.set(key.parent, parentName);
      }
    }
    return { foreignKeys, hiddenAncestor };
  }

  async #keysOf(table: Name): Promise<readonly ParsedKey[] | null> {
    const id = sqlName(table);
    if (!this.#keys.has(id)) this.#keys.set(id, await this.#read(table));
    return this.#keys.get(id) ?? null;
  }

  async #read(table: Name): Promise<ParsedKey[] | null> {
    let text: string;
    try {
      text = (await this.#connection.query(`SHOW CREATE TABLE ${sqlName(table)}`))[0]?.['Create Table'] ?? '';
    } catch (error) {
      if (NO_SUCH_OBJECT.includes(errnoOf(error) ?? 0)) return [];
      if (error instanceof FirnError && error.code === 'MYSQL_PRIVILEGE') return null;
      throw error;
    }
    if (!text.includes('FOREIGN KEY')) return [];
    const tokens = new TokenReader(tokenize(text, { mariadb: this.#connection.flavour === 'mariadb' }));
    tokens.until('(');
    return tokens
      .group()
      .list()
      .flatMap((clause) => parseForeignKey(clause, table.schema, this.#fold) ?? []);
  }
}
