import { conventionsOf } from '../core/conventions.ts';
import { idOfName, isNewId, nameOfId } from '../core/ddl.ts';
import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import type { Target } from '../core/target.ts';
import {
  displayName,
  type ExistingTable,
  type MappedColumn,
  type SourceRef,
  type TableName,
  type TargetTable,
} from '../core/target-table.ts';
import { ExistingTables } from './existing.ts';
import { digest, rulesUnder, schemaName, substitute, targetName } from './names.ts';
import { formerAfterManualChange } from './retyped.ts';
import type { SchemaPlan } from './schema-plan.ts';
import { modeOfExisting } from './system-columns.ts';
import { isTakenOver, requireSpellable } from './takeover.ts';
import { sameType } from './widen.ts';

export type TargetReader = Pick<Target, 'rules' | 'describe' | 'listTables' | 'hasRows' | 'query'>;

export interface Placed {
  readonly targetTable: TargetTable;
  /** The table existed before firn, which is using it for the first time. */
  readonly adopted: boolean;
  readonly renamedFrom?: TableName;
  /** The table that had its name was moved aside for it. */
  readonly displaces?: boolean;
}

/** Decides which target table a source table goes to, following renames and keeping apart names that collide. */
export class Placement {
  readonly #plan: SchemaPlan;
  readonly #target: TargetReader;
  readonly #log: Log;
  readonly #existing: ExistingTables;
  /** The ids of the tables whose definition has been read from the target. Each is read once, never polled. */
  readonly #synced = new Set<string>();

  constructor(plan: SchemaPlan, target: TargetReader, log: Log) {
    this.#plan = plan;
    this.#target = target;
    this.#log = log;
    this.#existing = new ExistingTables(plan, target);
  }

  /** The target table that a source table already goes to, if any. */
  of(table: Table): TargetTable | undefined {
    const [sourceRef, wanted] = [sourceRefOf(table), this.#wantedName(table)];
    const hasSource = (targetTable: TargetTable) => targetTable.sources.some((other) => isSameSource(other, sourceRef));
    return this.#plan.find((targetTable) => targetTable.wanted === wanted && hasSource(targetTable));
  }

  /** `replacing`: the table's rows are about to be copied, so it does not matter if its target table is gone. */
  async place(table: Table, replacing: boolean): Promise<Placed> {
    const sourceRef = sourceRefOf(table);
    const wanted = this.#wantedName(table);
    const known = this.of(table);
    const holder = this.#holderOfName(table, wanted);
    const isNameUnused = !holder?.sources.length;
    const getsNameBack = known?.displaced && isNameUnused;
    if (known && !getsNameBack)
      return { targetTable: await this.#addSource(known, sourceRef, replacing), adopted: false };

    const renamed = known ?? this.#underFormerName(sourceRef);
    // The source has another table under the same name now, as after swapping two tables by renames.
    const isSuccessor = holder?.sources.some(({ name, id }) => name === sourceRef.name && id !== sourceRef.id);
    const takesName = isSuccessor || ((renamed || table.ddl?.renamedFrom) && isNameUnused);
    if (holder && !takesName) {
      if (table.target?.exclusive) requireNoOtherSource(holder, sourceRef);
      return { targetTable: await this.#addSource(holder, sourceRef, replacing), adopted: false };
    }

    if (holder) await this.#displace(holder);
    if (!renamed) return { ...(await this.#create(table, sourceRef, wanted)), displaces: holder !== undefined };

    const targetTable = await this.#syncWithTarget(renamed, replacing);
    const name = await this.#freeName(table, wanted, targetTable);
    const moved = this.#plan.plan({ ...targetTable, name, wanted, displaced: undefined, sources: [sourceRef] });
    return { targetTable: moved, adopted: false, renamedFrom: targetTable.name };
  }

  endBatch(): void {
    this.#existing.endBatch();
  }

  /** The next `place` of this table reads its definition from the target again. */
  invalidate(table: Table): void {
    this.#synced.delete(this.of(table)?.id ?? '');
  }

  /** The source dropped the table, so the next one of its name may have its target table. */
  release(targetTable: TargetTable, table: Table): TargetTable {
    const sources = targetTable.sources.filter((other) => !isSameSource(other, sourceRefOf(table)));
    // Forget the column ids: in the next source table of this name they would stand for other columns.
    const mappedColumns = targetTable.mappedColumns.map((mappedColumn) =>
      mappedColumn.source ? { ...mappedColumn, source: { ...mappedColumn.source, id: undefined } } : mappedColumn,
    );
    return this.#plan.plan({ ...targetTable, sources, mappedColumns });
  }

  /** The target table whose only source is this table, from before the source renamed it. */
  #underFormerName({ name, route, id = idOfName(name) }: SourceRef): TargetTable | undefined {
    return this.#plan.find(
      ({ sources: [only, ...others] }) =>
        others.length === 0 && only?.id === id && only.route === route && only.name !== name,
    );
  }

  /** The target table that has the wanted name now. */
  #holderOfName(table: Table, wanted: string): TargetTable | undefined {
    const exact = this.#plan.find((targetTable) => targetTable.wanted === wanted && !targetTable.displaced);
    if (exact || !table.target?.name) return exact;
    // Rules that spell one target in two letter cases mean one table, unless the source's own names differ that way.
    const holder = this.#plan.named(this.#targetName(table));
    const name = sourceRefOf(table).name;
    const differsOnlyInCase = holder?.sources.some(
      (sourceRef) => sourceRef.name !== name && sourceRef.name.toUpperCase() === name.toUpperCase(),
    );
    // A table in the login's schema may be named with that schema or without.
    const isSameName =
      holder?.wanted.toUpperCase() === wanted.toUpperCase() ||
      (table.target.replicat && holder?.name.schema === this.#target.rules.loginSchema);
    return isSameName && !differsOnlyInCase ? holder : undefined;
  }

  async #addSource(stored: TargetTable, sourceRef: SourceRef, replacing: boolean): Promise<TargetTable> {
    const fromOtherCatalog = stored.sources.find(
      (other) =>
        other.name === sourceRef.name && other.catalog && sourceRef.catalog && other.catalog !== sourceRef.catalog,
    );
    if (fromOtherCatalog) {
      const both = `${fromOtherCatalog.catalog}.${fromOtherCatalog.name} and ${sourceRef.catalog}.${sourceRef.name}`;
      throw new FirnError('CATALOG_COLLISION', `${both} would both go to ${displayName(stored.name)}`);
    }
    const targetTable = await this.#syncWithTarget(stored, replacing);
    this.#plan.cancelDrop(targetTable.id);
    const at = targetTable.sources.findIndex((other) => isSameSource(other, sourceRef));
    const mixed = targetTable.mixed || (at >= 0 && targetTable.sources[at]?.route !== sourceRef.route) || undefined;
    return this.#plan.plan({
      ...targetTable,
      mixed,
      sources: at < 0 ? [...targetTable.sources, sourceRef] : targetTable.sources.with(at, sourceRef),
    });
  }

