import { type Change, type Ddl, type Micros, placeOf, type SourceEvent, timestampOf } from '../../../core/event.ts';
import { Cells, MISSING, VALUE } from '../../../core/image.ts';
import { qualifiedName, type SourceName, type Table } from '../../../core/table.ts';
import type { Break, Inspection } from './inspection.ts';

export interface TableStats {
  readonly table: string;
  /** Null if the trail does not say; empty if there is none. */
  key: string[] | null;
  inserts: number;
  /** Rows of a Debezium snapshot. */
  reads: number;
  updates: number;
  deletes: number;
  truncates: number;
  keyUpdates: number;
  /** Updates that leave columns out. */
  partialUpdates: number;
  largestValue: { column: string; bytes: number } | null;
}

/** Something that firn could not apply, however often it occurs. */
export interface Problem {
  /** `file`: the rest of the file cannot be read. `record`: firn stops, or rejects it. `value`: the row is applied. */
  readonly scope: 'file' | 'record' | 'value';
  readonly table: string | null;
  readonly message: string;
  readonly fix: string | null;
  readonly firstAt: string | null;
  count: number;
}

export interface TrailStats {
  readonly formats: string[];
  readonly files: number;
  readonly changes: number;
  readonly transactions: number;
  /** Cut short by a restart of Extract. Their changes are counted again where they are written again. */
  readonly abandonedTransactions: number;
  readonly repeatedRecords: number;
  readonly ddlStatements: number;
  readonly firstCommit: string | null;
  readonly lastCommit: string | null;
  /** Shares of all updates, from 0 to 1. */
  readonly keyUpdateShare: number;
  readonly partialImageShare: number;
  readonly largestLob: { table: string; column: string; bytes: number } | null;
  readonly unfinished: 'record' | 'transaction' | null;
  readonly tables: TableStats[];
  readonly problems: Problem[];
  readonly warnings: string[];
}

const COUNTERS = {
  insert: 'inserts',
  read: 'reads',
  copy: 'reads',
  update: 'updates',
  delete: 'deletes',
  truncate: 'truncates',
} as const;
const LOB_KINDS = new Set(['text', 'binary', 'json', 'array']);
/** Beyond this many kinds, problems are counted together. */
const MAX_PROBLEMS = 1000;

export async function statsOf(inspection: Inspection): Promise<TrailStats> {
  const tally = new Tally();
  for await (const events of inspection.events()) for (const event of events) tally.add(event);
  const tables = [...tally.tables.values()].sort((a, b) => (a.table < b.table ? -1 : 1));
  const sum = (count: (table: TableStats) => number) => tables.reduce((total, table) => total + count(table), 0);
  const updates = sum((table) => table.updates) || 1;
  const values = tables.flatMap(({ table, largestValue }) => (largestValue ? [{ table, ...largestValue }] : []));
  return {
    formats: [...inspection.formats],
    files: inspection.files.names.length,
    changes: sum((table) => table.inserts + table.reads + table.updates + table.deletes + table.truncates),
    transactions: tally.transactions,
    abandonedTransactions: tally.abandoned,
    repeatedRecords: inspection.repeated,
    ddlStatements: tally.statements,
    firstCommit: tally.first === undefined ? null : timestampOf(tally.first),
    lastCommit: tally.last === undefined ? null : timestampOf(tally.last),
    keyUpdateShare: sum((table) => table.keyUpdates) / updates,
    partialImageShare: sum((table) => table.partialUpdates) / updates,
    largestLob: values.sort((a, b) => b.bytes - a.bytes)[0] ?? null,
    unfinished: inspection.unfinished ?? null,
    tables,
    problems: [...tally.problems.values()],
    warnings: [...inspection.warnings],
  };
}

class Tally {
  readonly tables = new Map<string, TableStats>();
  readonly problems = new Map<string, Problem>();
  transactions = 0;
  abandoned = 0;
  statements = 0;
  first: Micros | undefined;
  last: Micros | undefined;
  readonly #byDefinition = new WeakMap<Table, TableStats>();
  readonly #before = new Cells();
  readonly #after = new Cells();
  #open = false;

