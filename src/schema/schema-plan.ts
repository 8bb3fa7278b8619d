import type { Batch, DdlStep, SchemaWork, StateChanges } from '../core/batch.ts';
import type { State } from '../core/event.ts';
import type { MappedColumn, TableName, TargetRules, TargetTable } from '../core/target-table.ts';
import { DeferredDdl } from './deferred-ddl.ts';
import { diffTargetTables, type Transition } from './diff.ts';
import { identity } from './names.ts';

const STATE_KEY = 'layout:';

/** The members of a target table that have other names in its stored form. */
const TO_STORED: Record<string, string> = { mappedColumns: 'slots', sources: 'feeds' };
const FROM_STORED: Record<string, string> = { slots: 'mappedColumns', feeds: 'sources' };

/** Keeps the members' order: entries are compared as text, and a changed one raises a group's epoch. */
function renameMembers(value: object, names: Record<string, string>): object {
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [names[name] ?? name, member]));
}

/** The state entry that stores a target table. */
export function targetTableEntry(targetTable: TargetTable): [key: string, value: string] {
  return [STATE_KEY + targetTable.id, JSON.stringify(renameMembers(targetTable, TO_STORED))];
}

function decodeTargetTable(value: string): TargetTable {
  return renameMembers(JSON.parse(value), FROM_STORED) as TargetTable;
}

export function storedTargetTables(state: State): TargetTable[] {
  return [...state].flatMap(([key, value]) => (key.startsWith(STATE_KEY) ? [decodeTargetTable(value)] : []));
}

/** Those of a batch's state entries that store or remove a target table. */
export function layoutChangesOf({ schema, state }: Batch): StateChanges {
  return new Map([...schema.intent, ...state].filter(([key]) => key.startsWith(STATE_KEY)));
}

function isNewlyDropped(column: MappedColumn, ordinal: number, actual: TargetTable | null | undefined): boolean {
  return column.state === 'dropped' && actual?.mappedColumns[ordinal]?.state !== 'dropped';
}

function dropColumnSteps({ from, to }: Transition): DdlStep[] {
  return to.mappedColumns
    .filter((column, ordinal) => isNewlyDropped(column, ordinal, from))
    .map(({ name }) => ({ kind: 'dropColumn', table: to.name, column: name }));
}

/**
 * The planned definition of each of a pipeline's target tables, and the DDL that the next batch must run to get there.
 */
export class SchemaPlan {
  readonly #rules: TargetRules;
  readonly #planned = new Map<string, TargetTable>();
  /** For each table changed since the last `drain`, its definition in the target: null if it does not exist yet. */
  readonly #actual = new Map<string, TargetTable | null>();
  readonly #scheduledDrops = new Set<string>();
  /** Names that planned DDL gives up. The target may still show a table there while an earlier batch is in flight. */
  readonly #vacated = new Set<string>();
  readonly #deferred: DeferredDdl;

  constructor(state: State, rules: TargetRules) {
    this.#deferred = new DeferredDdl(state);
    this.#rules = rules;
    for (const targetTable of storedTargetTables(state)) this.#planned.set(targetTable.id, targetTable);
  }

  get(id: string): TargetTable {
    const targetTable = this.#planned.get(id);
    if (!targetTable) throw new Error(`no target table ${id}`);
    return targetTable;
  }

  /** The table as the next batch's rows will find it. A column that the batch drops is there until it has committed. */
  duringBatch(id: string): TargetTable {
    const targetTable = this.get(id);
    const actual = this.#actual.get(id);
    const isLeaving = (column: MappedColumn, ordinal: number) => isNewlyDropped(column, ordinal, actual);
    if (actual === undefined || !targetTable.mappedColumns.some(isLeaving)) return targetTable;
    return {
      ...targetTable,
      mappedColumns: targetTable.mappedColumns.map((column, ordinal) =>
        isLeaving(column, ordinal) ? { ...column, state: 'retired' } : column,
      ),
    };
  }

  has(id: string): boolean {
    return this.#planned.has(id);
  }

  find(test: (targetTable: TargetTable) => boolean): TargetTable | undefined {
    for (const targetTable of this.#planned.values()) if (test(targetTable)) return targetTable;
    return undefined;
  }

  named(name: TableName): TargetTable | undefined {
    const wanted = identity(name, this.#rules);
    const lower = name.name.toLowerCase();
    return this.find(
      (targetTable) =>
        targetTable.name.name.toLowerCase() === lower && identity(targetTable.name, this.#rules) === wanted,
    );
  }

  isVacated(name: TableName): boolean {
    return this.#vacated.has(identity(name, this.#rules));
  }

  /** Its table will be created with the next batch. */
  isNew(id: string): boolean {
    return this.#actual.get(id) === null;
  }

  /** Records the definition that was read from the target. No DDL results from it. */
  observe(targetTable: TargetTable, exists: boolean): void {
    this.#planned.set(targetTable.id, targetTable);
    this.#actual.set(targetTable.id, exists ? targetTable : null);
  }

  /** If the target refused some of a table's DDL before, has the next batch run it again, and returns true. */
  retryDeferredDdl(targetTable: TargetTable): boolean {
    if (!this.#deferred.schedule(targetTable.id)) return false;
    this.observe(targetTable, true);
    return true;
  }

  /** Plans a new definition. If nothing differs it returns the old object, so that caches keyed by it stay valid. */
  plan(targetTable: TargetTable): TargetTable {
    const old = this.get(targetTable.id);
    if (JSON.stringify(old) === JSON.stringify(targetTable)) return old;
    if (!this.#actual.has(targetTable.id)) this.#actual.set(targetTable.id, old);
    if (old.name !== targetTable.name) this.#vacated.add(identity(old.name, this.#rules));
    this.#planned.set(targetTable.id, targetTable);
    return targetTable;
  }

  /** Takes back a table that has not been created yet. */
  forget(id: string): void {
    this.#planned.delete(id);
    this.#actual.delete(id);
  }

  /** Drops its table once the next batch has committed, unless `cancelDrop` is called first. */
  scheduleDrop(id: string): void {
    this.#scheduledDrops.add(id);
  }

  cancelDrop(id: string): void {
    this.#scheduledDrops.delete(id);
  }

  /** Hands over the DDL for the next batch, and the state entries that commit with its rows. */
  drain(): { schema: SchemaWork; state: Map<string, string | null> } {
    const transitions = [...this.#actual].map(([id, from]) => ({ from, to: this.get(id) }));
    for (const id of this.#scheduledDrops) this.#deferred.discard(id);
    const deferred = this.#deferred.drain();
    const before = [...deferred.steps, ...diffTargetTables(transitions, this.#rules)];
    const changed = new Map<string, string | null>(transitions.map(({ to }) => targetTableEntry(to)));
    const after = transitions.flatMap(dropColumnSteps);
    // The intent keeps the old key. The new one is stored only with the rows, so that a replay checks it again.
    const intent = new Map<string, string | null>(
      before.length ? transitions.map(({ from, to }) => targetTableEntry({ ...to, key: from?.key ?? to.key })) : [],
    );
    const state = new Map([...changed].filter(([key, value]) => intent.get(key) !== value));
    for (const [key, value] of deferred.entries) (before.length ? intent : state).set(key, value);
    for (const id of this.#scheduledDrops) {
      const { name } = this.get(id);
      after.push({ kind: 'dropTable', table: name });
      state.set(STATE_KEY + id, null);
      this.#vacated.add(identity(name, this.#rules));
      this.#planned.delete(id);
    }
    this.#actual.clear();
    this.#scheduledDrops.clear();
    return { schema: { before, intent, after }, state };
  }
}
