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
import { spellerOf } from './canonical.ts';
import { type Identity, type Row, Shape } from './shape.ts';
import { StoredTable, type Warehouse } from './stored-table.ts';

/** All that a comparison reads. It writes to none of it. */
export interface Sides extends Warehouse {
  readonly inspector: Inspector;
  readonly mapping: Mapping;
}

/** A row that the target should hold. */
export interface Expected {
  readonly row: Row;
  /** As the mapping passed it on. */
  readonly change: Change;
  readonly hasBadValue: boolean;
}

const POLICY = { createsTables: true, dropsColumns: false, dropsTables: false, wholeImages: false };
const LOG_COLUMN = /^_FIRN_(OP|SEQ|COMMITTED_AT|PARTIAL)$/;
/** The source's types whose values a target column of each kind keeps as they are, so that a key finds its row. */
const KEPT: Readonly<Record<string, readonly string[]>> = {
  decimal: ['integer', 'decimal', 'number'],
  text: ['text'],
  date: ['date'],
  timestamp: ['timestamp'],
  timestamptz: ['timestamptz'],
};

export const incomplete = (reason: string) => new FirnError('VERIFY_INCOMPLETE', reason);

/** One target table and the source tables that feed it. Their rows go through the pipeline's own mapping and binding. */
export class Subject {
  readonly sides: Sides;
  readonly sources: readonly Table[];
  /** As the target has it now. */
  targetTable!: TargetTable;
  shape!: Shape;
  stored!: StoredTable;
  /** The slot of each of the shape's columns. */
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
  readonly unmet = new Map<Table, FirnError>();
  readonly #state: State;
  #badValues = 0;

  private constructor(sides: Sides, state: State, sources: readonly Table[]) {
    this.sides = sides;
    this.sources = sources;
    this.#state = state;
  }

  static async of(sides: Sides, state: State, targetTableId: string): Promise<Subject> {
    const stored = storedTargetTables(state).find(({ id }) => id === targetTableId);
    if (!stored) throw incomplete('the pipeline no longer fills it');
    const sources: Table[] = [];
    for (const table of await sides.inspector.tables(state)) {
      if (!isFedBy(stored, table)) continue;
      if (table.behind) throw incomplete(table.behind);
      sources.push(await sides.inspector.describe(table));
    }
    const subject = new Subject(sides, state, sources);
    await subject.#bind(stored);
    return subject;
  }

  get name(): string {
    return displayName(this.targetTable.name);
  }

