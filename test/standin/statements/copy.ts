import { readFileSync } from 'node:fs';
import { stringify } from 'lossless-json';
import { readAvro } from '../avro.ts';
import { SnowflakeError, unsupported } from '../errors.ts';
import { ExternalStage } from '../external-stage.ts';
import { grid, type Result, status } from '../results.ts';
import { type Cursor, flag, isSyntax, type Options, type Token } from '../tokens.ts';
import type { StagedField } from '../translator.ts';
import { parseJson } from '../variant.ts';
import type { Commands, Context } from './context.ts';
import { checksum, type Location, matchingFiles, readLocation } from './files.ts';
import { formatType } from './objects.ts';
import { requireWarehouse, translateFor } from './rows.ts';

export const copyCommands: Commands = { 'COPY INTO': copy };

const MAX_FILES = 1000;
const OPTIONS = ['FILES', 'PATTERN', 'FILE_FORMAT', 'ON_ERROR', 'FORCE', 'PURGE'];
const RESULT_COLUMNS = ['file', 'status', 'rows_parsed', 'rows_loaded', 'error_limit', 'errors_seen', 'first_error'];
const TRANSFORM_FUNCTIONS = new Set(
  `ARRAY_CONSTRUCT ARRAY_SIZE ASCII CAST CEIL CHECK_JSON CHR CONCAT CONVERT_TIMEZONE ENDSWITH EQUAL_NULL FLOOR GET
  GET_PATH HEX_DECODE_STRING HEX_ENCODE IFF IFNULL IS_ARRAY IS_NULL_VALUE IS_OBJECT LEFT LENGTH LPAD LTRIM MD5 NULLIF NVL
  NVL2 OBJECT_CONSTRUCT PARSE_JSON REGEXP_REPLACE REGEXP_SUBSTR REPLACE REVERSE RIGHT RPAD RTRIM SPLIT SPLIT_PART
  STARTSWITH SUBSTR SUBSTRING TO_ARRAY TO_BINARY TO_BOOLEAN TO_CHAR TO_DATE TO_DECIMAL TO_DOUBLE TO_NUMBER TO_NUMERIC
  TO_OBJECT TO_TIME TO_TIMESTAMP TO_TIMESTAMP_LTZ TO_TIMESTAMP_NTZ TO_TIMESTAMP_TZ TO_VARCHAR TO_VARIANT TRIM TRY_CAST
  UNICODE UUID_STRING`.split(/\s+/),
);

async function copy(context: Context, cursor: Cursor): Promise<Result> {
  const { account, session } = context;
  const table = account.catalog.table(cursor.name(), session);
  const names = cursor.take('(') ? cursor.list(() => `"${cursor.identifier().replaceAll('"', '""')}"`) : [];
  const { select, location } = readSource(context, cursor);
  const options = cursor.options(OPTIONS);
  cursor.end();
  if ((formatType(options) ?? location.stage.format) !== 'AVRO') throw unsupported('file formats other than Avro');
  if (!/^ABORT_STATEMENT$/i.test(String(options.get('ON_ERROR') ?? 'ABORT_STATEMENT')))
    throw unsupported('this ON_ERROR');
  requireWarehouse(session);
  await location.stage.fetch(location.path);
  const paths = chooseFiles(location, options);

  const draft = await account.transactions.forAppend(session, table);
  const insert = `INSERT INTO T ${names.length > 0 ? `(${names})` : ''} SELECT ${select} FROM S`;
  const target = { relation: draft.rows, columns: table.columns };
  const { sql, fields } = await translateFor(session, insert, [{ relation: 'staged', columns: [] }], target, true);

  const fresh = new Set<string>();
  const rows: (string | bigint | null)[][] = [];
  const columns = fields.map(({ scalar }, at) => `F${at} ${scalar ? 'VARCHAR' : 'JSON'}`);
  await account.storage.run(`CREATE OR REPLACE TABLE staged (${[...columns, 'present BOOLEAN']})`);
  for (const path of paths) {
    const content = readFileSync(location.stage.file(path));
    const url = location.stage.url(path);
    const identity = `${url} ${checksum(content)}`;
    const seen = draft.loaded.has(identity) || (!draft.whole && table.loaded.has(identity));
    if (seen && !flag(options, 'FORCE', false)) {
      if (options.has('FILES')) rows.push([url, 'LOAD_SKIPPED', 0n, 0n, null, 1n, 'File was loaded before.']);
      continue;
    }
    const count = await stageRecords(context, content, fields, fresh.size === 0 ? (context.options.skipRows ?? 0) : 0);
    rows.push([url, 'LOADED', count, count, 1n, 0n, null]);
    fresh.add(identity);
  }
  await account.storage.run(`${sql}; DROP TABLE staged`);
  for (const identity of fresh) draft.loaded.add(identity);
  if (flag(options, 'PURGE', false)) for (const path of paths) location.stage.remove(path);
  return rows.length > 0 ? grid(RESULT_COLUMNS, rows) : status('Copy executed with 0 files processed.');
}

