import type { Change, SourceEvent, TableEvent } from '../core/event.ts';
import { ImageWriter, MISSING } from '../core/image.ts';
import { type Column, qualifiedName, type Table } from '../core/table.ts';
import { commitTimeOf } from './expression/environment.ts';
import type { Emit, Ledger } from './ledger.ts';
import { indexOfName } from './names.ts';
import { mismatch } from './outputs.ts';
import { Row } from './row.ts';
import type { Warn } from './warnings.ts';

const LOG_COLUMNS: readonly Column[] = [
  { name: '_FIRN_OP', type: { kind: 'text' } },
  { name: '_FIRN_SEQ', type: { kind: 'integer', bits: 64 } },
  { name: '_FIRN_COMMITTED_AT', type: { kind: 'timestamptz' } },
];
const PARTIAL_COLUMN: Column = { name: '_FIRN_PARTIAL', type: { kind: 'json' } };
const OPERATIONS = { insert: 'c', read: 'r', copy: 'r', delete: 'd', truncate: 't' } as const;
const SEQUENCE = 'sequence';

/** The log of one version of a mapped table. */
interface Log {
  readonly plain: Table;
  /** The same, with `_FIRN_PARTIAL`. Once a log has needed it, it must never seem to drop that column. */
  readonly partial: Table;
  /** The ledger's entries for it: by id, which survives a rename, and by name, which survives a drop. */
  readonly entries: readonly string[];
  readonly row: Row;
}

/** The ledger has no entry for a log with no rows. */
type State = 'plain' | 'partial';

const logs = new WeakMap<Table, Log>();
const writer = new ImageWriter();

function logOf(table: Table): Log {
  let log = logs.get(table);
  if (!log) {
    const taken = [...LOG_COLUMNS, PARTIAL_COLUMN].find(({ name }) => indexOfName(table.columns, { text: name }) >= 0);
    if (taken)
      throw mismatch(
        'firn.mode',
        `${qualifiedName(table)} has a column ${taken.name}, which mode append adds`,
        'Exclude the column.',
      );
    const target = { ...table.target, logKey: table.key };
    const plain: Table = { ...table, columns: [...table.columns, ...LOG_COLUMNS], key: [], keyEnforced: false, target };
    const names = [`name:${qualifiedName(table)}`, ...(table.id === undefined ? [] : [`id:${table.id}`])];
    const entries = names.map((name) => `log:${name}:${table.target?.route ?? ''}`);
    log = {
      plain,
      partial: { ...plain, columns: [...plain.columns, PARTIAL_COLUMN] },
      entries,
      row: new Row(table.key),
    };
    logs.set(table, log);
  }
  return log;
}

/** Mode `append`: turns every change into an inserted row, numbered in source order. */
export class ChangeLog {
  readonly #ledger: Ledger;
  readonly #emit: Emit;
  readonly #warn: Warn;
  readonly #marksEveryCopy: boolean;
  /** The ledger's states, as this transaction has left them. */
  readonly #states = new Map<Log, State>();
  #sequence = 0;
  #stored = 0;

  constructor(ledger: Ledger, emit: Emit, warn: Warn, marksEveryCopy: boolean) {
    this.#ledger = ledger;
    this.#emit = emit;
    this.#warn = warn;
    this.#marksEveryCopy = marksEveryCopy;
    this.#sequence = this.#stored = Number(ledger.get(SEQUENCE) ?? 0);
  }

  readonly take = (event: SourceEvent): void => {
    if ('after' in event) this.#change(event);
    else if ('transaction' in event) this.#tableEvent(event);
    else this.#emit(event.kind === 'fill' ? { ...event, table: this.#tableOf(logOf(event.table)) } : event);
  };

