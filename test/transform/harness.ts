import { loadSettings } from '../../src/config/settings.ts';
import { FirnError } from '../../src/core/error.ts';
import type { Change, SourceEvent, State } from '../../src/core/event.ts';
import { type Cell, cellsOf, type Image, imageOf } from '../../src/core/image.ts';
import type { Mapping } from '../../src/core/source.ts';
import type { Table, ValueType } from '../../src/core/table.ts';
import { createMapping } from '../../src/transform/mapping.ts';
import { Folder } from '../support/folder.ts';

const TYPES: Record<string, ValueType> = {
  text: { kind: 'text' },
  int: { kind: 'integer', bits: 32 },
  money: { kind: 'decimal', precision: 10, scale: 2 },
  number: { kind: 'number' },
  boolean: { kind: 'boolean' },
  date: { kind: 'date' },
  timestamp: { kind: 'timestamp' },
  timestamptz: { kind: 'timestamptz' },
};

/** `tableOf('shop.orders', 'id:int, note')`. The first column is the key. */
export function tableOf(name: string, columns: string, rest: Partial<Table> = {}): Table {
  const [table = '', schema, catalog] = name.split('.').reverse();
  const parsed = columns.split(', ').map((column, index) => {
    const [name = '', type = 'text'] = column.split(':');
    return { name, type: TYPES[type] as ValueType, id: String(index + 1) };
  });
  return { catalog, schema, name: table, columns: parsed, key: [0], keyEnforced: true, shape: 'declared', ...rest };
}

export const transaction = { time: Date.UTC(2026, 0, 2, 3, 4, 5) * 1000 + 678901, csn: '900', id: '7.1.2' };
export const COMMITTED = '2026-01-02 03:04:05.678901+00:00';
const NOW = Date.UTC(2026, 5, 1, 12);
export const commit: SourceEvent = { kind: 'commit', position: 'p', time: transaction.time };

export function change(kind: Change['kind'], table: Table, before: Cell[] | null, after: Cell[] | null): Change {
  const [old, now] = [before && imageOf(before), after && imageOf(after)];
  return { kind, table, before: old, after: now, transaction, file: 'dirdat/tr000000012', offset: 345 };
}

export const insert = (table: Table, ...row: Cell[]) => change('insert', table, null, row);
export const update = (table: Table, before: Cell[] | null, after: Cell[]) => change('update', table, before, after);
export const remove = (table: Table, ...row: Cell[]) => change('delete', table, row, null);
export const truncate = (table: Table) => change('truncate', table, null, null);

export interface Setup {
  readonly params?: string | Uint8Array;
  readonly properties?: string;
  readonly files?: Record<string, string>;
  readonly accept?: boolean;
}

/** A mapping made from files as a user writes them. */
export class Mapper {
  readonly mapping: Mapping;
  readonly logs: string[] = [];
  /** The state entries that the target would hold. */
  readonly state = new Map<string, string>();

  constructor(setup: Setup) {
    using folder = new Folder();
    for (const [name, text] of Object.entries(setup.files ?? {})) folder.write(name, text);
    if (setup.params !== undefined) folder.write('dirprm/r.prm', setup.params);
    const lines = [
      'firn.source=trail',
      'firn.source.path=.',
      setup.params !== undefined && 'firn.params=dirprm/r.prm',
      setup.properties,
    ];
    const { settings } = loadSettings(folder.write('p.properties', lines.filter(Boolean).join('\n')));
    const write = (level: string) => (fields: object, message: string) =>
      this.logs.push(`${level}: ${message} ${JSON.stringify(fields)}`);
    const log = { debug() {}, info: write('info'), warn: write('warn'), error: write('error') };
    this.mapping = createMapping({ ...settings.mapping, acceptSchemaChange: setup.accept }, log, { now: () => NOW });
  }

  /** One read, which starts from the state entries of the reads before it. */
  events(...events: SourceEvent[]): SourceEvent[] {
    const emitted: SourceEvent[] = [];
    const take = this.mapping.open(new Map(this.state) as State, (event) => {
      emitted.push(event);
      if (event.kind !== 'state') return;
      if (event.value === null) this.state.delete(event.key);
      else this.state.set(event.key, event.value);
    });
    for (const event of events) take(event);
    return emitted;
  }

  /** The same in words, without state entries and commits: `update (1, a) -> (1, ?)`, where `?` is missing. */
  lines(...events: SourceEvent[]): string[] {
    return this.events(...events).flatMap((event) => {
      if (event.kind === 'state' || event.kind === 'commit') return [];
      if (event.kind === 'badRecord') return event.error.code;
      if (event.kind === 'fill') return `fill ${event.table.columns[event.column]?.name} ${event.value}`;
      if (!('after' in event)) return event.kind;
      const spell = (image: Image) =>
        `(${cellsOf(image, event.table.columns.length)
          .map((cell) => (cell === undefined ? '?' : (cell ?? 'NULL')))
          .join(', ')})`;
      return `${event.kind} ${[event.before, event.after].flatMap((image) => (image ? spell(image) : [])).join(' -> ')}`.trim();
    });
  }

  /** The tables that a source table is mapped to. */
  tables(table: Table): Table[] {
    return this.events({ kind: 'define', table, transaction }).flatMap((event) =>
      event.kind === 'define' ? event.table : [],
    );
  }

  table(table: Table): Table {
    return this.tables(table)[0] as Table;
  }
}

export const params = (text: string, properties?: string) => new Mapper({ params: text, properties });
export const properties = (...lines: string[]) => new Mapper({ properties: lines.join('\n') });
export const columnNames = (table: Table) => table.columns.map(({ name }) => name).join(', ');

/** `CODE at place: message`, for a failure that must be a coded one. */
export function failure(attempt: () => unknown): string {
  try {
    attempt();
  } catch (error) {
    if (error instanceof FirnError) return `${error.code} at ${error.place}: ${error.message}`;
    throw error;
  }
  throw new Error('it did not fail');
}
