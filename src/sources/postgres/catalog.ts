import type { Selection } from '../../core/source.ts';
import { stateOf } from './failure.ts';
import { type PostgresSession, quoteName, quoteText } from './session.ts';
import { Types } from './types.ts';

export interface TableName {
  readonly id: number;
  readonly schema: string;
  readonly name: string;
}

export interface LiveColumn {
  readonly num: number;
  readonly name: string;
  readonly type: number;
  readonly modifier: number;
  readonly dropped: boolean;
  readonly generated: '' | 's' | 'v';
  /** The transaction that last changed its catalog row. */
  readonly version: number;
  /** What rows from before the column show in it. Partitions could disagree. */
  readonly defaults: readonly string[];
  readonly readable: boolean;
}

/** A relation that holds rows: a partition, or the table itself. */
export interface Leaf extends TableName {
  /** Changes on every rewrite and truncate. */
  readonly file: number;
  /** Changes when it, or a level above it, is attached again. */
  readonly link: string;
  /** It has been a partition since it was created, so every row it holds went through the stream. */
  readonly born: boolean;
  readonly logged: boolean;
  readonly full: boolean;
  readonly identity: readonly string[] | null;
}

export interface LiveTable extends TableName {
  readonly partitioned: boolean;
  readonly full: boolean;
  /** Its replica identity index, or else its primary key, unless that is deferrable. */
  readonly key: readonly number[] | null;
  /** The oid of its primary key constraint, or 0. */
  readonly primaryKey: number;
  /** Dropped ones too: the column numbered n is at n - 1. */
  readonly columns: readonly LiveColumn[];
  readonly leaves: readonly Leaf[];
  /** How the publication holds it. `id` changes whenever that does. */
  readonly member: {
    readonly id: number;
    readonly listed: boolean;
    /** If it is held only through its schema: the transaction that last put it there. */
    readonly move: string | null;
    readonly columns: readonly number[] | null;
    readonly filtered: boolean;
  } | null;
  readonly owned: boolean;
  readonly schemaUsable: boolean;
  readonly rowSecurity: boolean;
}

export interface Publication {
  /** Changes when it is altered or made again. */
  readonly version: string;
  readonly madeByFirn: boolean;
  readonly everyOperation: boolean;
  readonly viaRoot: boolean;
  readonly generated: boolean;
  /** Empty unless all tables were read. */
  readonly listed: readonly TableName[];
}

/** The catalog at one moment. It may be far ahead of the stream. */
export interface CatalogSnapshot {
  /** Higher for one that began later. */
  readonly serial: number;
  /** Which transactions it sees, as `pg_current_snapshot` spells that. */
  readonly snapshot: string;
  readonly version: number;
  readonly user: string;
  /** The encoding is SQL_ASCII, so text may not be UTF-8. */
  readonly anyBytes: boolean;
  readonly publication: Publication | null;
  readonly tables: ReadonlyMap<number, LiveTable>;
  readonly types: Types;
}

export const PUBLICATION_COMMENT = 'Made by firn, which adds and removes its tables.';

export function sameName(one: Omit<TableName, 'id'>, other: Omit<TableName, 'id'>): boolean {
  return one.schema === other.schema && one.name === other.name;
}

export function sqlName(table: Pick<TableName, 'schema' | 'name'>): string {
  return `${quoteName(table.schema)}.${quoteName(table.name)}`;
}

const keyIndex = (table: string) => `
  FROM pg_index x WHERE indrelid = ${table}.oid AND indimmediate AND indisvalid
    AND CASE ${table}.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END`;
const KEY_COLUMNS = '(x.indkey::int2[])[0:x.indnkeyatts - 1]';

// Attaching a table rewrites the catalog row of each of its columns. One made as a partition still has some that were
// written by the same command as those of its system columns.
const BORN = `EXISTS (
  SELECT FROM pg_attribute own, pg_attribute sys WHERE own.attrelid = i.inhrelid AND sys.attrelid = i.inhrelid
    AND own.attinhcount > 0 AND sys.attnum = -1 AND own.xmin = sys.xmin AND own.cmin = sys.cmin)`;