  /** Call before the ledger commits. */
  commit(): void {
    if (this.#sequence === this.#stored) return;
    this.#stored = this.#sequence;
    this.#ledger.set(SEQUENCE, String(this.#sequence));
  }

  abort(): void {
    this.#sequence = this.#stored;
    this.#states.clear();
  }

  #tableEvent(event: TableEvent): void {
    const log = logOf(event.table);
    this.#emit({ ...event, table: this.#tableOf(log) });
    if (event.kind === 'publish') this.#mark(log, 'plain');
    if (event.kind !== 'copyStart' || !(this.#marksEveryCopy || this.#stateOf(log))) return;
    // As a row of the copy, the mark that the table starts afresh is kept only if the copy is.
    const { table, transaction } = event;
    log.row.load({
      kind: 'copy',
      table,
      before: null,
      after: null,
      transaction,
      file: qualifiedName(table),
      offset: null,
    });
    this.#write(log, 't');
  }

  #change(change: Change): void {
    const log = logOf(change.table);
    const row = log.row.load(change);
    if (change.kind !== 'copy') this.#mark(log, 'plain');
    if (change.kind === 'update') this.#update(log, row);
    else this.#write(log, OPERATIONS[change.kind]);
  }

  #update(log: Log, row: Row): void {
    const { change } = row;
    const { key, columns } = change.table;
    const replaces = key?.length
      ? row.changesKey
      : change.before !== null && columns.some((_, column) => row.touches(column));
    if (!replaces) {
      this.#write(log, 'u');
      return;
    }
    if (!key)
      this.#warn(
        change.table,
        'no key is known, so an update is logged as d and c; firn.table.<schema>.<table>.keys declares one',
      );
    row.show('old');
    this.#write(log, 'd');
    row.show('new');
    this.#write(log, 'c', this.#sequence);
  }

  /** `origin`: the `d` row whose values stand in for the columns that this row lacks. */
  #write(log: Log, operation: 'r' | 'c' | 'u' | 'd' | 't', origin?: number): void {
    const { row } = log;
    const { kind, table, transaction, file, offset, invalidValues } = row.change;
    // Even an update with every column seen so far may lack one that has not been seen yet.
    let partial = kind === 'update' && table.shape === 'fragment';
    for (let column = 0; column < table.columns.length; column++) {
      const cells = row.cellsOf(column);
      if (cells.tag(column) !== MISSING) writer.copy(cells, column);
      else {
        partial = true;
        writer.null();
      }
    }
    const hasValues = operation !== 'd' && operation !== 't';
    if (partial && hasValues) this.#mark(log, 'partial');
    writer.text(operation);
    writer.text(String(++this.#sequence));
    writer.cell(commitTimeOf(transaction));
    const logTable = this.#tableOf(log);
    if (logTable === log.partial) {
      const given = table.columns.filter((_, column) => row.cellsOf(column).tag(column) !== MISSING);
      // An id still finds its column after a rename.
      const ids = given.flatMap(({ id }) => id ?? []);
      const content = { present: given.map(({ name }) => name), ids: ids.length ? ids : undefined, origin };
      writer.cell(partial && hasValues ? JSON.stringify(content) : null);
    }
    const after = writer.finish();
    this.#emit({
      kind: kind === 'copy' ? kind : 'insert',
      table: logTable,
      before: null,
      after,
      transaction,
      file,
      offset,
      invalidValues: hasValues ? invalidValues : undefined,
    });
  }

  #tableOf(log: Log): Table {
    return this.#stateOf(log) === 'partial' ? log.partial : log.plain;
  }

  #stateOf(log: Log): State | undefined {
    const known = this.#states.get(log);
    if (known) return known;
    const states = log.entries.map((entry) => this.#ledger.get(entry));
    return (['partial', 'plain'] as const).find((state) => states.includes(state));
  }

  #mark(log: Log, atLeast: State): void {
    const known = this.#states.get(log);
    if (known === 'partial' || known === atLeast) return;
    const state = this.#stateOf(log) === 'partial' ? 'partial' : atLeast;
    this.#states.set(log, state);
    for (const entry of log.entries) this.#ledger.set(entry, state);
  }
}
