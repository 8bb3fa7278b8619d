import fc from 'fast-check';
import type { SourceEvent } from '../../src/core/event.ts';
import type { Cell } from '../../src/core/image.ts';
import type { Table } from '../../src/core/table.ts';
import { insert, ROLL, remove, truncate, update } from '../support/events.ts';

export type Row = (string | null)[];

/** Few keys and few values, so that chains, swaps and equal rows are common. */
const KEYS = ['1', '2', '3', '-4', '50', null];
const value = fc.constantFrom<string | null>('a', 'b', '', "it's \\N", null);
const partial = fc.oneof(value, fc.constant(undefined));
const pick = fc.nat(KEYS.length * 10);

const step = fc.oneof(
  { weight: 5, arbitrary: fc.record({ op: fc.constant('insert'), pick, values: fc.tuple(value, value) }) },
  { weight: 4, arbitrary: fc.record({ op: fc.constant('update'), pick, values: fc.tuple(partial, partial) }) },
  { weight: 6, arbitrary: fc.record({ op: fc.constant('move'), pick, to: pick, values: fc.tuple(partial, partial) }) },
  { weight: 3, arbitrary: fc.record({ op: fc.constant('delete'), pick }) },
  {
    weight: 3,
    arbitrary: fc.record({
      op: fc.constant('commit'),
      cut: fc.constantFrom('none', 'none', 'none', 'batch', 'restart'),
    }),
  },
);

export const steps = fc.array(
  fc.oneof({ weight: 40, arbitrary: step }, { weight: 1, arbitrary: fc.record({ op: fc.constant('truncate') }) }),
  {
    minLength: 15,
    maxLength: 60,
  },
);
export type Steps = typeof steps extends fc.Arbitrary<infer T> ? T : never;

export interface History {
  readonly script: SourceEvent[][];
  /** The lengths of script after which the process is replaced by another. */
  readonly restarts: number[];
  /** The table after each transaction, applied row by row. */
  readonly states: Row[][];
  /** Each key's last row, whether or not it is still there. */
  readonly lastRows: Row[];
}

/** Plays steps on a table of a key and two values, in a plain list. With no key, rows may repeat. */
export function play(table: Table, given: Steps, keys: readonly (string | null)[] = KEYS): History {
  const keyed = table.key?.length !== 0;
  const history = { script: [] as SourceEvent[][], restarts: [] as number[], states: [] as Row[][] };
  const last = new Map<string | null, Row>();
  let rows: Row[] = [];
  let open: SourceEvent[] = [];
  const vacant = (choice: number) => {
    const free = keyed ? keys.filter((key) => rows.every(([id]) => id !== key)) : KEYS.slice(-2);
    return free[choice % free.length];
  };

  for (const next of [...given, { op: 'commit', cut: 'restart' } as const]) {
    const at = 'pick' in next ? next.pick % rows.length : -1;
    const old = rows[at];
    const before = keyed ? old?.slice(0, 1) : old;
    if (next.op === 'commit') {
      history.script.push(next.cut === 'batch' ? [...open, ROLL] : open);
      history.states.push([...rows]);
      if (next.cut === 'restart') history.restarts.push(history.script.length);
      open = [];
    } else if (next.op === 'truncate') {
      open.push(truncate(table));
      rows = [];
    } else if (next.op === 'insert') {
      const key = vacant(next.pick);
      if (key === undefined) continue;
      open.push(insert(table, key, ...next.values));
      rows.push([key, ...next.values]);
    } else if (old && before && next.op === 'delete') {
      open.push(remove(table, ...before));
      rows.splice(at, 1);
    } else if (old && before && next.op !== 'delete') {
      const key = next.op === 'move' ? vacant(next.to) : old[0];
      if (key === undefined) continue;
      const after: Cell[] = [key, ...next.values];
      open.push(update(table, keyed && next.op === 'update' ? null : before, after));
      rows[at] = after.map((cell, index) => (cell === undefined ? (old[index] ?? null) : cell));
    }
    for (const row of rows) last.set(row[0] ?? null, row);
  }
  return { ...history, lastRows: [...last.values()] };
}

export const sorted = (rows: readonly Row[] | undefined) => (rows ?? []).map((row) => JSON.stringify(row)).sort();
