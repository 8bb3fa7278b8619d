import { qualifiedName } from '../../core/table.ts';
import { mysqlError } from './errors.ts';
import type { Occasion } from './evolution.ts';
import { sqlName } from './names.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import type { Statement } from './sql/statement.ts';

/** For how many milliseconds the list of views, triggers and functions is used. */
const FRESH = 1000;

/** Stops at a change in statement format, unless it cannot have reached a table that follows the stream. */
export class StatementGuard {
  readonly #scope: Scope;
  readonly #roster: Roster;
  #indirections = { names: new Set<string>(), readAt: 0 };

  constructor(scope: Scope, roster: Roster) {
    this.#scope = scope;
    this.#roster = roster;
  }

  async examine(statement: Statement, { query, sql, events }: Occasion): Promise<void> {
    const place = `${query.file}, offset ${query.offset}`;
    const { targets, mentions } = statement.kind === 'change' ? statement : { targets: [], mentions: undefined };
    const written = targets.flatMap((name) => this.#roster.get(this.#scope.catalog.fold(name)) ?? []);
    for (const replica of written) {
      if (replica.stale) continue;
      const { table } = replica;
      const error = mysqlError('MYSQL_STATEMENT', `a change to ${qualifiedName(table)} was logged as a statement`, {
        place,
        fix: `Run firn resync ${qualifiedName(table)}, and keep binlog_format=ROW in every session.`,
      });
      events.push({ kind: 'badRecord', error, raw: sql, table });
      // Should the record be set aside, only a copy can show what it did.
      replica.freeze('a change to it was logged as a statement');
    }
    if (this.#roster.all.every(({ stale }) => stale)) return;
    const known = mentions && (await this.#indirect());
    const through = mentions?.find((name) => known?.has(sqlName(name).toLowerCase()));
    if (mentions && !through) return;
    const message = through
      ? `a change was logged as a statement, and may have reached any table through ${qualifiedName(through)}`
      : 'the log holds a statement that firn does not know, and that may have changed any table';
    const fix = `Run firn skip ${query.file}:${query.offset}, then firn verify --repair. Keep binlog_format=ROW in every session.`;
    events.push({ kind: 'badRecord', error: mysqlError('MYSQL_STATEMENT', message, { place, fix }), raw: sql });
  }

  async #indirect(): Promise<Set<string>> {
    if (Date.now() - this.#indirections.readAt > FRESH) {
      this.#indirections = { names: await this.#scope.catalog.indirections(), readAt: Date.now() };
    }
    return this.#indirections.names;
  }
}
