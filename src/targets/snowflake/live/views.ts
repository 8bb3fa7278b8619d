import type { Connection } from '../../../core/connection.ts';
import { digestOf } from '../../../core/digest.ts';
import { FirnError } from '../../../core/error.ts';
import type { Log } from '../../../core/log.ts';
import type { Target } from '../../../core/target.ts';
import { displayName, type TableName, type TargetTable } from '../../../core/target-table.ts';
import type { OwnObject } from '../../../core/teardown.ts';
import { substitute } from '../../../schema/names.ts';
import { quote } from '../../../sql/engine.ts';
import type { OwnTables } from '../../../sql/own-tables.ts';
import { recordsOf } from '../../../sql/script.ts';
import { beforeReplacing } from '../governance/views.ts';
import { mayHavePolicy } from '../governance/visibility.ts';
import { keepsPresentRows, obstacleToView, shapeOf } from './shape.ts';
import { liveQuery } from './sql.ts';

const LONGEST_NAME = 255;

interface WantedView {
  readonly table: TargetTable;
  readonly name: TableName;
  readonly comment: string;
  readonly query: string;
}

/** The comment of each table and view in a schema, by name. */
type Listing = ReadonlyMap<string, string>;

/** Makes, replaces and drops the `_LIVE` views. A view's comment says whose it is and what it was made from. */
export class ViewDefinitions {
  readonly #target: Pick<Target, 'query'>;
  readonly #own: OwnTables;
  readonly #log: Log;
  readonly #signature: string;
  readonly #warned = new Set<string>();
  /** Each schema in which there may be a view. */
  readonly #schemas = new Map<string, TableName>();

  constructor(target: Pick<Target, 'query'>, own: OwnTables, pipeline: string, log: Log) {
    this.#target = target;
    this.#own = own;
    this.#log = log;
    this.#signature = `Live view of firn's pipeline ${pipeline}: `;
  }

  /**
   * When it returns, every view that is left is up to date: an outdated one would miss its table's changes in silence.
   * With `looksForPolicies` it looks at every table for them, and otherwise only at those whose view it has to make.
   */
  async reconcile(tables: readonly TargetTable[], looksForPolicies: boolean): Promise<void> {
    for (const { name } of tables) this.#schemas.set(this.#schemaOf(name), name);
    for (const [schema, inSchema] of this.#schemas) {
      const listing = await this.#list(schema);
      const here = tables.filter(({ name }) => this.#schemaOf(name) === schema && listing.has(name.name));
      const kept = new Set<string>();
      for (const view of here.flatMap((table) => this.#wanted(table) ?? [])) {
        if (await this.#ensure(view, listing, looksForPolicies)) kept.add(view.name.name);
      }
      for (const [name, comment] of listing) {
        if (!comment.startsWith(this.#signature) || kept.has(name)) continue;
        await this.#object('VIEW', { ...inSchema, name }).drop();
      }
    }
  }

  /** Those of the views, the edge and the journal that exist. */
  async ownObjects(tables: readonly TargetTable[]): Promise<OwnObject[]> {
    const [edge, journal] = [this.#own.name('EDGE'), this.#own.name('JOURNAL')];
    const objects: OwnObject[] = [];
    for (const [schema, inSchema] of new Map(tables.map(({ name }) => [this.#schemaOf(name), name]))) {
      for (const [name, comment] of await this.#list(schema))
        if (comment.startsWith(this.#signature)) objects.push(this.#object('VIEW', { ...inSchema, name }));
    }
    const own = await this.#list(this.#schemaOf(journal));
    if (own.has(edge.name)) objects.push(this.#object('VIEW', edge));
    if (own.has(journal.name)) objects.push(this.#object('TABLE', journal));
    return objects;
  }

  #object(kind: 'VIEW' | 'TABLE', name: TableName): OwnObject {
    const drop = () => this.#target.query(`DROP ${kind} IF EXISTS ${this.#own.dialect.table(name)}`);
    return { name: displayName(name), drop };
  }

  /** Returns whether the view is there and up to date. */
  async #ensure(view: WantedView, listing: Listing, looksForPolicies: boolean): Promise<boolean> {
    const { dialect } = this.#own;
    const { table, name, comment, query } = view;
    const found = listing.get(name.name);
    if (found !== undefined && !found.startsWith(this.#signature))
      return this.#goesWithout(table, `${displayName(name)} exists, and is not this pipeline's`);
    if (found === comment && !looksForPolicies) return true;
    const session: Connection = { run: (sql) => this.#target.query(sql), close: async () => {} };
    if (await mayHavePolicy(session, dialect, table.name))
      return this.#goesWithout(
        table,
        'it may have a policy, which would not cover the changes that are not merged yet',
      );
    if (found === comment) return true;

    const restoreComments = found === undefined ? undefined : await beforeReplacing(dialect)(this.#target, name);
    const create = `CREATE OR REPLACE VIEW ${dialect.table(name)} COPY GRANTS COMMENT = ${dialect.literal(comment)} AS ${query}`;
    try {
      await this.#target.query(create);
      await restoreComments?.();
    } catch (error) {
      if (!(error instanceof FirnError) || error.retry) throw error;
      return this.#goesWithout(table, error.message);
    }
    this.#log.info({ table: displayName(name) }, 'the live view is defined');
    return true;
  }

  #wanted(table: TargetTable): WantedView | undefined {
    const obstacle = keepsPresentRows(table) && obstacleToView(table);
    if (obstacle) this.#goesWithout(table, obstacle);
    const shape = shapeOf(table);
    if (!shape) return undefined;
    const query = liveQuery(this.#own, table, shape);
    const full = `${table.name.name}_LIVE`;
    const name = { ...table.name, name: full.length > LONGEST_NAME ? substitute(full.slice(0, 200), full) : full };
    return { table, name, query, comment: this.#signature + digestOf(query, 16) };
  }

  #goesWithout({ id, name }: TargetTable, reason: string): false {
    if (!this.#warned.has(id + reason))
      this.#log.warn({ table: displayName(name), reason }, 'this table has no live view');
    this.#warned.add(id + reason);
    return false;
  }

  async #list(schema: string): Promise<Listing> {
    const listed = await this.#target.query(`SHOW OBJECTS IN SCHEMA ${schema}`).then(recordsOf, (error) => {
      if (error instanceof FirnError && error.code === 'SNOWFLAKE_NOT_FOUND') return [];
      throw error;
    });
    return new Map(listed.map(({ name, comment }) => [name ?? '', comment ?? '']));
  }

  #schemaOf({ database, schema }: TableName): string {
    return `${quote(database ?? this.#own.dialect.rules.database ?? '')}.${quote(schema)}`;
  }
}
