import type { SourceEvent, State } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import { TableRegistry } from '../database/table-registry.ts';
import { SNAPSHOT_REASONS } from '../database/table-state.ts';
import { CascadeGraph } from './cascades/graph.ts';
import type { LiveTable } from './catalog.ts';
import type { MysqlContext } from './context.ts';
import { define, storedDefinitions } from './definition.ts';
import { type Name, sqlName } from './names.ts';
import { MysqlTable, refOf } from './table.ts';

const UNTRACKED_KEY = 'mysql:untracked';

/** The replicated tables, keyed by the `sqlName` that each has at the stream's position, and the DDL seen on them. */
export class MysqlTables extends TableRegistry<MysqlTable> {
  /** The tables that a cascading key refers to, as of the last poll. `cascadeGraph` has a key only once its child is tracked. */
  cascadeParents: ReadonlySet<string> = new Set();
  readonly #untracked: Map<string, Name>;
  readonly #selection: Selection;
  /** For a table, or a whole database: `ddlSerial` as of the last statement that named it, since `forgetDdl`. */
  readonly #lastDdl = new Map<string, number>();
  #ddlSerial = 0;
  #hasUnsavedUntracked = false;
  #graph: { readonly graph: CascadeGraph; readonly revision: number } | undefined;

  constructor(context: MysqlContext, state: State) {
    super(context, context.catalog.selection);
    this.#selection = context.catalog.selection;
    this.#untracked = new Map(JSON.parse(state.get(UNTRACKED_KEY) ?? '[]'));
    for (const stored of storedDefinitions(state)) {
      const tracked = this.add(MysqlTable.restore(stored, this, this.#selection));
      if (!context.catalog.selects(stored)) {
        tracked.requireSnapshot(SNAPSHOT_REASONS.deselected);
        this.markUnselected(refOf(stored));
      }
      // A resync that is asked for before a read goes ahead of the backlog, which may be what cannot be applied.
      // A table that keeps old rows needs that backlog, and takes it during the copy.
      if (context.resyncs.has(tracked.key) && !this.#selection.keepsOldRows?.(tracked.table))
        tracked.requireSnapshot(SNAPSHOT_REASONS.resync);
    }
  }

  /** The same object until a table changes. */
  get cascadeGraph(): CascadeGraph {
    const { revision } = this;
    if (this.#graph?.revision !== revision) this.#graph = { graph: new CascadeGraph(this.all), revision };
    return this.#graph.graph;
  }

  /** By `sqlName`: selected tables that are not tracked, and whose rows the log has shown. */
  get untracked(): ReadonlyMap<string, Name> {
    return this.#untracked;
  }

  noteUntracked({ schema, name }: Name): void {
    const key = sqlName({ schema, name });
    this.#hasUnsavedUntracked ||= !this.#untracked.has(key);
    this.#untracked.set(key, { schema, name });
  }

  forgetUntracked(key: string): void {
    if (this.#untracked.delete(key)) this.#hasUnsavedUntracked = true;
  }

  /** The untracked tables are stored too, as the log will not show their rows again after a restart. */
  override save(events: SourceEvent[]): void {
    super.save(events);
    if (!this.#hasUnsavedUntracked) return;
    this.#hasUnsavedUntracked = false;
    const value = this.#untracked.size > 0 ? JSON.stringify([...this.#untracked]) : null;
    events.push({ kind: 'state', key: UNTRACKED_KEY, value });
  }

  named(name: Name): MysqlTable | undefined {
    return this.get(sqlName(name));
  }

  /** Takes the catalog's definition as that at the stream's position. A known table keeps its id, and so its target. */
  adopt(live: LiveTable): MysqlTable {
    const known = this.named(live);
    const definition = define(live, known?.definition.id ?? this.newId(live), known?.definition);
    const tracked = known ?? this.add(new MysqlTable(definition, this, this.#selection));
    tracked.redefine(definition);
    return tracked;
  }

  /** Rises with each call of `recordDdl`. */
  get ddlSerial(): number {
    return this.#ddlSerial;
  }

  /** A statement has named a table. An empty name stands for its whole database. */
  recordDdl(name: Name): void {
    this.#lastDdl.set(sqlName(name), ++this.#ddlSerial);
    for (const [key, table] of this.untracked)
      if (key === sqlName(name) || (name.name === '' && table.schema === name.schema)) this.forgetUntracked(key);
    this.requestPoll();
  }

  hasDdlSince(name: Name, ddlSerial: number): boolean {
    return [name, { ...name, name: '' }].some((each) => (this.#lastDdl.get(sqlName(each)) ?? 0) > ddlSerial);
  }

  forgetDdl(): void {
    this.#lastDdl.clear();
  }
}
