import { parse, stringify } from 'lossless-json';
import type { Account } from '../account.ts';
import type { Table } from '../catalog.ts';
import { asSnowflakeError } from '../errors.ts';
import { translateFor } from '../statements/rows.ts';
import { type Column, plainColumn, spell, TEXT } from '../types.ts';
import { parseJson } from '../variant.ts';

export interface Matching {
  ignoresCase: boolean;
  binary: 'BASE64' | 'HEX';
  /** Load nothing if any row is bad. */
  skipsFile: boolean;
}

const isDocument = ({ type }: Column) => ['VARIANT', 'ARRAY', 'OBJECT'].includes(type.name);

/**
 * Loads lines of JSON as MATCH_BY_COLUMN_NAME does: in the account's time zone, with no warehouse, and dropping any field
 * that has no column. Call it inside `account.alone`.
 */
export async function loadLines(account: Account, table: Table, lines: string[], how: Matching) {
  const { storage, transactions } = account;
  const session = account.openSession({ user: 'SYSTEM' });
  storage.evaluation = { parameters: session.parameters, startedAt: Date.now() };
  const fields = table.columns.flatMap((_, at) => [plainColumn(`V${at}`, TEXT), plainColumn(`P${at}`, TEXT)]);
  const values = table.columns.map((column, at) => {
    const value = isDocument(column) ? `PARSE_JSON(V${at})` : `CAST(V${at} AS ${spell(column.type)})`;
    return column.default ? `IFF(P${at} IS NULL, CAST(${column.default} AS ${spell(column.type)}), ${value})` : value;
  });
  const errors: string[] = [];
  try {
    const target = { relation: (await transactions.forAppend(session, table)).rows, columns: table.columns };
    const source = { relation: 'arriving', columns: fields };
    const { sql } = await translateFor(session, `INSERT INTO T SELECT ${values} FROM S`, [source], target);
    // A failed load is split in half until the bad rows are found.
    const insert = async (some: string[]): Promise<void> => {
      try {
        const rows = some.map((line) => fieldsOf(line, table.columns, how));
        await storage.run(`CREATE OR REPLACE TABLE arriving (${fields.map(({ name }) => `${name} VARCHAR`)})`);
        const appender = await storage.connection.createAppender('arriving');
        for (const row of rows) {
          for (const text of row) text === null ? appender.appendNull() : appender.appendVarchar(text);
          appender.endRow();
        }
        appender.closeSync();
        await storage.run(sql);
      } catch (error) {
        if (some.length <= 1) return void errors.push(asSnowflakeError(error).message);
        await insert(some.slice(0, some.length >> 1));
        await insert(some.slice(some.length >> 1));
      }
    };
    await insert(lines);
    if (how.skipsFile && errors.length > 0) return { rows: 0, errors };
    await transactions.commit(session);
    return { rows: lines.length - errors.length, errors };
  } finally {
    await transactions.rollback(session);
    account.sessions.delete(session);
  }
}

/** For each column its text, and whether the line names it. */
function fieldsOf(line: string, columns: Column[], { ignoresCase, binary }: Matching): (string | null)[] {
  const fold = (name: string) => (ignoresCase ? name.toUpperCase() : name);
  const members = Object.entries(parse(parseJson(line, false) ?? '') as object);
  const row = new Map(members.map(([name, value]) => [fold(name), value]));
  return columns.flatMap((column) => {
    const value = row.get(fold(column.name));
    if (value === undefined) return [null, null];
    if (isDocument(column)) return [stringify(value) ?? null, 'Y'];
    if (value === null) return [null, 'Y'];
    const text = typeof value === 'string' ? value : (stringify(value) ?? '');
    const isBase64 = column.type.name === 'BINARY' && binary === 'BASE64';
    return [isBase64 ? Buffer.from(text, 'base64').toString('hex') : text, 'Y'];
  });
}
