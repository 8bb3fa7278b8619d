import type { SourceEvent, Transaction } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { Selection } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import type { Spool } from '../database/spool.ts';
import type { Survey } from './catalog.ts';
import { type DefinedColumn, type Definition, layoutOf, STATE_PREFIX, tableOf } from './definition.ts';
import type { Step } from './evolution.ts';
import type { Relation, RowLayout } from './pgoutput.ts';
import { type Lsn, lsnOf } from './position.ts';
import { labelSpelling } from './types.ts';
import type { LabelWatch } from './values.ts';

/** One table on its way to the target. Each method that changes what a restart must know adds a note to `events`. */
export class Replica {
  readonly id: number;
  /** Absent until its first copy is published. */
  definition: Definition | undefined;
  table: Table | undefined;
  /** Present exactly while it follows the stream. */
  layout: RowLayout | undefined;
  since: Lsn = 0n;
  /** The last Relation message that `layout` is known to fit. */
  relation: Relation | undefined;
  /** The newest survey that its definition has been compared with. An older one must never be. */
  survey: Survey | undefined;
  /** Surveys with a lower serial know less about it than the stream has shown. */
  freshness = 0;
  /** Why it waits for a copy. */
  queued: string | undefined;
  /** While it is being copied: where its changes go, and which transaction and Relation message went there last. */
  holding: { readonly spool: Spool; transaction?: unknown; relation?: Relation } | undefined;
  /** The requests for a copy that the latest one answers. See `CopyRequests.now`. */
  answered = 0;
  /** Rows have shown enum labels that its note does not list yet. */
  hasNewLabels = false;
  readonly #anyBytes: boolean;
  readonly #selection: Selection;
  readonly #log: Log;
  #note: string | undefined;

  constructor(id: number, anyBytes: boolean, selection: Selection, log: Log) {
    this.id = id;
    this.#anyBytes = anyBytes;
    this.#selection = selection;
    this.#log = log;
  }

  /** Freezes it if the rules have changed since the note was made. */
  restore(note: string, events: SourceEvent[]): void {
    const stored: Definition = JSON.parse(note);
    this.#note = note;
    this.set(stored, []);
    if (!this.#selection.table(stored)) this.freeze('it was left out for a while', events);
    else if (stored.mapping !== this.definition?.mapping) this.freeze('its mapping changed', events);
  }

  /** Later stages cache by identity, so an unchanged table keeps its object. */
  tableFor(definition: Definition): Table {
    const table = tableOf(definition);
    return this.table && JSON.stringify(table) === JSON.stringify(this.table) ? this.table : table;
  }

  set(definition: Definition, events: SourceEvent[], table = this.tableFor(definition)): void {
    // Taken afresh for each definition, so that a change at the source never looks like a change of the rules.
    this.definition = { ...definition, mapping: this.#selection.fingerprint?.(table) };
    this.table = table;
    this.since = lsnOf(definition.since);
    this.layout = definition.stale ? undefined : layoutOf(definition, table, this.#anyBytes, this.#watch);
    this.save(events);
  }

  save(events: SourceEvent[]): void {
    const value = JSON.stringify(this.definition);
    if (value !== this.#note) events.push({ kind: 'state', key: `${STATE_PREFIX}${this.id}`, value });
    this.#note = value;
    this.hasNewLabels = false;
  }

  /** Stops following. The note commits with the first change that is passed over, so a crash cannot hide the hole. */
  freeze(reason: string, events: SourceEvent[]): void {
    if (this.definition && !this.definition.stale) this.set({ ...this.definition, stale: reason }, events);
  }

  /** Goes on following, but only until the stream reaches a survey. The note commits with the first doubtful change. */
  doubt(reason: string, events: SourceEvent[]): void {
    if (this.definition && !this.definition.doubt) this.set({ ...this.definition, doubt: reason }, events);
  }

  take(step: Step, transaction: Transaction, events: SourceEvent[]): void {
    if ('reason' in step) {
      this.freeze(step.reason, events);
      return;
    }
    const before = this.table;
    const table = this.tableFor(step.next);
    this.set(step.next, events, table);
    if (table === before) return;
    const columns = table.columns.map(({ name }) => name);
    this.#log.debug({ table: qualifiedName(table), columns }, 'the definition changed at the source');
    events.push({ kind: 'define', table, transaction });
    for (const { num, value } of step.fills) {
      events.push({ kind: 'fill', table, column: table.columns.findIndex(({ id }) => id === String(num)), value });
    }
  }

  /** A label can be added, used and renamed between two surveys. Only the rows would show it. */
  readonly #watch = ({ num, spellings }: DefinedColumn): LabelWatch => {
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
