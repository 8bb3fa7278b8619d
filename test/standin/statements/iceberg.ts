import { randomBytes } from 'node:crypto';
import { missing, SnowflakeError, unsupported } from '../errors.ts';
import { grid, type Result } from '../results.ts';
import { type Cursor, flag, isSyntax, type Token } from '../tokens.ts';
import { describe } from '../translator.ts';
import type { Column } from '../types.ts';
import type { Commands, Context } from './context.ts';
import { created } from './objects.ts';
import { alterTable, createTable } from './tables.ts';

export const icebergCommands: Commands = {
  'CREATE ICEBERG TABLE': createIcebergTable,
  'ALTER ICEBERG TABLE': alterIcebergTable,
  'CREATE EXTERNAL VOLUME': createVolume,
  'SELECT SYSTEM$VERIFY_EXTERNAL_VOLUME (': verifyVolume,
};

const OPTIONS = ['EXTERNAL_VOLUME', 'CATALOG', 'BASE_LOCATION', 'CATALOG_SYNC', 'COMMENT', 'ICEBERG_VERSION'];

/** Each spelling that a managed table takes, with its Iceberg type, its Snowflake type and the version it needs. */
const TYPES: [spelling: RegExp, iceberg: string, snowflake: string, version?: number][] = [
  [/^BOOLEAN$/, 'boolean', '$&'],
  [/^INT(EGER)?$/, 'int', 'NUMBER(10,0)'],
  [/^(LONG|BIGINT)$/, 'long', 'NUMBER(19,0)'],
  [/^(?:NUMBER|DECIMAL)(\(\d+,\d+\))$/, 'decimal$1', '$&'],
  [/^FLOAT$/, 'float', 'FLOAT'],
  [/^DOUBLE$/, 'double', 'FLOAT'],
  [/^DATE$/, 'date', '$&'],
  [/^TIME(\(6\))?$/, 'time', 'TIME(6)'],
  [/^TIMESTAMP(_NTZ)?(\(6\))?$/, 'timestamp', 'TIMESTAMP_NTZ(6)'],
  [/^TIMESTAMP_LTZ(\(6\))?$/, 'timestamptz', 'TIMESTAMP_LTZ(6)'],
  [/^(STRING|VARCHAR|TEXT)(\(134217728\))?$/, 'string', 'VARCHAR(134217728)'],
  [/^BINARY(\(67108864\))?$/, 'binary', 'BINARY(67108864)'],
  [/^TIMESTAMP(_NTZ)?\(9\)$/, 'timestamp_ns', 'TIMESTAMP_NTZ(9)', 3],
  [/^TIMESTAMP_LTZ\(9\)$/, 'timestamptz_ns', '$&', 3],
  [/^VARIANT$/, 'variant', '$&', 3],
];

function readType(cursor: Cursor, version: number): { iceberg: string; snowflake: string } {
  const name = cursor.next('word').value;
  const spelling = cursor.take('(') ? `${name}(${cursor.list(() => cursor.next('word').value)})` : name;
  const [pattern, iceberg = '', snowflake = '', needs = 2] = TYPES.find(([each]) => each.test(spelling)) ?? [];
  if (!pattern || needs > version)
    throw new SnowflakeError('091386', `Unsupported data type '${spelling}' for Iceberg tables.`);
  return { iceberg: spelling.replace(pattern, iceberg), snowflake: spelling.replace(pattern, snowflake) };
}

/** A column's collation. DESCRIBE shows it, but comparisons ignore it. */
function readCollation({ session }: Context, cursor: Cursor, type: string | undefined): string {
  if (type !== 'string') return '';
  return cursor.take('COLLATE') ? cursor.next('string').value : session.parameters.ICEBERG_DEFAULT_DDL_COLLATION;
}

const quoted = (name: string) => `"${name.replaceAll('"', '""')}"`;

/** A name inside a string is folded like any other. */
const nameIn = (text: unknown) => /^"(.*)"$/.exec(String(text))?.[1] ?? String(text).toUpperCase();

