import type { Rekey } from '../core/batch.ts';
import { FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import { displayName, type MappedColumn, type TargetTable } from '../core/target-table.ts';
import { Binding, type BindingHooks } from './binding.ts';
import { planColumns } from './columns.ts';
import { Placement, type TargetReader } from './placement.ts';
import { SchemaPlan } from './schema-plan.ts';
import { requireFitToSplit } from './split.ts';

export interface SchemaPolicy {
  readonly createsTables: boolean;
  readonly dropsColumns: boolean;
  readonly dropsTables: boolean;
  /** A setting promises that every update carries the whole row. */
  readonly wholeImages: boolean;
}

export interface CatalogHooks extends Pick<BindingHooks, 'onBadValue'> {
  /** A table that the target already has is about to change. It may throw to prevent that. */
  onChange(table: string, changes: readonly string[]): void;
  /** The key changes, in a way that the rows already there may not suit. */
  onRekey?(targetTableId: string, demands: Pick<Rekey, 'filled' | 'unique'>): void;
}

/** Binds each version of a source table to a target table, and plans the DDL that makes the target fit. */
export class Catalog {
  readonly targetTables: SchemaPlan;
  readonly #placement: Placement;
  readonly #target: TargetReader;
  readonly #policy: SchemaPolicy;
  readonly #hooks: CatalogHooks;
  readonly #log: Log;
  readonly #bindings = new WeakMap<Table, Binding>();
  readonly #adopted = new Set<string>();

  constructor(state: State, target: TargetReader, policy: SchemaPolicy, hooks: CatalogHooks, log: Log) {
    this.targetTables = new SchemaPlan(state, target.rules);
    this.#placement = new Placement(this.targetTables, target, log);
    this.#target = target;
    this.#policy = policy;
    this.#hooks = hooks;
    this.#log = log;
  }

  /** The binding of a table that has been met before. */
  bound(table: Table): Binding | undefined {
    const binding = this.#bindings.get(table);
    if (!binding || !this.targetTables.has(binding.targetTable.id)) return undefined;
    const targetTable = this.targetTables.get(binding.targetTable.id);
    if (targetTable === binding.targetTable) return binding;
    if (binding.ordinalOf.some((ordinal) => targetTable.mappedColumns[ordinal]?.state === 'dropped')) return undefined;
    return this.#remember(table, targetTable, binding.ordinalOf, binding.key);
  }

  /** Null for a table with no known columns that the target lacks too, as when a trail opens with its truncate. */
  async bind(table: Table, replacing: boolean): Promise<Binding | null> {
    const placed = await this.#placement.place(table, replacing);
    const { id } = placed.targetTable;
    const name = displayName(placed.targetTable.name);
    const isNew = this.targetTables.isNew(id);
    if (isNew && table.columns.length === 0 && placed.targetTable.mappedColumns.length === 0) {
      this.targetTables.forget(id);
      return null;
    }
    if (placed.adopted) this.#adopted.add(id);
    if (isNew && !this.#policy.createsTables) throw new FirnError('TABLE_NOT_CREATED', `${name} does not exist`);

    const mode = table.target?.mode ?? 'merge';
    if (mode !== placed.targetTable.mode && placed.targetTable.mode !== 'merge' && !isNew) {
      throw new FirnError(
        'MODE_UNFIT',
        `${name} was filled in mode ${placed.targetTable.mode}, and cannot change to ${mode}`,
      );
    }
    const range = table.target?.range;
    const dropsColumns = this.#policy.dropsColumns && !range;
    const plan = planColumns({ ...placed.targetTable, mode, range }, table, this.#target.rules, dropsColumns);
    const key = keyOf(table, plan.targetTable, plan.ordinalOf);
    if (key.length === 0 && (mode === 'softDelete' || mode === 'history')) {
      throw new FirnError('MODE_UNFIT', `${qualifiedName(table)} has no key, which mode ${mode} needs`);
    }

    requireFitToSplit(table, placed, { ...plan.targetTable, key });

    const changes = [...plan.changes];
    if (placed.renamedFrom) changes.unshift(`renamed from ${displayName(placed.renamedFrom)}`);
    const rekeyed = placed.targetTable.mappedColumns.length > 0 && String(key) !== String(placed.targetTable.key);
    if (rekeyed && placed.targetTable.sources.length === 1) {
      changes.push(
        `the key is now (${key.map((ordinal) => plan.targetTable.mappedColumns[ordinal]?.name).join(', ')})`,
      );
    }
    if (placed.displaces) this.#hooks.onChange(name, ['another source table has taken its name']);
    else if (changes.length > 0 && !isNew) this.#hooks.onChange(name, changes);
    for (const warning of [...plan.warnings, ...collations(plan.targetTable, key)])
      this.#log.warn({ table: name }, warning);

    // A source that enforces its key copies the table again when such a column needs filling.
    const gained = key.filter(
      (ordinal) => plan.targetTable.mappedColumns[ordinal]?.late && !placed.targetTable.key.includes(ordinal),
    );
    const filled = table.keyEnforced || replacing ? [] : gained;
    const unique = rekeyed && mode === 'softDelete' ? key : [];
    if (filled.length + unique.length > 0) this.#hooks.onRekey?.(id, { filled, unique });

    const complete = plan.targetTable.complete || table.shape !== 'fragment';
    const logKey = table.target?.logKey?.map((column) => plan.ordinalOf[column] as number);
    return this.#remember(
      table,
      this.targetTables.plan({ ...plan.targetTable, key, logKey, complete }),
      plan.ordinalOf,
      key,
    );
  }

  /** Whether the table was there before firn, and has rows. Asked once, when firn first meets it. */
  async hasForeignRows(targetTable: TargetTable): Promise<boolean> {
    return this.#adopted.delete(targetTable.id) && (await this.#target.hasRows(targetTable.name, targetTable));
  }

  /** The next `bind` of this table reads the target's definition again. */
  doubt(table: Table): void {
    this.#placement.doubt(table);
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
    if (drops) this.targetTables.doom(targetTable.id);
  }

  #remember(table: Table, targetTable: TargetTable, ordinalOf: readonly number[], key: readonly number[]): Binding {
    const binding = new Binding({ table, targetTable, ordinalOf, key }, this.#target.rules, this.#policy.wholeImages, {
      onBadValue: this.#hooks.onBadValue,
      onOutgrown: (index, type) => {
        const current = this.targetTables.get(targetTable.id);
        this.targetTables.plan({
          ...current,
          mappedColumns: current.mappedColumns.with(index, { ...(current.mappedColumns[index] as MappedColumn), type }),
        });
      },
    });
    this.#bindings.set(table, binding);
    return binding;
  }
}

/** The source's key; failing that the target's primary key; failing that the key the source gave before. */
function keyOf(table: Table, targetTable: TargetTable, ordinalOf: readonly number[]): number[] {
  if (table.key) return table.key.map((column) => ordinalOf[column] as number);
  if (targetTable.primaryKey.length === 0) return [...targetTable.key];
  const key = targetTable.primaryKey.map((name) =>
    targetTable.mappedColumns.findIndex((mappedColumn) => mappedColumn.name === name),
  );
  return key.includes(-1) ? [] : key;
}

/** Only a warning, as the source may compare its keys in the same way. */
function collations({ mappedColumns }: TargetTable, key: readonly number[]): string[] {
  return mappedColumns
    .filter(({ type }, ordinal) => key.includes(ordinal) && type.kind === 'text' && type.collated)
    .map(({ name }) => `key column ${name} has a collation; rows whose keys are equal under it overwrite each other`);
}