// One statement, so one snapshot; and no function that locks a table, so a migration never blocks it.
const catalogSql = (ids: Iterable<number>, publication: string, isOfAll: boolean) => `
  WITH RECURSIVE tree(root, id, link, born) AS (
    SELECT oid, oid, '', true FROM pg_class WHERE oid = ANY('{${[...ids]}}'::oid[]) AND NOT relispartition
    UNION ALL
    SELECT root, i.inhrelid, link || i.xmin || '.', born AND ${BORN}
    FROM tree JOIN pg_class above ON above.oid = tree.id AND above.relkind = 'p' JOIN pg_inherits i ON i.inhparent = tree.id
    WHERE NOT i.inhdetachpending),
  pub AS (SELECT oid || '@' || xmin AS version, * FROM pg_publication WHERE pubname = ${quoteText(publication)}),
  leaves AS (
    SELECT root, array_agg(l.oid) AS ids, json_agg(json_build_object(
      'id', l.oid::int8, 'schema', nspname, 'name', relname, 'file', relfilenode::int8, 'link', link, 'born', born,
      'logged', relpersistence = 'p' AND relkind = 'r', 'full', relreplident = 'f',
      'identity', (SELECT ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = l.oid AND attnum = ANY(${KEY_COLUMNS}))
        ${keyIndex('l')} AND l.relreplident <> 'n')) ORDER BY l.oid) AS list
    FROM tree JOIN pg_class l ON l.oid = tree.id AND relkind <> 'p' JOIN pg_namespace n ON n.oid = relnamespace
    GROUP BY root)
  SELECT pg_current_snapshot()::text AS snapshot, current_setting('server_version_num')::int AS version,
    current_user AS user, getdatabaseencoding() = 'SQL_ASCII' AS "anyBytes",
    (SELECT json_build_object('version', version, 'viaRoot', pubviaroot,
      'madeByFirn', obj_description(oid, 'pg_publication') IS NOT DISTINCT FROM ${quoteText(PUBLICATION_COMMENT)},
      'everyOperation', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
      'generated', to_jsonb(pub) @> '{"pubgencols": "s"}',
      'listed', ARRAY(SELECT json_build_object('id', c.oid::int8, 'schema', nspname, 'name', relname)
        FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE prpubid = pub.oid AND ${isOfAll} ORDER BY c.oid)) FROM pub) AS publication,
    (SELECT coalesce(json_agg(json_build_object(
      'id', c.oid::int8, 'schema', nspname, 'name', relname, 'partitioned', relkind = 'p', 'full', relreplident = 'f',
      'key', (SELECT ${KEY_COLUMNS} ${keyIndex('c')}),
      'primaryKey', coalesce((SELECT oid::int8 FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), 0),
      'columns', ARRAY(SELECT json_build_object(
        'num', attnum, 'name', attname, 'type', atttypid::int8, 'modifier', atttypmod, 'dropped', attisdropped,
        'generated', attgenerated, 'version', a.xmin::text::int8,
        'defaults', CASE WHEN relkind <> 'p' AND NOT a.atthasmissing THEN '{}'
          ELSE ARRAY(SELECT DISTINCT array_to_string(m.attmissingval, '') FROM pg_attribute m
            WHERE m.attrelid = ANY(leaves.ids) AND m.attname = a.attname AND m.atthasmissing AND NOT m.attisdropped) END,
        'readable', has_column_privilege(c.oid, attnum, 'SELECT'))
        FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
      'leaves', coalesce(leaves.list, '[]'),
      'member', (SELECT json_build_object('id', coalesce(s.oid, r.oid, pub.oid)::int8, 'listed', r.oid IS NOT NULL,
          'move', (SELECT min(d.xmin::text) FROM pg_depend d WHERE r.oid IS NULL AND s.oid IS NOT NULL
            AND classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass),
          'columns', r.prattrs::int2[], 'filtered', r.prqual IS NOT NULL)
        FROM pub LEFT JOIN pg_publication_rel r ON prpubid = pub.oid AND prrelid = c.oid
        LEFT JOIN pg_publication_namespace s ON pnpubid = pub.oid AND pnnspid = n.oid
        WHERE puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL),
      'owned', pg_has_role(relowner, 'USAGE'), 'schemaUsable', has_schema_privilege(n.oid, 'USAGE'),
      'rowSecurity', row_security_active(c.oid)) ORDER BY c.oid), '[]')
      FROM tree JOIN pg_class c ON c.oid = tree.id AND tree.id = tree.root JOIN pg_namespace n ON n.oid = relnamespace
      LEFT JOIN leaves ON leaves.root = c.oid) AS tables`;

/** Reads the source's catalog, on a session that is never in a transaction. */
export class PostgresCatalog {
  readonly session: PostgresSession;
  readonly selection: Selection;
  readonly publication: string;
  #serial = 0;

  constructor(session: PostgresSession, publication: string, selection: Selection) {
    this.session = session;
    this.publication = publication;
    this.selection = selection;
  }

  /** The serial of the last catalog snapshot to have begun. */
  get serial(): number {
    return this.#serial;
  }

  /** The tables that the user chose. A partition counts only as part of its root. */
  async selected(): Promise<TableName[]> {
    const tables = await this.session.query<TableName>(`
      SELECT c.oid AS id, nspname AS schema, relname AS name FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND c.oid >= 16384
        AND nspname <> 'information_schema' ORDER BY 2, 3`);
    return tables.filter((table) => this.selection.table(table));
  }

  /** Reads the selected tables, and these others. */
  async readAll(others: Iterable<number> = []): Promise<CatalogSnapshot> {
    return this.read([...(await this.selected()).map(({ id }) => id), ...others], this.session, true);
  }

  async read(ids: Iterable<number>, session = this.session, isOfAll = false): Promise<CatalogSnapshot> {
    const serial = ++this.#serial;
    type Row = Omit<CatalogSnapshot, 'serial' | 'tables' | 'types'> & { tables: LiveTable[] };
    const { tables, ...facts } = await session.row<Row>(catalogSql(ids, this.publication, isOfAll));
    const used = tables.flatMap(({ columns }) => columns.map(({ type }) => type));
    const types = await Types.read(session, used);
    return { ...facts, serial, types, tables: new Map(tables.map((table) => [table.id, table])) };
  }

  /** Whether a partition has never held a row. If a lock is in the way, the answer is no. */
  async isUntouched(leaf: Leaf): Promise<boolean> {
    try {
      const { empty } = await this.session.row<{ empty: boolean | null }>(`
        SET LOCAL lock_timeout = '1s';
        SELECT pg_relation_size(${leaf.id}) = 0 AND pg_relation_filenode(${leaf.id}) = ${leaf.id} AS empty`);
      return empty === true;
    } catch (error) {
      if (stateOf(error) === '55P03') return false;
      throw error;
    }
  }
}