  /** Moves a table aside under a substitute name, so that another can take its name. */
  async #displace(holder: TargetTable): Promise<void> {
    const targetTable = await this.#syncWithTarget(holder, true);
    const name = { ...targetTable.name, name: substitute(targetTable.name.name, targetTable.id) };
    this.#plan.plan({ ...targetTable, name, displaced: true });
    const fields = { table: displayName(targetTable.name), keptAs: displayName(name) };
    this.#log.warn(fields, 'another source table has taken this name; the old rows are kept under a new one');
  }

  async #create(table: Table, sourceRef: SourceRef, wanted: string): Promise<Placed> {
    this.#requireNotTakenInError(table);
    const name = await this.#freeName(table, wanted);
    const existing = await this.#existing.find(name, table);
    if (!existing) requireSpellable(table);
    let id = digest(wanted, 12);
    while (this.#plan.has(id)) id = digest(id, 12);
    const targetTable: TargetTable = {
      id,
      name: existing?.name ?? name,
      wanted,
      sources: [sourceRef],
      mode: modeOfExisting(table, existing?.columns ?? []),
      ...(table.target?.conventions && { conventions: table.target.conventions }),
      mappedColumns: [],
      extras: existing?.columns ?? [],
      complete: false,
      key: [],
      primaryKey: existing?.primaryKey ?? [],
      ...(existing && isTakenOver(table, existing) && { takenOver: true }),
    };
    this.#synced.add(id);
    this.#plan.observe(targetTable, existing !== null);
    return { targetTable, adopted: existing !== null };
  }

  /** `log1` may have taken over `LOG_1` before firn could know of `log_1`, as a trail or a topic does not list its tables. */
  #requireNotTakenInError(table: Table): void {
    const holder = this.#plan.named(this.#targetName(table));
    const [other] = holder?.sources ?? [];
    if (!holder?.conventions || !other) return;
    const ownName = conventionsOf(holder).spell(JSON.parse(holder.wanted).at(-1));
    if (ownName.toUpperCase() === holder.name.name.toUpperCase()) return;
    const message = `${displayName(holder.name)} has the name of ${qualifiedName(table)}, but ${other.name} has taken it over`;
    const fix = `Give ${other.name} another target name, and run firn resync on both tables.`;
    throw new FirnError('TAKEOVER_UNCLEAR', message, { fix });
  }

  /** The table's name in the target, or a substitute if that is taken. `moving` is the table that is being renamed. */
  async #freeName(table: Table, wanted: string, moving?: TargetTable): Promise<TableName> {
    const name = this.#targetName(table);
    const holder = this.#plan.named(name);
    const foreign = moving && !holder && (await this.#existing.find(name, table));
    const taken = foreign || (holder && holder.id !== moving?.id);
    const free = taken ? { ...name, name: substitute(name.name, wanted) } : name;
    const usual = conventionsOf(table.target).spell(table.target?.name?.text ?? table.name);
    if (free.name.toUpperCase() !== usual.toUpperCase()) {
      this.#log.warn({ table: qualifiedName(table), storedAs: displayName(free) }, 'the target cannot take this name');
    }
    return free;
  }

  /** Reads the table's definition from the target, once, and takes in what was changed there by hand. */
  async #syncWithTarget(stored: TargetTable, replacing: boolean): Promise<TargetTable> {
    // Until its deferred DDL has run, the target differs from the stored definition in ways that nobody made by hand.
    if (this.#plan.retryDeferredDdl(stored)) this.#synced.add(stored.id);
    if (this.#synced.has(stored.id)) return stored;
    const existing = await this.#target.describe(stored.name);
    if (!existing && !replacing) throw new FirnError('TABLE_VANISHED', `${displayName(stored.name)} no longer exists`);
    this.#synced.add(stored.id);
    if (!existing) {
      const empty = { ...stored, mappedColumns: [], extras: [], key: [], primaryKey: [], takenOver: undefined };
      this.#plan.observe(empty, false);
      return empty;
    }
    const targetTable = withManualChanges(stored, existing);
    if (JSON.stringify(targetTable) === JSON.stringify(stored)) return stored;
    this.#plan.observe(targetTable, true);
    return targetTable;
  }

  #wantedName(table: Table): string {
    const { database, schema, name } = table.target ?? {};
    return JSON.stringify([database?.text, schema?.text ?? table.schema, name?.text ?? table.name]);
  }

  #targetName(table: Table): TableName {
    const choice = table.target ?? {};
    const rules = rulesUnder(conventionsOf(choice), this.#target.rules);
    const database = choice.database && targetName(choice.database.text, choice.database.verbatim, this.#target.rules);
    const schema = choice.schema?.text ?? table.schema;
    const loginSchema = choice.inLoginSchema ? rules.loginSchema : undefined;
    return {
      database: rules.database === null || database === rules.database ? undefined : database,
      schema:
        loginSchema ??
        (schema === undefined ? rules.defaultSchema : schemaName(schema, choice.schema?.verbatim, rules)),
      name: targetName(choice.name?.text ?? table.name, choice.name?.verbatim, rules),
    };
  }
}

