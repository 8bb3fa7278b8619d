import type { Change, SourceEvent } from '../../core/event.ts';
import { type Cell, imageOf } from '../../core/image.ts';
import type { Table, ValueType } from '../../core/table.ts';

/** Source transactions on one table, and the rows that the target must then have. Each transaction is a batch. */
export interface Scenario {
  readonly claim: string;
  readonly table: string;
  readonly transactions: readonly (readonly SourceEvent[])[];
  /** The columns to read back, in the order of the key. */
  readonly columns: readonly string[];
  readonly rows: readonly (readonly Cell[])[];
}

const INTEGER: ValueType = { kind: 'integer', bits: 64 };
const TEXT: ValueType = { kind: 'text' };

/** Values that a loader, a cast or a driver is apt to change, in the text that a query returns them as. */
const AWKWARD: readonly (readonly [name: string, type: ValueType, values: readonly Cell[]])[] = [
  ['text', TEXT, ['', null, 'NULL', '\\N', ' padded ', `'"\\`, 'two\r\nlines\t', 'naïve 雪 🏔']],
  ['integer', INTEGER, ['-9223372036854775808', '9223372036854775807', '9007199254740993']],
  ['decimal', { kind: 'decimal', precision: 38, scale: 18 }, ['-12345678901234567890.123456789012345678']],
  ['float', { kind: 'float' }, ['0.5', 'NaN', 'Infinity', '-Infinity']],
  ['boolean', { kind: 'boolean' }, ['true', 'false', null]],
  ['binary', { kind: 'binary' }, ['00ff', '']],
  ['date', { kind: 'date' }, ['0001-01-01', '1582-10-10', '9999-12-31']],
  ['time', { kind: 'time' }, ['00:00:00', '23:59:59.999999999']],
  ['timestamp', { kind: 'timestamp' }, ['1969-12-31 23:59:59.999999', '2024-03-10 02:30:00.123456789']],
  ['timestamptz', { kind: 'timestamptz' }, ['2024-01-01 00:10:00.5-03:30']],
  ['json', { kind: 'json' }, ['9007199254740993', '"text"', null]],
];

function change(kind: Change['kind'], table: Table, before: Cell[] | null, after: Cell[] | null): Change {
  const images = { before: before && imageOf(before), after: after && imageOf(after) };
  return { kind, table, ...images, transaction: { time: null }, file: 'firn check --deep', offset: null };
}

const insert = (table: Table, ...row: Cell[]) => change('insert', table, null, row);

function tableIn(schema: string, name: string, types: Record<string, ValueType>): Table {
  const columns = Object.entries({ id: INTEGER, ...types }).map(([column, type]) => ({ name: column, type }));
  return { schema, name, columns, key: [0], keyEnforced: true, shape: 'declared' };
}

/** Its first transactions are merged, which also trims the journal. `rows` is what the view shows before the last is. */
export function liveScenarioIn(schema: string): Scenario {
  const table = tableIn(schema, 'overlaid', { v: TEXT, n: INTEGER });
  return {
    claim: 'a live view shows changes that are not merged yet',
    table: table.name,
    transactions: [
      [insert(table, '1', 'kept', '1')],
      [insert(table, '2', 'deleted', '2')],
      [insert(table, '3', 'untouched', '3')],
      [
        change('update', table, ['1'], ['1', undefined, '10']),
        change('delete', table, ['2'], null),
        insert(table, '4', '\\N', null),
      ],
    ],
    columns: ['id', 'v', 'n'],
    rows: [
      ['1', 'kept', '10'],
      ['3', 'untouched', '3'],
      ['4', '\\N', null],
    ],
  };
}

export function scenariosIn(schema: string): Scenario[] {
  const tableOf = (name: string, types: Record<string, ValueType>) => tableIn(schema, name, types);
  const values = AWKWARD.map(([name, type, cells]): Scenario => {
    const table = tableOf(`awkward_${name}`, { v: type });
    return {
      claim: `awkward ${name} values arrive unchanged`,
      table: table.name,
      transactions: [cells.map((cell, id) => insert(table, String(id), cell))],
      columns: ['v'],
      rows: cells.map((cell) => [cell]),
    };
  });
  const moved = tableOf('moved', { v: TEXT });
  const aborted = tableOf('aborted', {});
  const [narrow, wide] = [tableOf('altered', { n: INTEGER }), tableOf('altered', { n: TEXT, added: TEXT })];
  return [
    ...values,
    {
      claim: 'a key change keeps the values that it leaves out, and a delete removes its row',
      table: moved.name,
      transactions: [
        [insert(moved, '1', 'kept'), insert(moved, '2', 'deleted')],
        [change('update', moved, ['1'], ['3']), change('delete', moved, ['2'], null)],
      ],
      columns: ['id', 'v'],
      rows: [['3', 'kept']],
    },
    {
      claim: 'a transaction that the source aborts leaves no row',
      table: aborted.name,
      transactions: [[insert(aborted, '1'), { kind: 'abort' }, insert(aborted, '2')]],
      columns: ['id'],
      rows: [['2']],
    },
    {
      claim: 'a new column and a new type keep the rows',
      table: wide.name,
      transactions: [[insert(narrow, '1', '100')], [insert(wide, '2', 'many', 'new')]],
      columns: ['n', 'added'],
      rows: [
        ['100', null],
        ['many', 'new'],
      ],
    },
  ];
}
