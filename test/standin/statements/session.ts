import { SnowflakeError } from '../errors.ts';
import { setParameter } from '../parameters.ts';
import { grid, type Result, status } from '../results.ts';
import type { Session } from '../session.ts';
import type { Cursor } from '../tokens.ts';
import type { Commands, Context } from './context.ts';

export const sessionCommands: Commands = {
  BEGIN: begin,
  'START TRANSACTION': begin,
  COMMIT: (context, cursor) => finish(context, cursor, 'commit'),
  ROLLBACK: (context, cursor) => finish(context, cursor, 'rollback'),
  'ALTER SESSION': alterSession,
  USE: use,
  'SELECT SYSTEM$ABORT_TRANSACTION (': abortTransaction,
  'SELECT SYSTEM$CANCEL_ALL_QUERIES (': (context, cursor) => {
    namedSession(context, cursor);
    return grid(['SYSTEM$CANCEL_ALL_QUERIES'], [['0 cancelled.']]);
  },
  'SELECT SYSTEM$ABORT_SESSION (': (context, cursor) => {
    const victim = namedSession(context, cursor);
    // It ends at once, and is cleaned up after this statement has finished.
    void context.account.endSession(victim);
    return grid(['SYSTEM$ABORT_SESSION'], [[`session [${victim.id}] terminated.`]]);
  },
};

function namedSession({ account, session }: Context, cursor: Cursor): Session {
  const id = cursor.next('word').value;
  cursor.expect(')');
  cursor.end();
  const named = [...account.sessions].find((other) => String(other.id) === id && other.user === session.user);
  if (!named) throw new SnowflakeError('002043', 'Object does not exist, or operation cannot be performed.');
  return named;
}

function begin({ account, session }: Context, cursor: Cursor): Result {
  cursor.take('WORK', 'TRANSACTION');
  const name = cursor.take('NAME') && cursor.identifier();
  cursor.end();
  account.transactions.begin(session, name);
  return status();
}

async function finish({ account, session }: Context, cursor: Cursor, how: 'commit' | 'rollback'): Promise<Result> {
  cursor.take('WORK');
  cursor.end();
  await account.transactions[how](session);
  return status();
}

async function alterSession({ account, session }: Context, cursor: Cursor): Promise<Result> {
  const changes = new Map<string, string | undefined>();
  if (cursor.expect('SET', 'UNSET') === 'SET') {
    for (const [name, value] of cursor.options()) changes.set(name, String(value));
  } else {
    do changes.set(cursor.identifier(), undefined);
    while (cursor.take(','));
  }
  cursor.end();
  const parameters = { ...session.parameters };
  for (const [name, value] of changes) setParameter(parameters, name, value);
  if (changes.has('AUTOCOMMIT')) await account.transactions.commit(session);
  Object.assign(session.parameters, parameters);
  return status();
}

function use({ account, session }: Context, cursor: Cursor): Result {
  const kind = cursor.take('WAREHOUSE', 'ROLE', 'SCHEMA', 'DATABASE') ?? 'DATABASE';
  const name = cursor.name();
  cursor.end();
  const last = name.at(-1) ?? '';
  const database = kind === 'SCHEMA' ? (name.at(-2) ?? session.database ?? '') : last;
  const schemas = account.catalog.databases.get(database);
  if (kind === 'ROLE') session.role = last;
  else if (kind === 'WAREHOUSE' && account.warehouses.has(last)) session.warehouse = last;
  else if (kind === 'DATABASE' && schemas) Object.assign(session, { database, schema: 'PUBLIC' });
  else if (kind === 'SCHEMA' && schemas?.has(last)) Object.assign(session, { database, schema: last });
  else throw new SnowflakeError('002043', 'Object does not exist, or operation cannot be performed.');
  return status();
}

async function abortTransaction({ account, session }: Context, cursor: Cursor): Promise<Result> {
  const id = cursor.next('word', 'string').value;
  cursor.expect(')');
  const name = cursor.take('AS') ? cursor.identifier() : `SYSTEM$ABORT_TRANSACTION(${id})`;
  cursor.end();
  const victim = [...account.transactions.open].find((transaction) => String(transaction.id) === id)?.session;
  const allowed = victim && (victim.user === session.user || session.role === 'ACCOUNTADMIN');
  if (allowed) await account.transactions.rollback(victim);
  return grid([name], [[`${allowed ? 'Aborted' : 'Could not abort'} transaction id: ${id}`]]);
}
