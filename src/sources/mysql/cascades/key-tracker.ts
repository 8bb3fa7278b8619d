import { type TokenReader, UnsupportedSqlError } from '../../formats/sql-tokens.ts';
import type { LiveTable, MysqlCatalog } from '../catalog.ts';
import type { MysqlDefinition } from '../definition.ts';
import { type Name, sqlName } from '../names.ts';
import type { TableRename } from '../sql/statement.ts';
import type { MysqlTable } from '../table.ts';
import type { MysqlTables } from '../tables.ts';
import { type ForeignKey, parseForeignKey, signatureOf } from './foreign-keys.ts';
import { type CascadeGraph, reachOf } from './graph.ts';

const isOwn = ({ child }: ForeignKey) => child === undefined;

/** Keeps the foreign keys in the tables' definitions as they are at the stream's position. */
export class ForeignKeyTracker {
  readonly #tables: MysqlTables;
  readonly #catalog: MysqlCatalog;

  constructor(tables: MysqlTables, catalog: MysqlCatalog) {
    this.#tables = tables;
    this.#catalog = catalog;
  }

  /** Follows the clauses of an ALTER TABLE that add or drop a key. The table need not be selected. */
  alter(name: Name, clauses: readonly TokenReader[]): void {
    if (this.#catalog.logsCascades) return;
    for (const clause of clauses.map((each) => each.copy())) {
      const cascades = clause.has('REFERENCES') && (clause.has('CASCADE') || clause.has('SET NULL'));
      if (clause.take('DROP FOREIGN KEY', 'DROP CONSTRAINT')) this.#drop(name, clause);
      else if (cascades && !this.#add(name, clause))
        this.#copyWithDescendants(sqlName(name), `${sqlName(name)} got a foreign key that cascades`);
    }
  }

  /** Call it when a table has been altered, with its definition from before. */
  renameColumns(tracked: MysqlTable, old: MysqlDefinition): void {
    const renamed = (name: string) => {
      const id = old.columns.find((column) => column.name.toLowerCase() === name)?.id;
      return tracked.definition.columns.find((column) => column.id === id)?.name.toLowerCase() ?? name;
    };
    this.#rewrite((key, holder) => ({
      ...key,
      columns: (key.child ?? holder.key) === tracked.key ? key.columns.map(renamed) : key.columns,
      referenced: key.parent === tracked.key ? key.referenced.map(renamed) : key.referenced,
    }));
  }

  /** Call it before the tables take their new names. */
  renameTables(moves: readonly TableRename[]): void {
    const ids = moves.map((move) => move.map((name) => sqlName(this.#catalog.fold(name))) as [string, string]);
    const moved = (id: string) => ids.reduce((now, [from, to]) => (now === from ? to : now), id);
    this.#rewrite((key, holder) => ({
      ...key,
      // The server renames the keys that it has named after their table.
      name: moved(holder.key) === holder.key ? key.name : undefined,
      child: key.child && moved(key.child),
      parent: moved(key.parent),
    }));
  }

  /** Checks a table's keys against the catalog, which the stream has reached. */
  compare(tracked: MysqlTable, { foreignKeys: live = [] }: LiveTable, graph: CascadeGraph): void {
    const known = tracked.definition.foreignKeys ?? [];
    if (JSON.stringify(known) === JSON.stringify(live)) return;
    const outline = (keys: readonly ForeignKey[]) =>
      String(keys.flatMap((key) => (isOwn(key) ? signatureOf('', key) + key.collations : [])).sort());
    const hasNewAncestor = live.some((key) => key.child !== undefined && !graph.edgeOf(key.child, key));
    if (outline(known) !== outline(live) || hasNewAncestor)
      this.#copyWithDescendants(
        tracked.key,
        `the foreign keys that lead to ${tracked.key} are not as the log left them`,
      );
    else setKeys(tracked, live);
  }

  /** Returns false if firn does not know all that the new key can do. */
  #add(name: Name, clause: TokenReader): boolean {
    const tracked = this.#tables.named(name);
    if (!isConfirmed(tracked) || !clause.take('ADD')) return false;
    const parsed = this.#parse(name, clause);
    if (!parsed || !isConfirmed(this.#tables.get(parsed.parent))) return false;
    const { parentName: _, ...key } = parsed;
    const { columns, foreignKeys = [] } = tracked.definition;
    // The log does not tell a column's collation.
    const holdsNoText = (wanted: string) => columns.some((each) => each.name.toLowerCase() === wanted && !each.charset);
    if (!key.columns.every(holdsNoText)) return false;
    setKeys(tracked, [...foreignKeys, { ...key, collations: key.columns.map(() => null) }]);
    return true;
  }

  #parse({ schema }: Name, clause: TokenReader): ReturnType<typeof parseForeignKey> {
    try {
      return parseForeignKey(clause, schema, (name) => this.#catalog.fold(name));
    } catch (error) {
      if (error instanceof UnsupportedSqlError) return undefined;
      throw error;
    }
  }

  #drop(name: Name, clause: TokenReader): void {
    const tracked = this.#tables.named(name);
    const keys = tracked?.definition.foreignKeys ?? [];
    if (!tracked || !keys.some(isOwn)) return;
    clause.take('IF EXISTS');
    const dropped = keys.find((key) => isOwn(key) && key.name === clause.peek?.text.toLowerCase());
    const mayBeUnnamed = keys.some((key) => isOwn(key) && key.name === undefined);
    if (dropped && tracked.isFollowing) setKeys(tracked, keys.toSpliced(keys.indexOf(dropped), 1));
    else if (dropped || mayBeUnnamed) tracked.requireSnapshot('one of its constraints was dropped');
  }

  #copyWithDescendants(id: string, reason: string): void {
    const edges = this.#tables.cascadeGraph.named(id)?.toChildren ?? [];
    const below = [...reachOf(edges, 'delete'), ...reachOf(edges, 'update')];
    for (const key of new Set([id, ...below.map((node) => node.id)])) this.#tables.get(key)?.requireSnapshot(reason);
  }

  #rewrite(change: (key: ForeignKey, holder: MysqlTable) => ForeignKey): void {
    for (const holder of this.#tables.all) {
      const keys = holder.definition.foreignKeys;
      const next = keys?.map((key) => change(key, holder));
      if (next && JSON.stringify(next) !== JSON.stringify(keys)) setKeys(holder, next);
    }
  }
}

function setKeys(tracked: MysqlTable, foreignKeys: readonly ForeignKey[]): void {
  tracked.redefine({ ...tracked.definition, foreignKeys });
}

/** Whether the target has its rows, so that cascades can be worked out from them. */
function isConfirmed(tracked: MysqlTable | undefined): tracked is MysqlTable {
  return tracked?.state.kind === 'following' && !tracked.doubt;
}
