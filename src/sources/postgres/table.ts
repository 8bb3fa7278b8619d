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
import {
  type DefinedColumn,
  type PostgresDefinition,
  rowLayoutOf,
  STATE_PREFIX,
  type StoredDefinition,
  tableOf,
} from './definition.ts';
import type { SchemaStep } from './evolution.ts';
import type { Relation, RowLayout } from './pgoutput.ts';
import { type Lsn, lsnOf } from './position.ts';
import { labelSpelling } from './types.ts';
import type { LabelWatch } from './values.ts';

/** A table's raw frames. Each Begin and Relation message goes in once, before the first change that needs it. */
export class FrameSpool extends Spool {
  lastTransaction: Transaction | undefined;
  lastRelation: Relation | undefined;
}

export function refOf({ id, schema, name }: LiveTable): TableRef {
  return { key: id, schema, name };
}

export interface TableOptions {
  /** The database's encoding is SQL_ASCII, so its text may not be UTF-8. */
  readonly anyBytes: boolean;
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
  /** The last Relation message that `layout` is known to match. */
  relation: Relation | undefined;
  /** The newest catalog snapshot that its definition has been compared with. */
  comparedWith: CatalogSnapshot | undefined;
  /** A catalog snapshot with a lower serial knows less than firn does, and must not be compared with the definition. */
  minCatalogSerial = 0;
  /** Rows have shown enum labels that its stored entry does not list yet. */
  hasNewLabels = false;
  readonly #options: TableOptions;

  constructor(id: number, listener: TableListener, options: TableOptions, snapshotReason: string | undefined) {
    super(listener, snapshotReason);
    this.id = id;
    this.#options = options;
  }

  /** It needs a snapshot if the selection or the mapping has changed since it was stored. */
  static restore(
    { stale, ...stored }: StoredDefinition,
    listener: TableListener,
    options: TableOptions,
  ): PostgresTable {
    const tracked = new PostgresTable(stored.id, listener, options, stale);
    tracked.redefine(stored);
    tracked.markSaved();
    if (!options.selection.table(stored)) tracked.requireSnapshot(SNAPSHOT_REASONS.deselected);
    else if (stored.mapping !== tracked.definition?.mapping) tracked.requireSnapshot(SNAPSHOT_REASONS.remapped);
    return tracked;
  }

  get key(): number {
    return this.id;
  }

  entry(): TableEntry | undefined {
    if (!this.definition) return undefined;
    const stored: StoredDefinition = { ...this.definition, stale: this.reason };
    return { key: `${STATE_PREFIX}${this.id}`, value: JSON.stringify(stored) };
  }

  /** Later stages cache by identity, so an unchanged table keeps its object. */
  tableFor(definition: PostgresDefinition): Table {
    const table = tableOf(definition);
    return this.table && JSON.stringify(table) === JSON.stringify(this.table) ? this.table : table;
  }

  redefine(definition: PostgresDefinition, table = this.tableFor(definition)): void {
    const { selection, anyBytes } = this.#options;
    // Taken afresh for each definition, so that a change at the source never looks like a change of the mapping.
    this.definition = { ...definition, mapping: selection.fingerprint?.(table) };
    this.table = table;
    this.since = lsnOf(definition.since);
    this.layout = rowLayoutOf(definition, table, anyBytes, this.#watchLabels);
    this.definitionChanged();
  }

  /** Takes the definition of a copy that is being published. */
  adoptCopy(definition: PostgresDefinition, table: Table, catalogSnapshot: CatalogSnapshot): void {
    this.relation = undefined;
    this.markCompared(catalogSnapshot);
    this.redefine(definition, table);
  }

  markCompared(catalogSnapshot: CatalogSnapshot): void {
    this.comparedWith = catalogSnapshot;
    this.minCatalogSerial = catalogSnapshot.serial;
  }

  /** It goes on following for now, and the next catalog poll has it copied again. */
  markDoubtful(reason: string): void {
    if (this.definition && !this.definition.doubt) this.redefine({ ...this.definition, doubt: reason });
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

  /** An enum label can be added, used and renamed between two catalog polls. Only the rows would show it. */
  readonly #watchLabels = ({ num, spellings }: DefinedColumn): LabelWatch => {
    let seen: Set<string> | undefined;
    return (type, label) => {
      seen ??= new Set(spellings);
      const spelling = labelSpelling(type, label);
      if (seen.has(spelling) || !this.definition) return;
      const all = [...seen.add(spelling)];
      const columns = this.definition.columns.map((each) => (each.num === num ? { ...each, spellings: all } : each));
      this.definition = { ...this.definition, columns };
      this.hasNewLabels = true;
    };
  };
}