  /** With `wanted`, at least the rows that have those identities. */
  async *expected(wanted?: readonly Identity[], after?: readonly string[]): AsyncGenerator<readonly Expected[]> {
    let chunk: Expected[] = [];
    const map = this.sides.mapping.open(this.#state, (event) => {
      if (event.kind !== 'copy') return;
      if (this.unmet.has(event.table)) throw this.unmet.get(event.table);
      const binding = this.bindings.get(event.table);
      if (!binding) return;
      const before = this.#badValues;
      const cells = binding.after(event, '');
      const row = this.ordinals.map((ordinal, index) => this.shape.spell(index, cells.cell(ordinal) ?? null));
      chunk.push({ row, change: event, hasBadValue: this.#badValues > before });
    });
    for (const table of this.sources) {
      for await (const changes of this.sides.inspector.scan(table, { only: this.#only(table, wanted), after })) {
        for (const change of changes) map(change);
        yield chunk;
        chunk = [];
      }
    }
  }

  async #bind(stored: TargetTable): Promise<void> {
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
    // Of several MAPs from one source table to this one, the layout names only the last that it met.
    const named = mapped.filter((table) => stored.sources.some(({ route }) => route === table.target?.route));
    const destinations = new Set(named.map(destinationOf));
    const others = mapped.filter((table) => !named.includes(table) && destinations.has(destinationOf(table)));
    for (const table of [...named, ...others]) {
      const binding = await catalog.bind(table, false).catch((error) => {
        if (named.includes(table) || !(error instanceof FirnError && error.code === 'VERIFY_INCOMPLETE')) throw error;
        this.unmet.set(table, error);
        return null;
      });
      if (binding?.targetTable.id === stored.id) this.bindings.set(table, binding);
    }
    const bindings = [...this.bindings.values()];
    const [first] = bindings;
    if (!first) throw incomplete('no source table is mapped to it');
    const targetTable = catalog.targetTables.get(stored.id);
    this.targetTable = targetTable;
    this.retyped = targetTable.mappedColumns.some(
      ({ type }, ordinal) => type.sql !== stored.mappedColumns[ordinal]?.type.sql,
    );

    const columnsOf = (ordinal: number) =>
      bindings.map(({ table, ordinalOf }) => table.columns[ordinalOf.indexOf(ordinal)]);
    const isLog = targetTable.mode === 'append';
    const key = isLog ? this.#logKey(first) : first.key;
    const fed = [...targetTable.mappedColumns.keys()].filter((ordinal) => {
      const columns = columnsOf(ordinal);
      return columns.some((column) => column && !(isLog && LOG_COLUMN.test(column.name)));
    });
    const isKnown = (ordinal: number) => {
      const { type, generated } = targetTable.mappedColumns[ordinal] as MappedColumn;
      const told = columnsOf(ordinal).every((column) => column && !column.volatile);
      return told && generated !== 'virtual' && (key.includes(ordinal) || spellerOf(type) !== undefined);
    };
    this.ordinals = fed.filter(isKnown);
    this.uncompared = fed
      .filter((ordinal) => !isKnown(ordinal))
      .map((ordinal) => (targetTable.mappedColumns[ordinal] as MappedColumn).name);
    if (bindings.some(({ table }) => table.target?.diverges))
      this.exemption = 'its MAP drops or converts changes, so it is not meant to equal the source';
    else if (!key.every(isKnown) || this.ordinals.length === 0)
      this.exemption = 'its key cannot be told from the source';
    else if (isLog && (key.length === 0 || bindings.length > 1))
      this.exemption = 'a change log can be compared only by the key of one source table';

    const columns = this.ordinals.map((ordinal) => targetTable.mappedColumns[ordinal] as MappedColumn);
    const all = targetTable.mappedColumns.filter(({ state }) => state !== 'dropped');
    this.shape = new Shape(columns, this.exemption ? [] : key.map((ordinal) => this.ordinals.indexOf(ordinal)));
    const only = new TableSql(this.sides.dialect, targetTable).mine;
    this.stored = new StoredTable(this.sides, this.shape, {
      name: targetTable.name,
      mode: targetTable.mode,
      columns,
      all,
      only,
    });
  }

  /** A log has no key of its own, but its rows still carry that of the table which it logs. */
  #logKey({ table, ordinalOf }: Binding): number[] {
    return (table.target?.logKey ?? []).map((column) => ordinalOf[column] as number);
  }

  /** A key that the mapping hashes, computes or retypes cannot be looked up, and then the whole table is read. */
  #only(source: Table, wanted: readonly Identity[] | undefined): ScanRequest['only'] {
    const [binding, other] = [...this.bindings.values()].filter(({ table }) => isSameTable(table, source));
    if (!wanted || !binding || other || this.shape.key.length === 0) return undefined;
    const columns = this.shape.key.map((index) => {
      const ordinal = this.ordinals[index] as number;
      const column = binding.table.columns[binding.ordinalOf.indexOf(ordinal)] as Column;
      const isKept = KEPT[(this.targetTable.mappedColumns[ordinal] as MappedColumn).type.kind]?.includes(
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

export function isFedBy(targetTable: TargetTable, table: SourceName): boolean {
  return !targetTable.displaced && targetTable.sources.some(({ name }) => name === plainName(table));
}
