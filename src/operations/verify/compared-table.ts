import { FirnError } from '../../core/error.ts';
import type { Change, SourceEvent, State } from '../../core/event.ts';
import type { Inspector, ScanRequest } from '../../core/inspector.ts';
import { silentLog } from '../../core/log.ts';
import type { Mapping } from '../../core/source.ts';
import { type Column, qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import { displayName, type MappedColumn, type TargetTable } from '../../core/target-table.ts';
import type { Binding } from '../../schema/binding.ts';
import { Catalog } from '../../schema/catalog.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { TableSql } from '../../sql/plan/table-sql.ts';
import { normalizerFor } from './canonical.ts';
import { type Identity, type Row, RowShape } from './shape.ts';
import { StoredTable, type Warehouse } from './stored-table.ts';

/** All that a comparison reads. It writes to none of it. */
export interface Sides extends Warehouse {
  readonly inspector: Inspector;
  readonly mapping: Mapping;
}

/** A row that the target should hold. */
export interface ExpectedRow {
  readonly row: Row;
  /** As the mapping passed it on. */
  readonly change: Change;
  readonly hasBadValue: boolean;
}

const POLICY = { createsTables: true, dropsColumns: false, dropsTables: false, wholeImages: false };
const LOG_COLUMN = /^_FIRN_(OP|SEQ|COMMITTED_AT|PARTIAL)$/;
/** The source's types whose values a target column of each kind keeps as they are, so that a key finds its row. */
const PRESERVED_KINDS: Readonly<Record<string, readonly string[]>> = {
  decimal: ['integer', 'decimal', 'number'],
  text: ['text'],
  date: ['date'],
  timestamp: ['timestamp'],
  timestamptz: ['timestamptz'],
};

const incomplete = (reason: string) => new FirnError('VERIFY_INCOMPLETE', reason);

/** A target table and the source tables mapped to it. Their rows go through the pipeline's own mapping and binding. */
export class ComparedTable {
  readonly sides: Sides;
  readonly sources: readonly Table[];
  /** As the target has it now. */
  targetTable!: TargetTable;
  shape!: RowShape;
  stored!: StoredTable;
  /** The ordinal of each of the shape's columns. */
  ordinals: readonly number[] = [];
  /** Columns that are left out, since a query cannot tell what they should hold. */
  uncompared: readonly string[] = [];
  /** Why the target is not meant to equal the source. */
  exemption: string | undefined;
  /** Someone has changed a column's type since the pipeline last read it. */
  retyped = false;
  /** By mapped table. */
  readonly bindings = new Map<Table, Binding>();
  /** Mapped tables that go to this one and have written nothing yet, with why their rows cannot be compared. */
  readonly unwritten = new Map<Table, FirnError>();
  readonly #state: State;
  #badValues = 0;

  private constructor(sides: Sides, state: State, sources: readonly Table[]) {
    this.sides = sides;
    this.sources = sources;
    this.#state = state;
  }

  static async of(sides: Sides, state: State, targetTableId: string): Promise<ComparedTable> {
    const stored = storedTargetTables(state).find(({ id }) => id === targetTableId);
    if (!stored) throw incomplete('the pipeline no longer fills it');
    const sources: Table[] = [];
    for (const table of await sides.inspector.tables(state)) {
      if (!hasSource(stored, table)) continue;
      if (table.behind) throw incomplete(table.behind);
      sources.push(await sides.inspector.describe(table));
    }
    const compared = new ComparedTable(sides, state, sources);
    await compared.#bind(stored);
    return compared;
  }

  get name(): string {
    return displayName(this.targetTable.name);
  }

  /** With `wanted`, at least the rows that have those identities. */
  async *expected(wanted?: readonly Identity[], after?: readonly string[]): AsyncGenerator<readonly ExpectedRow[]> {
    let chunk: ExpectedRow[] = [];
    const map = this.sides.mapping.open(this.#state, (event) => {
      if (event.kind !== 'copy') return;
      if (this.unwritten.has(event.table)) throw this.unwritten.get(event.table);
      const binding = this.bindings.get(event.table);
      if (!binding) return;
      const before = this.#badValues;
      const cells = binding.after(event, '');
      const row = this.ordinals.map((ordinal, index) => this.shape.normalize(index, cells.cell(ordinal) ?? null));
      chunk.push({ row, change: event, hasBadValue: this.#badValues > before });
    });
    for (const table of this.sources) {
      for await (const changes of this.sides.inspector.scan(table, { only: this.#keyFilter(table, wanted), after })) {
        for (const change of changes) map(change);
        yield chunk;
        chunk = [];
      }
    }
  }

  async #bind(stored: TargetTable): Promise<void> {
    const targetTable = await this.#bindSources(stored);
    const { name, mode, mappedColumns } = targetTable;
    const [first] = this.bindings.values();
    if (!first) throw incomplete('no source table is mapped to it');
    this.targetTable = targetTable;
    this.retyped = mappedColumns.some(({ type }, ordinal) => type.sql !== stored.mappedColumns[ordinal]?.type.sql);

    const key = mode === 'append' ? this.#logKey(first) : first.key;
    const columnAt = (ordinal: number) => mappedColumns[ordinal] as MappedColumn;
    const replicated = [...mappedColumns.keys()].filter((ordinal) => this.#isReplicated(ordinal));
    this.ordinals = replicated.filter((ordinal) => this.#isComparable(ordinal, key));
    this.uncompared = replicated
      .filter((ordinal) => !this.ordinals.includes(ordinal))
      .map((ordinal) => columnAt(ordinal).name);
    this.exemption = this.#exemption(key);

    const columns = this.ordinals.map(columnAt);
    const all = mappedColumns.filter(({ state }) => state !== 'dropped');
    const only = new TableSql(this.sides.dialect, targetTable).mine;
    this.shape = new RowShape(columns, this.exemption ? [] : key.map((ordinal) => this.ordinals.indexOf(ordinal)));
    this.stored = new StoredTable(this.sides, this.shape, { name, mode, columns, all, only });
  }

  /** Fills `bindings` and `unwritten`. Returns the table as the target has it now. */
  async #bindSources(stored: TargetTable): Promise<TargetTable> {
    const { target, mapping } = this.sides;
    const hooks = {
      onBadValue: () => void this.#badValues++,
      onChange: (_: string, changes: readonly string[]) => {
        throw incomplete(`its definition is not the source's: ${changes.join('; ')}`);
      },
    };
    const catalog = new Catalog(this.#state, target, POLICY, hooks, silentLog);
    const defined: SourceEvent[] = [];
    const map = mapping.open(this.#state, (event) => defined.push(event));
    for (const table of this.sources) map({ kind: 'define', table, transaction: { time: null } });
    const mapped = defined.flatMap((event) => (event.kind === 'define' ? [event.table] : []));
    // If several MAPs lead from one source table to this target table, `stored` names only the one used last.
    const named = mapped.filter((table) => stored.sources.some(({ route }) => route === table.target?.route));
    const destinations = new Set(named.map(destinationOf));
    const others = mapped.filter((table) => !named.includes(table) && destinations.has(destinationOf(table)));
    for (const table of [...named, ...others]) {
      const binding = await catalog.bind(table, false).catch((error) => {
        if (named.includes(table) || !(error instanceof FirnError && error.code === 'VERIFY_INCOMPLETE')) throw error;
        this.unwritten.set(table, error);
        return null;
      });
      if (binding?.targetTable.id === stored.id) this.bindings.set(table, binding);
    }
    return catalog.targetTables.get(stored.id);
  }

  /** For each binding, the source column that fills a target column. */
  #sourceColumns(ordinal: number): (Column | undefined)[] {
    return [...this.bindings.values()].map(({ table, ordinalOf }) => table.columns[ordinalOf.indexOf(ordinal)]);
  }

  /** Whether a target column gets its values from the source, and is not one that firn adds. */
  #isReplicated(ordinal: number): boolean {
    const isLog = this.targetTable.mode === 'append';
    return this.#sourceColumns(ordinal).some((column) => column && !(isLog && LOG_COLUMN.test(column.name)));
  }

  /** Whether a query of the source can tell what a target column should hold. */
  #isComparable(ordinal: number, key: readonly number[]): boolean {
    const { type, generated } = this.targetTable.mappedColumns[ordinal] as MappedColumn;
    const isQueryable = this.#sourceColumns(ordinal).every((column) => column && !column.volatile);
    return isQueryable && generated !== 'virtual' && (key.includes(ordinal) || normalizerFor(type) !== undefined);
  }

  #exemption(key: readonly number[]): string | undefined {
    const bindings = [...this.bindings.values()];
    if (bindings.some(({ table }) => table.target?.diverges))
      return 'its MAP drops or converts changes, so it is not meant to equal the source';
    if (!key.every((ordinal) => this.#isComparable(ordinal, key)) || this.ordinals.length === 0)
      return 'its key cannot be told from the source';
    if (this.targetTable.mode === 'append' && (key.length === 0 || bindings.length > 1))
      return 'a change log can be compared only by the key of one source table';
    return undefined;
  }

  /** A log has no key of its own, but its rows still carry that of the table which it logs. */
  #logKey({ table, ordinalOf }: Binding): number[] {
    return (table.target?.logKey ?? []).map((column) => ordinalOf[column] as number);
  }

  /** A key that the mapping hashes, computes or retypes cannot be looked up, and then the whole table is read. */
  #keyFilter(source: Table, wanted: readonly Identity[] | undefined): ScanRequest['only'] {
    const [binding, other] = [...this.bindings.values()].filter(({ table }) => isSameTable(table, source));
    if (!wanted || !binding || other || this.shape.key.length === 0) return undefined;
    const columns = this.shape.key.map((index) => {
      const ordinal = this.ordinals[index] as number;
      const column = binding.table.columns[binding.ordinalOf.indexOf(ordinal)] as Column;
      const isKept = PRESERVED_KINDS[(this.targetTable.mappedColumns[ordinal] as MappedColumn).type.kind]?.includes(
        column.type.kind,
      );
      return isKept ? source.columns.indexOf(column) : -1;
    });
    const values = wanted.map((identity) => this.shape.keyOf(identity));
    if (columns.includes(-1) || values.some((key) => key.includes(null))) return undefined;
    return { columns, values: values as string[][] };
  }
}

const plainName = ({ schema, name }: SourceName) => qualifiedName({ schema, name });

function destinationOf({ schema, name, target }: Table): string {
  return JSON.stringify([
    target?.database?.text,
    target?.schema?.text ?? schema,
    target?.name?.text ?? name,
  ]).toUpperCase();
}

export function isSameTable(a: SourceName & { id?: string }, b: Table): boolean {
  return (a.id !== undefined && a.id === b.id) || plainName(a) === plainName(b);
}

export function hasSource(targetTable: TargetTable, table: SourceName): boolean {
  return !targetTable.displaced && targetTable.sources.some(({ name }) => name === plainName(table));
}
