import type { Name } from '../names.ts';
import { type Dialect, tokensOf, Unreadable, Words } from './tokens.ts';

export type Move = readonly [from: Name, to: Name];

/** A statement that makes, changes or removes tables. */
export type TableStatement =
  | { readonly kind: 'create'; readonly table: Name; readonly ifAbsent: boolean }
  | { readonly kind: 'truncate'; readonly table: Name }
  | { readonly kind: 'drop'; readonly tables: readonly Name[] }
  | { readonly kind: 'dropDatabase'; readonly schema: string }
  | { readonly kind: 'rename'; readonly moves: readonly Move[] }
  | {
      readonly kind: 'alter';
      readonly table: Name;
      readonly clauses: readonly Words[];
      readonly renamed?: Name;
      /** With IGNORE, which deletes the rows that stand in its way. */
      readonly lossy?: boolean;
    }
  /** It may have changed the rows of these tables, in a way that only a copy can show. */
  | { readonly kind: 'disturb'; readonly tables: readonly Name[] };

export type Statement =
  | TableStatement
  | { readonly kind: 'harmless' | 'unknown' }
  | { readonly kind: 'savepoint' | 'rollbackTo'; readonly name: string }
  /** A change in statement format. `mentions` may hold views, functions and tables with triggers. */
  | { readonly kind: 'change'; readonly targets: readonly Name[]; readonly mentions: readonly Name[] };

const HARMLESS = { kind: 'harmless' } as const;
const UNKNOWN = { kind: 'unknown' } as const;
const PRIORITIES = ['LOW_PRIORITY', 'HIGH_PRIORITY', 'DELAYED', 'IGNORE', 'INTO'];

/** What a statement in the log does to tables. `database` is its session's default. */
export function statementOf(sql: string, database: string, dialect: Dialect): Statement {
  const words = new Words(tokensOf(sql, dialect)).until(';');
  try {
    if (words.take('SET STATEMENT')) {
      words.until('FOR');
      words.expect('FOR');
    }
    return words.done ? HARMLESS : read(words, database);
  } catch (error) {
    if (error instanceof Unreadable) return UNKNOWN;
    throw error;
  }
}

function read(words: Words, database: string): Statement {
  const change = (targets: () => Name[]): Statement => ({
    kind: 'change',
    mentions: words.mentions(database),
    targets: targets(),
  });
  const verb = words.keyword;
  words.next();
  switch (verb) {
    case 'SAVEPOINT':
      return { kind: 'savepoint', name: words.identifier().toLowerCase() };
    case 'ROLLBACK':
      words.expect('TO');
      return { kind: 'rollbackTo', name: words.identifier().toLowerCase() };
    case 'CREATE':
      return create(words, database);
    case 'ALTER':
      return alter(words, database);
    case 'DROP':
      return drop(words, database);
    case 'TRUNCATE':
      words.take('TABLE');
      return { kind: 'truncate', table: words.table(database) };
    case 'RENAME':
      if (words.take('USER')) return HARMLESS;
      words.expect('TABLE', 'TABLES');
      words.take('IF EXISTS');
      return { kind: 'rename', moves: words.list().map((pair) => move(pair, database)) };
    case 'REPAIR':
      return { kind: 'disturb', tables: words.mentions(database) };
    case 'LOAD':
      words.until('INTO');
      words.expect('INTO TABLE');
      return change(() => [words.table(database)]);
    case 'INSERT':
    case 'REPLACE':
      words.skipAll(...PRIORITIES);
      return change(() => [words.table(database)]);
    case 'UPDATE':
      return change(() => words.until('SET').mentions(database));
    case 'DELETE':
      return change(() => words.until('WHERE').mentions(database));
    case 'WITH':
      return change(() => words.mentions(database));
    case 'ANALYZE':
      // MariaDB also analyzes an UPDATE or a DELETE, by running it.
      return words.take('TABLE', 'TABLES') ? HARMLESS : UNKNOWN;
    case 'SET':
      return words.take('PASSWORD', 'DEFAULT ROLE') ? HARMLESS : UNKNOWN;
    default:
      return /^(GRANT|REVOKE|FLUSH|OPTIMIZE|RELEASE|(UN)?INSTALL)$/.test(verb) ? HARMLESS : UNKNOWN;
  }
}

function move(pair: Words, database: string): Move {
  const from = pair.table(database);
  skipWait(pair);
  pair.expect('TO');
  return [from, pair.table(database)];
}

function create(words: Words, database: string): Statement {
  const replaces = words.take('OR REPLACE');
  if (replaces && words.take('DATABASE', 'SCHEMA')) return { kind: 'dropDatabase', schema: words.identifier() };
  if (!words.take('TABLE')) return HARMLESS;
  const ifAbsent = words.take('IF NOT EXISTS') !== undefined;
  return { kind: 'create', table: words.table(database), ifAbsent };
}

function drop(words: Words, database: string): Statement {
  const object = words.take('TABLE', 'TABLES', 'DATABASE', 'SCHEMA', 'INDEX');
  if (!object) return HARMLESS;
  words.take('IF EXISTS');
  if (object.startsWith('TABLE')) return { kind: 'drop', tables: words.list().map((each) => each.table(database)) };
  if (object !== 'INDEX') return { kind: 'dropDatabase', schema: words.identifier() };
  const clause = new Words([{ kind: 'word', text: 'DROP' }, { kind: 'word', text: 'INDEX' }, words.next()]);
  words.expect('ON');
  return { kind: 'alter', table: words.table(database), clauses: [clause] };
}

function alter(words: Words, database: string): Statement {
  const lossy = words.skipAll('ONLINE', 'IGNORE').includes('IGNORE');
  if (!words.take('TABLE')) return HARMLESS;
  words.take('IF EXISTS');
  // These move rows between the table and another.
  if (['EXCHANGE PARTITION', 'CONVERT PARTITION', 'CONVERT TABLE'].some((phrase) => words.has(phrase))) {
    return { kind: 'disturb', tables: words.mentions(database) };
  }
  const table = words.table(database);
  skipWait(words);
  const clauses: Words[] = [];
  let renamed: Name | undefined;
  for (const clause of words.list()) {
    if (clause.keyword !== 'RENAME' || ['COLUMN', 'INDEX', 'KEY'].some((word) => clause.has(`RENAME ${word}`))) {
      clauses.push(clause);
      continue;
    }
    clause.skipAll('RENAME', 'TO', 'AS', '=');
    renamed = clause.table(database);
    if (!clause.done) clauses.push(clause);
  }
  return { kind: 'alter', table, clauses, renamed, lossy };
}

function skipWait(words: Words): void {
  if (words.take('WAIT', 'NOWAIT') === 'WAIT') words.next();
}
