import type { SourceEvent, Transaction } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { Selection } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import { Spool } from '../database/spool.ts';
import {
  SNAPSHOT_REASONS,
  type TableEntry,
  type TableListener,
  type TableRef,
  TrackedTable,
} from '../database/table-state.ts';
import type { CatalogSnapshot, LiveTable } from './catalog.ts';
import type { Charset } from './charset.ts';
import { type PostgresDefinition, rowLayoutOf, STATE_PREFIX, type StoredDefinition, tableOf } from './definition.ts';
import type { SchemaStep } from './evolution.ts';
import type { NameUses } from './names.ts';
import type { Relation, RowLayout } from './pgoutput.ts';
import { type Lsn, lsnOf } from './position.ts';

/** A table's raw frames. Each Begin and Relation message goes in once, before the first change that needs it. */
export class FrameSpool extends Spool {
  lastTransaction: Transaction | undefined;
  /** By oid, the last Relation message that went in. */
  readonly relations = new Map<number, Relation>();
  /** The inheritance children whose frames it takes too. */
  readonly children: readonly number[];

  constructor(path: string, children: readonly number[]) {
    super(path);
    this.children = children;
  }
}

export function refOf({ id, schema, name }: LiveTable): TableRef {
  return { key: id, schema, name };
}

export interface TableOptions {
  readonly charset: Charset;
  readonly selection: Selection;
  readonly log: Log;
}

/** A replicated table, with its definition at the stream's position. */
export class PostgresTable extends TrackedTable<FrameSpool> {
  readonly id: number;
  /** These three are absent until its first copy is published. */
  definition: PostgresDefinition | undefined;
  table: Table | undefined;
  layout: RowLayout | undefined;
  /** Commits before this are in its copy already. */
  since: Lsn = 0n;
  /** By the oid of the table or a child: the last Relation message that the definition is known to match. */
  readonly relations = new Map<number, Relation>();
  /** Its rows do not come as `layout` reads them: it has children, or columns that the stream lacks. */
  needsRearranging = false;
  /** The newest catalog snapshot that its definition has been compared with. */
  comparedWith: CatalogSnapshot | undefined;
  /** A catalog snapshot with a lower serial knows less than firn does, and must not be compared with the definition. */
  minCatalogSerial = 0;
  readonly #options: TableOptions;
  /** The names in the current row that the definition does not list yet. */
  readonly #newNames = new Set<string>();
  #orders = new WeakMap<Relation, readonly number[]>();

  constructor(id: number, listener: TableListener, options: TableOptions, snapshotReason: string | undefined) {
    super(listener, snapshotReason);
    this.id = id;
    this.#options = options;
  }

  /** It needs a snapshot if the selection or the mapping has changed since it was stored. */
  static restore(
    { stale, hasFollowed, mayCompare, unconfirmed, unconfirmedParts, ...stored }: StoredDefinition,
    listener: TableListener,
    options: TableOptions,
  ): PostgresTable {
    const tracked = new PostgresTable(stored.id, listener, options, stale);
    tracked.restoreDoubt({ hasFollowed, mayCompare, unconfirmed, unconfirmedParts });
    tracked.redefine(stored);
    tracked.markSaved();
    if (!options.selection.table(stored)) tracked.requireSnapshot(SNAPSHOT_REASONS.deselected);
    else if (stored.mapping !== tracked.definition?.mapping) tracked.requireSnapshot(SNAPSHOT_REASONS.remapped);
    return tracked;
  }

  get key(): number {
    return this.id;
  }

  /** The inheritance children whose changes it takes. */
  get children(): readonly number[] {
    return this.spool?.children ?? this.definition?.children ?? [];
  }

  /** For each column of the definition, its place in the rows that `relation` describes, or -1. */
  orderIn(relation: Relation): readonly number[] {
    const known = this.#orders.get(relation);
    if (known) return known;
    const order = (this.definition?.columns ?? []).map(({ name, generation }) =>
      generation ? -1 : relation.columns.findIndex((column) => column.name === name),
    );
    this.#orders.set(relation, order);
    return order;
  }

