import type { DdlStep, SchemaWork } from '../core/batch.ts';
import type { State } from '../core/event.ts';
import type { MappedColumn, TableName, TargetRules, TargetTable } from '../core/target-table.ts';
import { diffTargetTables } from './diff.ts';
import { identity } from './names.ts';

const STATE_KEY = 'layout:';

/** A target table as it is stored. Two of its members have other names there. */
type StoredTargetTable = Omit<TargetTable, 'mappedColumns' | 'sources'> & {
  readonly slots: TargetTable['mappedColumns'];
  readonly feeds: TargetTable['sources'];
};

/** The state entry that stores a target table. */
export function targetTableEntry({ mappedColumns, sources, ...rest }: TargetTable): [key: string, value: string] {
  const stored: StoredTargetTable = { ...rest, slots: mappedColumns, feeds: sources };
  return [STATE_KEY + rest.id, JSON.stringify(stored)];
}

function decodeTargetTable(value: string): TargetTable {
  const { slots, feeds, ...rest }: StoredTargetTable = JSON.parse(value);
  return { ...rest, mappedColumns: slots, sources: feeds };
}

export function storedTargetTables(state: State): TargetTable[] {
  return [...state].flatMap(([key, value]) => (key.startsWith(STATE_KEY) ? [decodeTargetTable(value)] : []));
}

/** Every layout of a pipeline as it is planned, and how the target differs from that until the next batch. */
export class SchemaPlan {
  readonly #rules: TargetRules;
  readonly #planned = new Map<string, TargetTable>();
  /** For each layout changed since the last drain, what the target has: null if no table yet. */
  readonly #actual = new Map<string, TargetTable | null>();
  readonly #doomed = new Set<string>();
  /** Names that planned DDL gives up. The target may still show a table there while an earlier batch is in flight. */
  readonly #vacated = new Set<string>();

  constructor(state: State, rules: TargetRules) {
    this.#rules = rules;
    for (const targetTable of storedTargetTables(state)) this.#planned.set(targetTable.id, targetTable);
  }

  get(id: string): TargetTable {
    const targetTable = this.#planned.get(id);
    if (!targetTable) throw new Error(`no layout ${id}`);
    return targetTable;
  }

  /** The layout as the next batch's rows will find it: a column that it drops is there until it has committed. */
  duringBatch(id: string): TargetTable {
    const [targetTable, actual] = [this.get(id), this.#actual.get(id)];
    const leaving = (mappedColumn: MappedColumn, index: number) =>
      mappedColumn.state === 'dropped' && actual?.mappedColumns[index]?.state !== 'dropped';
    if (actual === undefined || !targetTable.mappedColumns.some(leaving)) return targetTable;
    return {
      ...targetTable,
      mappedColumns: targetTable.mappedColumns.map((mappedColumn, index) =>
        leaving(mappedColumn, index) ? { ...mappedColumn, state: 'retired' } : mappedColumn,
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

  /** Records what the target was found to have, which asks for no DDL. */
  observe(targetTable: TargetTable, exists: boolean): void {
    this.#planned.set(targetTable.id, targetTable);
    this.#actual.set(targetTable.id, exists ? targetTable : null);
  }

  /** Returns the layout in force: the old object if nothing differs, so that what is cached for it stays valid. */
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

  /** Drops its table once the next batch has committed, unless `spare` is called first. */
  doom(id: string): void {
    this.#doomed.add(id);
  }

  spare(id: string): void {
    this.#doomed.delete(id);
  }

  /** The DDL for the next batch, and the notes that commit with its rows. */
  drain(): { schema: SchemaWork; state: Map<string, string | null> } {
    const transitions = [...this.#actual].map(([id, from]) => ({ from, to: this.get(id) }));
    const before = diffTargetTables(transitions, this.#rules);
    const changed = new Map<string, string | null>(transitions.map(({ to }) => targetTableEntry(to)));
    const after = transitions.flatMap(({ from, to }) =>
      to.mappedColumns.flatMap((mappedColumn, index): DdlStep[] => {
        const dropped = mappedColumn.state === 'dropped' && from?.mappedColumns[index]?.state !== 'dropped';
        return dropped ? [{ kind: 'dropColumn', table: to.name, column: mappedColumn.name }] : [];
      }),
    );
    // A new key counts only from the commit of the rows, so that a replay meets the change, and its check, again.
    const intent = new Map(
      before.length ? transitions.map(({ from, to }) => targetTableEntry({ ...to, key: from?.key ?? to.key })) : [],
    );
    const state = new Map([...changed].filter(([key, value]) => intent.get(key) !== value));
    for (const id of this.#doomed) {
      const { name } = this.get(id);
      after.push({ kind: 'dropTable', table: name });
      state.set(STATE_KEY + id, null);
      this.#vacated.add(identity(name, this.#rules));
      this.#planned.delete(id);
    }
    this.#actual.clear();
    this.#doomed.clear();
    return { schema: { before, intent, after }, state };
  }
}