function sourceRefOf(table: Table): SourceRef {
  const name = qualifiedName({ schema: table.schema, name: table.name });
  return { name, catalog: table.catalog, id: table.id, route: table.target?.route };
}

function requireNoOtherSource({ name, sources }: TargetTable, sourceRef: SourceRef): void {
  const other = sources.find((each) => each.name !== sourceRef.name);
  if (other)
    throw new FirnError('TABLE_COLLISION', `${other.name} and ${sourceRef.name} would both go to ${displayName(name)}`);
}

function isSameSource(a: SourceRef, b: SourceRef): boolean {
  if (a.id !== undefined && b.id !== undefined) return a.id === b.id;
  const [unidentified, { id, name }] = a.id === undefined ? [a, b] : [b, a];
  // A trail's table has no id until DDL renames it, and one that takes its name afterwards always has one.
  return !isNewId(id) && unidentified.name === (nameOfId(id) ?? name);
}

/**
 * A stored definition, updated with the changes made by hand since. firn stops owning a column whose type was changed.
 */
function withManualChanges(stored: TargetTable, existing: ExistingTable): TargetTable {
  const columns = new Map(existing.columns.map((column) => [column.name, column]));
  const mappedColumns = stored.mappedColumns.map((mappedColumn, ordinal): MappedColumn => {
    // A column of that name is a new one, which another shard has added.
    if (stored.range && mappedColumn.state === 'dropped' && columns.has(mappedColumn.name))
      return { ...mappedColumn, name: substitute(mappedColumn.name, `${mappedColumn.name}:${ordinal}`) };
    const column =
      columns.get(mappedColumn.name) ??
      existing.columns.find((other) => !mappedColumn.source && other.name.toUpperCase() === mappedColumn.name);
    if (!column)
      return {
        ...mappedColumn,
        source: mappedColumn.source ?? { name: '', type: { kind: 'unknown' } },
        state: 'dropped',
        ...(mappedColumn.source && !mappedColumn.state && !stored.range && { vanished: true }),
      };
    columns.delete(column.name);
    const owned = mappedColumn.owned && sameType(mappedColumn.type, column.type);
    const state = mappedColumn.vanished ? undefined : mappedColumn.state && 'retired';
    return {
      ...mappedColumn,
      type: column.type,
      default: column.default,
      generated: column.generated,
      masked: column.masked,
      owned,
      state,
      vanished: undefined,
      former: formerAfterManualChange(stored, ordinal, column.type),
    };
  });
  return { ...stored, mappedColumns, extras: [...columns.values()], primaryKey: existing.primaryKey };
}
