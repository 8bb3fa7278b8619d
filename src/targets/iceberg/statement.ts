import pMap from 'p-map';
import type { OnPage, SqlResult } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import { displayName, type TableName } from '../../core/target-table.ts';
import { quote } from '../../sql/engine.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { DATABASE } from '../duckdb/dialect.ts';
import type { Catalog } from './catalog.ts';
import { editOf } from './change.ts';
import { CommitConflict, retryOnConflict } from './commit-retry.ts';
import { createTable } from './evolution.ts';
import { REQUESTS_AT_ONCE } from './failure.ts';
import { Scan } from './scan.ts';
import type { ScratchSession } from './scratch.ts';
import { Uploads } from './uploads.ts';
import { WorkingSet } from './working-set.ts';

const NAME = String.raw`(?:"(?:[^"]|"")+"|[\p{L}_][\p{L}\p{N}_$]*)`;
const TOKEN = new RegExp(String.raw`'(?:[^']|'')*'|--.*|/\*[^]*?\*/|${NAME}(?:\s*\.\s*${NAME})*|\S`, 'gu');
/** Each is matched against a statement's tokens, with `@` for every qualified name. */
const READS = /^(\(|select|from|with|values|describe|summarize)( |$)/;
const WRITES = /^(insert into|update|delete from|merge into|truncate( table)?) @/;
const [CREATES, DROPS] = [/^create table( if not exists)? @ \( (?!select|from)/, /^drop table( if exists)? @$/];
const NO_ROWS: SqlResult = { columns: [], rows: [], changed: 0 };

function partsOf(token: string): string[] {
  if (token.startsWith("'")) return [];
  const parts = [...token.matchAll(new RegExp(NAME, 'gu'))].map(([part]) =>
    part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part,
  );
  return parts[0] === DATABASE ? parts.slice(1) : parts;
}

const identity = (name: TableName) => JSON.stringify([name.schema, name.name]).toLowerCase();

export interface StatementContext {
  readonly catalog: Catalog;
  readonly db: ScratchSession;
  now(): number;
  /** Defines a table that only firn has, if that is the name of one. */
  offer(name: TableName): Promise<boolean>;
}

/** Runs a statement in DuckDB, on the Iceberg tables that it names as `schema.table`. */
export async function runStatement(context: StatementContext, sql: string, onPage?: OnPage): Promise<SqlResult> {
  const { catalog, db } = context;
  const tokens = (sql.match(TOKEN) ?? []).filter((token) => !/^(--|\/\*)/.test(token));
  while (tokens.at(-1) === ';') tokens.pop();
  const shape = tokens.map((token) => (partsOf(token).length > 1 ? '@' : token.toLowerCase())).join(' ');
  const named = tokens.map(partsOf).flatMap(([schema, name]) => (schema && name ? { schema, name } : []));
  const [first, ...others] = named.filter((name, at) => named.findIndex((n) => identity(n) === identity(name)) === at);

  if (tokens.includes(';')) throw refusal('an Iceberg catalog takes one statement at a time');
  if (READS.test(shape)) {
    await defineViews(context, first ? [first, ...others] : []);
    return db.run(sql, onPage);
  }
  if (first && WRITES.test(shape)) return write(context, first, others, sql);
  if (first && CREATES.test(shape)) return create(context, first, sql, / if not exists @/.test(shape));
  if (first && DROPS.test(shape)) {
    if (!(await catalog.drop(first)) && !/ if exists /.test(shape))
      throw refusal(`${displayName(first)} does not exist`);
    return NO_ROWS;
  }
  const [schema] = /^create schema( if not exists)? \S+$/.test(shape) ? partsOf(tokens.at(-1) ?? '') : [];
  if (schema) return catalog.createNamespace(schema).then(() => NO_ROWS);
  throw refusal('firn cannot run this statement on an Iceberg catalog');
}

const refusal = (message: string) =>
  new FirnError('STATEMENT_REFUSED', message, {
    fix: 'Give one SELECT, INSERT, UPDATE, DELETE, MERGE, CREATE or DROP TABLE, with each table as schema.table.',
  });

/** Defines a DuckDB view for each named table. A name that is no table's may be a column's, and is left to DuckDB. */
async function defineViews({ catalog, db, offer }: StatementContext, names: readonly TableName[]): Promise<void> {
  const scans: Scan[] = [];
  const tables = await pMap(names, (name) => catalog.load(name), { concurrency: REQUESTS_AT_ONCE });
  for (const [at, table] of tables.entries()) {
    if (table) scans.push(await Scan.of(db, table));
    else await offer(names[at] as TableName);
  }
  await db.cache.trim(scans.flatMap(({ files }) => [...files.data, ...files.deletes]));
  for (const scan of scans) {
    const columns = scan.table.columns.map(({ alias, name }) => `r.${alias} AS ${quote(name)}`);
    await db.define('VIEW', scan.table.name, `AS SELECT ${list(columns)} FROM ${await scan.live()} AS r`);
  }
}

async function write(context: StatementContext, name: TableName, others: readonly TableName[], sql: string) {
  const { catalog, db } = context;
  return retryOnConflict(async () => {
    const table = await catalog.load(name);
    if (!table) throw refusal(`${displayName(name)} does not exist`);
    const workingSet = await WorkingSet.load(db, table, { rows: 'all', order: table.key });
    await defineViews(context, others);
    const result = await db.run(sql);
    const change = await workingSet.change();
    if (!change) return result;
    const next = await Uploads.during(db.cache, async (uploads) => {
      const proposal = await uploads.propose(table, editOf(change), context.now());
      return uploads.send(proposal.uris, () => catalog.commit(table, proposal));
    });
    if (next) return result;
    await db.clear();
    throw new CommitConflict(name);
  });
}

async function create({ catalog, db }: StatementContext, name: TableName, sql: string, mayExist: boolean) {
  if (await catalog.load(name)) {
    if (mayExist) return NO_ROWS;
    throw refusal(`${displayName(name)} already exists`);
  }
  await db.run(`CREATE SCHEMA IF NOT EXISTS ${quote(name.schema)}`);
  await db.run(sql);
  const table = db.engine.dialect.table(name);
  const { columns = [], primaryKey } = (await db.engine.describe(db.session, name)) ?? {};
  const { rows } = await db.run(`SELECT "null" FROM (DESCRIBE ${table})`);
  const count = await db.count(table);
  await db.run(`DROP TABLE ${table}`);
  if (count > 0 || columns.some((column) => column.generated))
    throw refusal('a new table takes only a list of plain columns');
  const required = columns.map((column, at) => ({ ...column, required: rows[at]?.[0] === 'NO' }));
  await createTable(catalog, name, required, primaryKey);
  return NO_ROWS;
}