function readSource(context: Context, cursor: Cursor): { select: string; location: Location } {
  cursor.expect('FROM');
  if (!cursor.take('( SELECT')) return { select: '$1', location: readLocation(context, cursor) };
  const tokens: Token[] = [];
  while (!cursor.take('FROM')) tokens.push(cursor.next());
  checkTransform(tokens);
  const location = readLocation(context, cursor);
  if (!cursor.sees(')')) cursor.identifier();
  if (!cursor.take(')'))
    throw new SnowflakeError('002098', 'COPY statement only supports simple SELECT from stage statements for import.');
  const select = cursor.sql.slice(tokens[0]?.start, tokens.at(-1)?.end);
  return { select: select.replaceAll('METADATA$START_SCAN_TIME', 'CURRENT_TIMESTAMP'), location };
}

function checkTransform(tokens: Token[]): void {
  for (const [at, token] of tokens.entries()) {
    const isType = isSyntax(tokens[at - 1], '::') || isSyntax(tokens[at - 1], 'AS');
    const isCall =
      token.kind === 'word' &&
      isSyntax(tokens[at + 1], '(') &&
      !/^(CASE|WHEN|THEN|ELSE|AND|OR|NOT|IN)$/.test(token.value);
    if (isSyntax(token, '*') || (isCall && !isType && !TRANSFORM_FUNCTIONS.has(token.value))) {
      throw new SnowflakeError('002300', `Function '${token.value}' not supported within a COPY`);
    }
  }
}

function chooseFiles(location: Location, options: Options): string[] {
  const files = options.get('FILES');
  if (!Array.isArray(files)) return matchingFiles(location, options);
  if (files.length > MAX_FILES)
    throw new SnowflakeError('001008', `FILES lists ${files.length} files, more than ${MAX_FILES}.`);
  const present = new Set(location.stage.list());
  // On an external stage, no slash is put between the path and a file's name.
  const folder = location.stage instanceof ExternalStage ? location.path : location.path.replace(/[^/]$/, '$&/');
  const paths = [...new Set(files.map((file) => folder + file))];
  const absent = paths.find((path) => !present.has(path));
  if (absent) throw new SnowflakeError('091016', `Remote file '${location.stage.url(absent)}' was not found.`);
  return paths;
}

/** Appends a file's records to the table `staged`, but for the first `skip`, and counts them. */
async function stageRecords(
  { account }: Context,
  content: Buffer,
  fields: StagedField[],
  skip: number,
): Promise<bigint> {
  const appender = await account.storage.connection.createAppender('staged');
  let count = -skip;
  try {
    await readAvro(content, (record) => {
      if (++count <= 0) return;
      for (const field of fields) {
        const text = fieldText(record, field);
        if (text === null) appender.appendNull();
        else appender.appendVarchar(text);
      }
      appender.appendBoolean(true);
      appender.endRow();
    });
  } finally {
    appender.closeSync();
  }
  return BigInt(Math.max(count, 0));
}

function fieldText(record: unknown, { path, scalar }: StagedField): string | null {
  let value = record;
  for (const step of path) {
    value = value && typeof value === 'object' && Object.hasOwn(value, step) ? Reflect.get(value, step) : undefined;
  }
  if (value === undefined || (value === null && scalar)) return null;
  if (Buffer.isBuffer(value)) value = value.toString('hex').toUpperCase();
  return scalar && typeof value !== 'object' ? String(value) : parseJson(stringify(value) ?? '', true);
}
