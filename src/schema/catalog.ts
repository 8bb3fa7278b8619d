import type { Rekey } from '../core/batch.ts';
import { roleOf, systemOrdinal } from '../core/conventions.ts';
import { FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import type { InitialLoadSteps } from '../core/steps.ts';
import { qualifiedName, type Table, type TableMode } from '../core/table.ts';
import {
  type ColumnType,
  displayName,
  type MappedColumn,
  type TargetTable,
  withoutRaw,
  withRaw,
} from '../core/target-table.ts';
import { Binding, type BindingHooks, RowBuffers } from './binding.ts';
import { type ColumnPlan, planColumns } from './columns.ts';
import { mayBeKeyless, outdatesLog } from './key-doubts.ts';
import { type Placed, Placement, type TargetReader } from './placement.ts';
import { planRespelling } from './retyped.ts';
import { type ColumnOutgrown, makeRoom } from './room.ts';
import { SchemaPlan } from './schema-plan.ts';
import { requireSplittable } from './split.ts';
import { requireSameConventions } from './system-columns.ts';
import { LEFT_OUT, requireKeyColumns, takenOverKey } from './takeover.ts';
import { planSpaces } from './trailing-spaces.ts';
import { forgetVanishedColumns, requireNoVanishedColumn } from './vanished-columns.ts';
import { requireNothingWithheld } from './withheld.ts';

const KEY_OF_LOG_CHANGED =
  'its key has changed, so accepting that drops its current state until the table is truncated, or copied by firn resync. ' +
  'If the old key is still unique, declare it in firn.table.<schema>.<table>.keys instead';

export interface SchemaPolicy {
  readonly createsTables: boolean;
  readonly dropsColumns: boolean;
  readonly dropsTables: boolean;
  /** A setting promises that every update carries the whole row. */
  readonly wholeImages: boolean;
  /** Absent: as `record`. */
  readonly onBadValue?: 'keep' | 'record' | 'stop';
  /** A current state is kept beside each change log. */
  readonly keepsCurrentState?: boolean;
  /** Lets through the first transaction whose DDL may have changed a column's values, and a takeover that may expose some. */
  readonly acceptsDoubtfulDdl?: boolean;
  readonly initialLoad?: Pick<InitialLoadSteps, 'sharesTables'>;
}

export interface CatalogHooks extends Pick<BindingHooks, 'onBadValue'> {
  /** A table that the target already has is about to change. It may throw to prevent that. */
  onChange(table: string, changes: readonly string[]): void;
  /** DDL may have changed rows that the target has. It must throw unless the user accepts that. */
  onDoubt?(table: string, doubts: readonly string[]): void;
  /** The key changes, in a way that the rows already there may not suit. */
  onRekey?(targetTableId: string, demands: Pick<Rekey, 'filled' | 'unique'>): void;
}

/** Binds each version of a source table to a target table, and plans the DDL that the target needs for it. */
export class Catalog {
  readonly targetTables: SchemaPlan;
  readonly #placement: Placement;
  readonly #target: TargetReader;
  readonly #policy: SchemaPolicy;
  readonly #hooks: CatalogHooks;
  readonly #log: Log;
  readonly #bindings = new WeakMap<Table, Binding>();
  readonly #buffers = new RowBuffers();
  /** The ids of tables that existed before firn, until `hasForeignRows` has checked them. */
  readonly #adopted = new Set<string>();

  constructor(state: State, target: TargetReader, policy: SchemaPolicy, hooks: CatalogHooks, log: Log) {
    this.targetTables = new SchemaPlan(state, target.rules);
    this.#placement = new Placement(this.targetTables, target, log);
    this.#target = target;
    this.#policy = policy;
    this.#hooks = hooks;
    this.#log = log;
  }

  /** The cached binding of a table. Undefined if `bind` has to be called. */
  bound(table: Table): Binding | undefined {
    const binding = this.#bindings.get(table);
    if (!binding || !this.targetTables.has(binding.targetTable.id)) return undefined;
    const targetTable = this.targetTables.get(binding.targetTable.id);
    if (targetTable === binding.targetTable) return binding;
    if (binding.ordinalOf.some((ordinal) => targetTable.mappedColumns[ordinal]?.state === 'dropped')) return undefined;
    return this.#cacheBinding(table, targetTable, binding.ordinalOf, withRaw(targetTable, binding.key));
  }

  /**
   * Chooses the table's target table, and plans its DDL. `replacing`: its rows are about to be copied. Returns null if
   * no column is known and the target has no such table, as when a trail begins with a truncate.
   */
  async bind(table: Table, replacing: boolean): Promise<Binding | null> {
    const placed = await this.#placement.place(table, replacing);
    const { id } = placed.targetTable;
    const name = displayName(placed.targetTable.name);
    const isNew = this.targetTables.isNew(id);
    if (isNew && (table.columns.length === 0 || table.ddl) && placed.targetTable.mappedColumns.length === 0) {
      this.targetTables.forget(id);
      return null;
    }
    if (placed.adopted) this.#adopted.add(id);
    if (isNew && !this.#policy.createsTables) throw new FirnError('TABLE_NOT_CREATED', `${name} does not exist`);

    requireSameConventions(placed.targetTable, table);
    const { range, keepsMode, mode: asked = 'merge' } = table.target ?? {};
    // Shards cannot split a history between them.
    const mode = keepsMode && !(range && placed.targetTable.mode === 'history') ? placed.targetTable.mode : asked;
    if (!isNew) requireModeChangeAllowed(placed.targetTable, mode);
    const dropsColumns = this.#policy.dropsColumns && !range;
    const plan = planColumns({ ...placed.targetTable, mode, range }, table, this.#target.rules, dropsColumns);
    // DDL says nothing of the key, so it stays.
    const key = withRaw(
      plan.targetTable,
      table.ddl ? placed.targetTable.key : keyOf(table, plan.targetTable, plan.ordinalOf),
    );
    if (key.length === 0 && !table.ddl && needsKey(plan.targetTable)) {
      throw new FirnError('MODE_UNFIT', `${qualifiedName(table)} has no key, which mode ${mode} needs`);
    }
    requireKeyColumns(plan.targetTable, table, plan.ordinalOf, key);
    if (placed.adopted && !this.#policy.acceptsDoubtfulDdl)
      await requireNothingWithheld(placed.targetTable, { ...plan, table }, this.#target);
    if (!replacing) requireNoVanishedColumn(plan.targetTable, table, plan.ordinalOf);
    const keyed = {
      ...planRespelling(replacing ? forgetVanishedColumns(plan.targetTable) : plan.targetTable, replacing),
      key,
    };
    const planned = await this.#planSpaces(placed.targetTable, keyed, table, plan.ordinalOf);
    this.#reportLeftOut(name, table, plan.ordinalOf);
    requireSplittable(table, placed, planned);

    const changes = describeChanges(placed, plan, withoutRaw(planned, key));
    if (placed.displaces) this.#hooks.onChange(name, ['another source table has taken its name']);
    else if (changes.length > 0 && !isNew) this.#hooks.onChange(name, changes);
    if (plan.doubts.length > 0) this.#hooks.onDoubt?.(name, plan.doubts);
    for (const warning of plan.warnings) this.#log.warn({ table: name }, warning);
    this.#requestKeyChecks(placed.targetTable, planned, table.keyEnforced || replacing);
    if (placed.adopted && mode === 'merge' && mayBeKeyless(table, planned))
      this.#hooks.onRekey?.(id, { filled: [], unique: key });

    const complete = plan.targetTable.complete || table.shape !== 'fragment';
    const logKey = table.ddl
      ? placed.targetTable.logKey
      : table.target?.logKey?.map((column) => plan.ordinalOf[column] as number);
    const mixesKeys = !replacing && !table.doubted && outdatesLog(placed.targetTable, logKey);
    if (mixesKeys && this.#policy.keepsCurrentState) this.#hooks.onDoubt?.(name, [KEY_OF_LOG_CHANGED]);
    const beganEmpty =
      placed.adopted && planned.extras.length > 0 && !(await this.#target.hasRows(planned.name, planned));
    const targetTable = this.targetTables.plan({
      ...planned,
      ...(beganEmpty && { beganEmpty }),
      logKey: logKey && withRaw(planned, logKey),
      complete,
      ...(mixesKeys && { mixesKeys }),
      ...(key.length > 0 && { loadedWithoutKey: undefined }),
    });
    return this.#cacheBinding(table, targetTable, plan.ordinalOf, key);
  }

  /** Plans the wider column or the raw column that a value needs, and returns the binding that has it. */
  makeRoom({ table, targetTable: { id }, ordinalOf, key }: Binding, outgrown: ColumnOutgrown): Binding {
    const { planned, change } = makeRoom(this.targetTables.get(id), outgrown, this.#target.rules);
    if (!this.targetTables.isNew(id)) this.#hooks.onChange(displayName(planned.name), [change]);
    return this.#cacheBinding(table, this.targetTables.plan(planned), ordinalOf, withRaw(planned, key));
  }

  /** A change log starts afresh, so all its rows that count have one key again. */
  forgetFormerKey(id: string): void {
    this.targetTables.plan({ ...this.targetTables.get(id), mixesKeys: undefined });
  }

  /** Whether the table existed before firn, and has rows. It is true only the first time that it is asked. */
  async hasForeignRows(targetTable: TargetTable): Promise<boolean> {
    return this.#adopted.delete(targetTable.id) && (await this.#target.hasRows(targetTable.name, targetTable));
  }

  /** Hands over the batch's DDL, and the state entries that commit with its rows. */
  endBatch(): ReturnType<SchemaPlan['drain']> {
    this.#placement.endBatch();
    return this.targetTables.drain();
  }

  /** The next `bind` of this table reads the target's definition again. */
  invalidate(table: Table): void {
    this.#placement.invalidate(table);
    this.#bindings.delete(table);
  }

  drop(table: Table): void {
    const targetTable = this.#placement.of(table);
    if (!targetTable) return;
    const last = targetTable.sources.length === 1;
    const drops = last && this.#policy.dropsTables && !targetTable.range;
    this.#hooks.onChange(displayName(targetTable.name), [
      `${qualifiedName(table)} is gone from the source, and is ${drops ? 'dropped' : 'kept'}`,
    ]);
    this.#placement.release(targetTable, table);
    this.#bindings.delete(table);
    if (drops) this.targetTables.scheduleDrop(targetTable.id);
  }

  #planSpaces(stored: TargetTable, planned: TargetTable, table: Table, ordinalOf: readonly number[]) {
    // Another load may just have made the table, and keeps the spaces. Such a table has no primary key.
    const mayBeFirns = this.#policy.initialLoad?.sharesTables && planned.primaryKey.length === 0;
    const whenEmpty = mayBeFirns ? 'keep' : 'trim';
    return planSpaces(planned, table, ordinalOf, {
      target: this.#target,
      knownColumns: stored.mappedColumns.length,
      whenEmpty,
    });
  }

  #reportLeftOut(name: string, table: Table, ordinalOf: readonly number[]): void {
    const columns = table.columns.filter((_, index) => ordinalOf[index] === LEFT_OUT).map((column) => column.name);
    if (columns.length > 0)
      this.#log.info({ table: name, columns }, 'left out: the table lacks these columns, and AUTOSCHEMA is off');
  }

  /**
   * Asks for a check that the rows already in the target suit a new key. `fillsKey`: the source copies the table if a
   * new key column has no values in old rows, so that needs no check.
   */
  #requestKeyChecks(stored: TargetTable, planned: TargetTable, fillsKey: boolean): void {
    const isLateAddition = (ordinal: number) => planned.mappedColumns[ordinal]?.late && !stored.key.includes(ordinal);
    const filled = fillsKey ? [] : planned.key.filter(isLateAddition);
    // A table that another tool kept with no key may have any number of deleted rows for each key.
    const hadNoKey = stored.extras.some((column) => roleOf(stored, column) === 'rowId');
    const isNewKey = hadNoKey || isRekeyed(stored, withoutRaw(planned, planned.key));
    const unique = (planned.mode === 'softDelete' || stored.loadedWithoutKey) && isNewKey ? planned.key : [];
    if (filled.length + unique.length > 0) this.#hooks.onRekey?.(stored.id, { filled, unique });
  }

  #cacheBinding(table: Table, targetTable: TargetTable, ordinalOf: readonly number[], key: readonly number[]): Binding {
    const binding = new Binding(
      { table, targetTable, ordinalOf, key },
      {
        rules: this.#target.rules,
        mustBeWhole: this.#policy.wholeImages,
        keepsBadValues: this.#policy.onBadValue === 'keep',
        buffers: this.#buffers,
        onBadValue: this.#hooks.onBadValue,
        onOutgrown: (ordinal, type) => this.#retype(targetTable.id, ordinal, type),
      },
    );
    this.#bindings.set(table, binding);
    return binding;
  }

  #retype(id: string, ordinal: number, type: ColumnType): void {
    const current = this.targetTables.get(id);
    const column = { ...(current.mappedColumns[ordinal] as MappedColumn), type };
    this.targetTables.plan({ ...current, mappedColumns: current.mappedColumns.with(ordinal, column) });
  }
}

/** With no key, only a row id tells a deleted row from an equal one that came later. */
function needsKey(table: TargetTable): boolean {
  return table.mode === 'history' || (table.mode === 'softDelete' && systemOrdinal(table, 'rowId') === undefined);
}

/** Only a table in `merge` mode can change to another mode. */
function requireModeChangeAllowed({ name, mode }: TargetTable, wanted: TableMode): void {
  if (mode === wanted || mode === 'merge') return;
  throw new FirnError('MODE_UNFIT', `${displayName(name)} was filled in mode ${mode}, and cannot change to ${wanted}`);
}

/** `key` is without raw columns. */
function isRekeyed(stored: TargetTable, key: readonly number[]): boolean {
  return stored.mappedColumns.length > 0 && String(key) !== String(withoutRaw(stored, stored.key));
}

/** What changes in the target table, in words for the user. */
function describeChanges({ targetTable, renamedFrom }: Placed, plan: ColumnPlan, key: readonly number[]): string[] {
  const changes = [...plan.changes];
  if (renamedFrom) changes.unshift(`renamed from ${displayName(renamedFrom)}`);
  if (isRekeyed(targetTable, key) && targetTable.sources.length === 1) {
    const names = key.map((ordinal) => plan.targetTable.mappedColumns[ordinal]?.name);
    changes.push(`the key is now (${names.join(', ')})`);
  }
  return changes;
}

/**
 * The key's ordinals: that of a table which is taken over, or else the source's key, or else the target's primary key, or else the key that the source gave before.
 */
function keyOf(table: Table, targetTable: TargetTable, ordinalOf: readonly number[]): readonly number[] {
  const own = takenOverKey(targetTable, table, ordinalOf);
  if (own) return own;
  if (
    table.keyMayBeWholeRow &&
    table.key &&
    isWholeRow(
      table.key.map((column) => ordinalOf[column] as number),
      targetTable,
    )
  )
    return [];
  if (table.key) return table.key.map((column) => ordinalOf[column] as number);
  if (targetTable.primaryKey.length === 0) return [...targetTable.key];
  const key = targetTable.primaryKey.map((name) =>
    targetTable.mappedColumns.findIndex((mappedColumn) => mappedColumn.name === name),
  );
  return key.includes(-1) ? [] : key;
}

/** Whether these are all the columns of a table that someone else made with no key. */
function isWholeRow(ordinals: readonly number[], { mappedColumns, extras, primaryKey }: TargetTable): boolean {
  const isListed = mappedColumns.every(({ owned }, ordinal) => !owned && ordinals.includes(ordinal));
  return isListed && extras.length === 0 && primaryKey.length === 0;
}