  add(event: SourceEvent | Break): void {
    if (event.kind === 'commit' || event.kind === 'abort') {
      if (this.#open && event.kind === 'abort') this.abandoned++;
      if (this.#open && event.kind === 'commit') {
        this.transactions++;
        this.first ??= event.time ?? undefined;
        this.last = event.time ?? this.last;
      }
      this.#open = false;
    } else if (event.kind === 'ddl') this.#statement(event);
    else if (event.kind === 'break' || event.kind === 'badRecord') {
      const { message, fix, place } = event.error;
      const table = event.kind === 'badRecord' && event.table ? qualifiedName(event.table) : null;
      this.#problem({ scope: event.kind === 'break' ? 'file' : 'record', table, message, fix, firstAt: place ?? null });
    } else if ('after' in event) this.#change(event);
  }

  #statement({ actions = [], place }: Ddl): void {
    this.statements++;
    for (const action of actions) {
      if (action.kind === 'truncate') this.#statsNamed(action.table).truncates++;
      if (action.kind !== 'unsupported') continue;
      const table = action.table ? qualifiedName(action.table) : null;
      const message = `firn cannot follow a DDL statement, as ${action.reason}`;
      this.#problem({ scope: 'record', table, message, fix: null, firstAt: place });
    }
  }

  #change(change: Change): void {
    const { columns, key } = change.table;
    const stats = this.#statsOf(change.table);
    const before = this.#before.load(change.before ?? EMPTY);
    const after = this.#after.load(change.after ?? EMPTY);
    const report = (scope: Problem['scope'], message: string, fix: string | null) =>
      this.#problem({ scope, table: stats.table, message, fix, firstAt: placeOf(change) });
    this.#open = true;
    stats[COUNTERS[change.kind]]++;
    if (change.kind === 'truncate') return;

    for (const [index, { name, type }] of columns.entries()) {
      const length = LOB_KINDS.has(type.kind) && after.tag(index) === VALUE ? after.end(index) - after.start(index) : 0;
      const bytes = type.kind === 'binary' ? length / 2 : length;
      if (bytes > (stats.largestValue?.bytes ?? 0)) stats.largestValue = { column: name, bytes };
    }
    for (const invalidValue of change.invalidValues ?? [])
      report('value', `${columns[invalidValue.column]?.name}: ${invalidValue.reason}`, null);
    if (change.kind === 'update') {
      if (columns.some((_, index) => after.tag(index) === MISSING)) stats.partialUpdates++;
      const moved = (index: number) =>
        before.tag(index) !== MISSING && after.tag(index) !== MISSING && before.cell(index) !== after.cell(index);
      if (key?.some(moved)) stats.keyUpdates++;
    }
    if (key?.some((index) => before.tag(index) === MISSING && after.tag(index) === MISSING)) {
      report('record', `The ${change.kind} lacks a key column`, 'Have the source log every key column.');
    }
    const needsOldRow = !key?.length && (change.kind === 'update' || change.kind === 'delete');
    if (needsOldRow && columns.some((_, index) => before.tag(index) === MISSING)) {
      const fix = 'Set firn.table.<schema>.<table>.keys, or have the source log whole before images.';
      report('record', `The trail names no key, and the ${change.kind} has no whole before image`, fix);
    }
  }

  #statsOf(table: Table): TableStats {
    const known = this.#byDefinition.get(table);
    if (known) return known;
    const stats = this.#statsNamed(table);
    stats.key = table.key?.map((index) => table.columns[index]?.name ?? '') ?? null;
    this.#byDefinition.set(table, stats);
    return stats;
  }

  #statsNamed(table: SourceName): TableStats {
    const name = qualifiedName(table);
    const counts = { inserts: 0, reads: 0, updates: 0, deletes: 0, truncates: 0, keyUpdates: 0, partialUpdates: 0 };
    const stats = this.tables.get(name) ?? { table: name, key: null, ...counts, largestValue: null };
    this.tables.set(name, stats);
    return stats;
  }

  #problem(found: Omit<Problem, 'count'>): void {
    const keyOf = ({ scope, table, message, firstAt }: typeof found) =>
      JSON.stringify([scope, table, message, scope === 'file' && firstAt]);
    const full = this.problems.size >= MAX_PROBLEMS && !this.problems.has(keyOf(found));
    const problem = full ? { ...found, table: null, message: 'Problems of other kinds', fix: null } : found;
    const counted = this.problems.get(keyOf(problem)) ?? { ...problem, count: 0 };
    counted.count++;
    this.problems.set(keyOf(problem), counted);
  }
}

const EMPTY = Buffer.alloc(0);