async function createIcebergTable(context: Context, cursor: Cursor): Promise<Result> {
  const { catalog } = context.account;
  const ifNotExists = cursor.take('IF NOT EXISTS') ?? '';
  const name = cursor.name();
  // The version comes after the columns whose types it governs.
  const version = Number(/ICEBERG_VERSION\s*=\s*(\d+)[^)]*$/i.exec(cursor.sql)?.[1] ?? 2);
  cursor.expect('(');
  const columns = cursor.list(() => {
    const column = { name: cursor.identifier(), ...readType(cursor, version) };
    return { ...column, collation: readCollation(context, cursor, column.iceberg) };
  });
  const options = cursor.options(OPTIONS);
  cursor.end();
  if (nameIn(options.get('CATALOG')) !== 'SNOWFLAKE') throw unsupported('other Iceberg catalogs');
  const volume = nameIn(options.get('EXTERNAL_VOLUME') ?? 'SNOWFLAKE_MANAGED');
  if (volume !== 'SNOWFLAKE_MANAGED' && !catalog.volumes.has(volume)) throw missing('External volume', volume);
  const sync = options.has('CATALOG_SYNC') ? nameIn(options.get('CATALOG_SYNC')) : null;
  if (sync && !catalog.integrations.has(sync)) throw missing('Integration', sync);

  const definitions = columns.map((column) => `${quoted(column.name)} ${column.snowflake}`);
  const statement = await describe(`CREATE TABLE ${ifNotExists} ${name.map(quoted).join('.')} (${definitions})`);
  if (statement.kind !== 'create-table') throw unsupported(cursor.sql);
  for (const [at, column] of statement.columns.entries())
    Object.assign(column, { iceberg: columns[at]?.iceberg, collation: columns[at]?.collation });
  const base = String(options.get('BASE_LOCATION') ?? name.join('/')).replace(/\/$/, '');
  const baseLocation = `${base}.${randomBytes(4).toString('hex')}/`;
  const comment = String(options.get('COMMENT') ?? '');
  return createTable(context, statement, { volume, baseLocation, sync, comment, version });
}

async function alterIcebergTable(context: Context, cursor: Cursor): Promise<Result> {
  const name = cursor.name();
  const { iceberg } = context.account.catalog.table(name, context.session);
  if (!iceberg) throw new SnowflakeError('091368', `The table ${name.at(-1)} is not an Iceberg table.`);
  const words: string[] = [];
  const text = ({ start, end }: Token) => cursor.sql.slice(start, end);
  let type: string | undefined;
  let collation = '';
  const addType = () => {
    const read = readType(cursor, iceberg.version);
    words.push(read.snowflake);
    type = read.iceberg;
  };
  const adding = cursor.take('ADD COLUMN IF NOT EXISTS', 'ADD COLUMN');
  if (adding) {
    words.push(adding, text(cursor.next()));
    addType();
    collation = readCollation(context, cursor, type);
    if (cursor.sees('DEFAULT') && iceberg.version < 3) throw unsupported('initial defaults before Iceberg version 3');
  }
  while (!cursor.done) {
    const token = cursor.next();
    words.push(text(token));
    if (isSyntax(token, 'TYPE')) addType();
  }
  const statement = await describe(`ALTER TABLE ${name.map(quoted).join('.')} ${words.join(' ')}`);
  if (statement.kind !== 'alter-table') throw unsupported(cursor.sql);
  const result = await alterTable(context, statement, true);
  const [action] = statement.actions;
  const changed = action?.do === 'add' ? action.definition.name : action?.do === 'retype' && action.column;
  const column =
    changed && context.account.catalog.table(name, context.session).columns.find((each) => each.name === changed);
  if (column && (!adding || !icebergTypeOf(column))) Object.assign(column, { iceberg: type }, adding && { collation });
  return result;
}

export function icebergTypeOf(column: Column): string | null {
  return 'iceberg' in column ? String(column.iceberg) : null;
}

export function collationOf(column: Column): string {
  return 'collation' in column && column.collation ? ` COLLATE '${column.collation}'` : '';
}

function createVolume({ account }: Context, cursor: Cursor): Result {
  const name = cursor.identifier();
  cursor.expect('STORAGE_LOCATIONS = ( (');
  const location = cursor.options();
  cursor.expect(') )');
  const writable = flag(cursor.options(['ALLOW_WRITES']), 'ALLOW_WRITES', true);
  cursor.end();
  account.catalog.volumes.set(name, { url: String(location.get('STORAGE_BASE_URL')), writable });
  return created('External volume', name);
}

function verifyVolume({ account }: Context, cursor: Cursor): Result {
  const name = nameIn(cursor.next('string').value);
  cursor.expect(')');
  const volume = account.catalog.volumes.get(name);
  if (!volume) throw missing('External volume', name);
  const success = account.buckets.some((bucket) => volume.url.startsWith(bucket.url));
  const [writeResult, readResult] = success ? ['PASSED', 'PASSED'] : ['The specified bucket does not exist', 'SKIPPED'];
  const report = JSON.stringify({ success, location: volume.url, writeResult, readResult });
  return grid([`SYSTEM$VERIFY_EXTERNAL_VOLUME('${name}')`], [[report]]);
}