  entry(): TableEntry | undefined {
    if (!this.definition) return undefined;
    const stored: StoredDefinition = { ...this.definition, stale: this.reason, ...this.storedDoubt };
    return { key: `${STATE_PREFIX}${this.id}`, value: JSON.stringify(stored) };
  }

  /** Later stages cache by identity, so an unchanged table keeps its object. */
  tableFor(definition: PostgresDefinition): Table {
    const table: Table = { ...tableOf(definition), ...(this.doubt && { doubted: true }) };
    return this.table && JSON.stringify(table) === JSON.stringify(this.table) ? this.table : table;
  }

  redefine(definition: PostgresDefinition, table = this.tableFor(definition)): void {
    const { selection, charset } = this.#options;
    // Taken afresh for each definition, so that a change at the source never looks like a change of the mapping.
    this.definition = { ...definition, mapping: selection.fingerprint?.(table) };
    this.table = table;
    this.since = lsnOf(definition.since);
    this.layout = rowLayoutOf(definition, table, charset, this.#watchNames);
    this.needsRearranging = !!definition.children || definition.columns.some(({ generation }) => generation);
    this.#orders = new WeakMap();
    this.definitionChanged();
  }

  /** Takes the definition of a copy that is being published. */
  adoptCopy(definition: PostgresDefinition, table: Table, catalogSnapshot: CatalogSnapshot): void {
    this.relations.clear();
    this.markCompared(catalogSnapshot);
    this.redefine(definition, table);
  }

  markCompared(catalogSnapshot: CatalogSnapshot): void {
    this.comparedWith = catalogSnapshot;
    this.minCatalogSerial = catalogSnapshot.serial;
  }

  /** It goes on following for now, and the next catalog poll has it compared or copied. See `doubtedLeaves`. */
  markDoubtful(reason: string, leaves?: readonly number[]): void {
    const known = this.definition;
    const earlier = known?.doubt ? known.doubtedLeaves : [];
    if (!known || !earlier || (known.doubt && leaves?.every((leaf) => earlier.includes(leaf)))) return;
    this.redefine({ ...known, doubt: known.doubt ?? reason, doubtedLeaves: leaves && [...earlier, ...leaves] });
  }

  /** Adds the events that tell the target of the step. */
  applyStep(step: SchemaStep, transaction: Transaction, events: SourceEvent[]): void {
    if ('reason' in step) {
      this.requireSnapshot(step.reason);
      return;
    }
    const before = this.table;
    const table = this.tableFor(step.next);
    this.redefine(step.next, table);
    if (table === before) return;
    const columns = table.columns.map(({ name }) => name);
    this.#options.log.debug({ table: qualifiedName(table), columns }, 'the definition changed at the source');
    events.push({ kind: 'define', table, transaction });
    for (const { num, value } of step.fills) {
      events.push({ kind: 'fill', table, column: table.columns.findIndex(({ id }) => id === String(num)), value });
    }
  }

  /** Adds its entry if the row just read, which transaction `xid` wrote, has shown new names. */
  saveNewNames(xid: number, events: SourceEvent[]): void {
    if (this.#newNames.size === 0) return;
    const uses = [...this.#newNames].map((key) => [key, { xid }]);
    this.#newNames.clear();
    this.setNames({ ...this.definition?.names, ...Object.fromEntries(uses) }, events);
  }

  setNames(names: NameUses, events: SourceEvent[]): void {
    if (this.definition) this.definition = { ...this.definition, names };
    this.save(events);
  }

  protected doubtChanged(): void {
    if (this.definition) this.redefine(this.definition);
  }

  readonly #watchNames = (key: string): void => {
    if (!this.definition?.names?.[key]) this.#newNames.add(key);
  };
}
