import type { Clock } from '../../core/clock.ts';
import type { Connection } from '../../core/connection.ts';
import type { TableName } from '../../core/target-table.ts';
import type { Dialect } from '../../sql/engine.ts';
import { DRAFT_SUFFIX } from '../../sql/own-tables.ts';
import type { Cloner, PassFence } from '../../sql/shadows/replacer.ts';
import { bodyOf, declarationsOf, UNKNOWN } from './governance/declared.ts';
import { declaredQuery, unlessRefused } from './governance/lookups.ts';
import { type Shown, show, showTable, showTablesLike } from './show.ts';

/** What SHOW TABLES tells and GET_DDL does not. Change tracking is on once a stream or a dynamic table reads the table. */
const SHOWN_PROPERTIES = [
  'kind',
  'owner',
  'cluster_by',
  'change_tracking',
  'search_optimization',
  'enable_schema_evolution',
  'is_iceberg',
  'is_hybrid',
];

const isEmpty = (table: Shown | undefined) => table?.rows === '0';

/**
 * Replaces a table with a clone of its shadow, which shares the shadow's storage. `CREATE OR REPLACE ... CLONE` is atomic,
 * and with `COPY GRANTS` it keeps the grants of the table that it replaces, which `SWAP` and `RENAME` do not. All else
 * comes from the cloned table. So a draft first gets the table's policies, tags and comments, and the table is replaced
 * only if the two are then defined alike.
 *
 * DDL is outside the fence, so a writer that has been replaced may still run these statements. Each draft therefore has a
 * name of its own. A writer passes the fence between making its draft and using it, and its successor drops that draft.
 */
export class SnowflakeCloner implements Cloner {
  readonly kind = 'clone';
  readonly #dialect: Dialect;
  readonly #clock: Clock;

  constructor(dialect: Dialect, clock: Clock) {
    this.#clock = clock;
    this.#dialect = dialect;
  }

  /** A transient table cannot be cloned to a permanent one. */
  async shadowKind(session: Connection, table: TableName): Promise<string> {
    const shown = await showTable(session, this.#dialect, table);
    return isEmpty(shown) && shown?.kind === 'TABLE' ? 'TABLE' : this.#dialect.transientTable;
  }

  async canClone(session: Connection, table: TableName, shadow: TableName): Promise<boolean> {
    const shown = await showTable(session, this.#dialect, table);
    return isEmpty(shown) && this.#withDraft(session, table, shadow, async () => true);
  }

  async clone(session: Connection, table: TableName, shadow: TableName, passFence: PassFence): Promise<boolean> {
    await this.#dropEarlierDrafts(session, shadow, passFence);
    return this.#withDraft(session, table, shadow, async (draft, create) => {
      await passFence();
      return runsAll(session, [`${create} ${this.#dialect.table(table)} CLONE ${draft} COPY GRANTS`]);
    });
  }

  async #dropEarlierDrafts(session: Connection, shadow: TableName, passFence: PassFence): Promise<void> {
    const drafts = await showTablesLike(session, this.#dialect, { ...shadow, name: `${shadow.name}${DRAFT_SUFFIX}%` });
    // If this writer is still the owner, none of them is a successor's.
    if (drafts.length > 0) await passFence();
    for (const { name } of drafts)
      await session.run(`DROP TABLE IF EXISTS ${this.#dialect.table({ ...shadow, name: name ?? '' })}`);
  }

  /** Calls `use` if a clone of the shadow can be made just like the table. The shadow itself gets no policy. */
  async #withDraft(
    session: Connection,
    table: TableName,
    shadow: TableName,
    use: (draft: string, create: string) => Promise<boolean>,
  ): Promise<boolean> {
    const dialect = this.#dialect;
    const [shown, shownShadow] = [await showTable(session, dialect, table), await showTable(session, dialect, shadow)];
    if (SHOWN_PROPERTIES.some((property) => shown?.[property] !== shownShadow?.[property])) return false;
    const ddl = await this.#ddlOf(session, table);
    if (ddl === undefined || UNKNOWN.test(ddl)) return false;

    const draftName = { ...shadow, name: `${shadow.name}${DRAFT_SUFFIX}_${this.#clock.uniqueId().toUpperCase()}` };
    const draft = dialect.table(draftName);
    const create = `CREATE OR REPLACE ${shown?.kind === 'TRANSIENT' ? dialect.transientTable : 'TABLE'}`;
    const changes = [...declarationsOf(ddl), ...(await this.#parametersOf(session, table))];
    const isAlike =
      (await runsAll(session, [
        `${create} ${draft} CLONE ${dialect.table(shadow)}`,
        ...changes.map((change) => `ALTER TABLE ${draft} ${change}`),
      ])) && bodyOf((await this.#ddlOf(session, draftName)) ?? '') === bodyOf(ddl);
    const isDone = isAlike && (await use(draft, create));
    await session.run(`DROP TABLE IF EXISTS ${draft}`);
    return isDone;
  }

  async #ddlOf(session: Connection, table: TableName): Promise<string | undefined> {
    return (await unlessRefused(session, declaredQuery(this.#dialect, table)))?.rows[0]?.[0] ?? undefined;
  }

  /** The clauses of ALTER TABLE for what is set on the table itself, such as its days of Time Travel. */
  async #parametersOf(session: Connection, table: TableName): Promise<string[]> {
    const parameters = await show(session, `SHOW PARAMETERS IN TABLE ${this.#dialect.table(table)}`);
    return parameters
      .filter(({ level }) => level === 'TABLE')
      .map(({ key, value, type }) => `SET ${key} = ${type === 'STRING' ? this.#dialect.literal(value ?? '') : value}`);
  }
}

/** Stops at the first statement that Snowflake refuses, and then returns false. */
async function runsAll(session: Connection, statements: readonly string[]): Promise<boolean> {
  for (const sql of statements) if (!(await unlessRefused(session, sql))) return false;
  return true;
}
