import { qualifiedName } from '../../core/table.ts';
import type { MysqlContext } from './context.ts';
import { mysqlError } from './errors.ts';
import type { LoggedStatement } from './evolution.ts';
import { Indirections } from './indirections.ts';
import { sqlName } from './names.ts';
import type { Statement } from './sql/statement.ts';
import type { MysqlTables } from './tables.ts';

/** For how many milliseconds the list of views, triggers and functions is used. */
const CACHE_MS = 1000;

/** Stops at a change in statement format, unless it cannot have reached a table that follows the stream. */
export class StatementGuard {
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;
  #indirections: { readonly known: Indirections; readonly readAt: number } | undefined;

  constructor(context: MysqlContext, tables: MysqlTables) {
    this.#context = context;
    this.#tables = tables;
  }

  async examine(statement: Statement, { query, sql, events }: LoggedStatement): Promise<void> {
    const place = `${query.file}, offset ${query.offset}`;
    const { targets, mentions } = statement.kind === 'change' ? statement : { targets: [], mentions: undefined };
    const written = targets.flatMap((name) => this.#tables.named(this.#context.catalog.fold(name)) ?? []);
    for (const tracked of written) {
      if (tracked.needsSnapshot) continue;
      const { table } = tracked;
      const error = mysqlError('MYSQL_STATEMENT', `a change to ${qualifiedName(table)} was logged as a statement`, {
        place,
        fix: `Run firn resync ${qualifiedName(table)}, and keep binlog_format=ROW in every session.`,
      });
      events.push({ kind: 'badRecord', error, raw: sql, table });
      // Should the record be set aside, only a copy can show what it did.
      tracked.requireSnapshot('a change to it was logged as a statement');
    }
    if (this.#tables.all.every(({ needsSnapshot }) => needsSnapshot)) return;
    const known = mentions && (await this.#indirect());
    const through = targets.find((name) => known?.hasTrigger(name)) ?? mentions?.find((name) => known?.runsCode(name));
    if (known && !through) {
      const hidden = targets.find((name) => !known.showsTriggersOf(name));
      const reason = hidden && `a statement in the log changed ${sqlName(hidden)}, whose triggers the user may not see`;
      if (reason) for (const tracked of this.#tables.all) tracked.requireSnapshot(reason);
      return;
    }
    const message = through
      ? `a change was logged as a statement, and may have reached any table through ${qualifiedName(through)}`
      : 'the log holds a statement that firn does not know, and that may have changed any table';
    const fix = `Run firn skip ${query.file}:${query.offset}, then firn verify --repair. Keep binlog_format=ROW in every session.`;
    events.push({ kind: 'badRecord', error: mysqlError('MYSQL_STATEMENT', message, { place, fix }), raw: sql });
  }

  async #indirect(): Promise<Indirections> {
    const { clock, catalog } = this.#context;
    if (!this.#indirections || clock.now() - this.#indirections.readAt > CACHE_MS) {
      this.#indirections = { known: await Indirections.read(catalog.connection), readAt: clock.now() };
    }
    return this.#indirections.known;
  }
}
