import { withChanges } from '../../../checkpoint/state.ts';
import type { Batch, DdlStep } from '../../../core/batch.ts';
import { type Micros, type SourceEvent, type State, timestampOf } from '../../../core/event.ts';
import type { LiveJournal, RowChange } from '../../../core/steps.ts';
import type { Checkpoint } from '../../../core/target.ts';
import { type TargetTable, widensInPlace } from '../../../core/target-table.ts';
import { layoutChangesOf, storedTargetTables } from '../../../schema/schema-plan.ts';
import { commitRow, type JournalRow, rowsOf, truncateRow } from './rows.ts';
import type { JournalSender } from './sender.ts';
import { shapeOf } from './shape.ts';
import { MARK_KEY } from './sql.ts';

/** How many characters may wait in memory: for their commit, to be sent, or for Snowflake to confirm them. */
const MAX_WAITING = 32 * 2 ** 20;
/** A mark that no row comes after, so that the views show the merged tables alone. */
const NO_OVERLAY = String(Number.MAX_SAFE_INTEGER);

/** Events that come through `change`, or that alter no row which a reader sees. */
const NEEDS_NO_ROW = new Set<SourceEvent['kind']>([
  'insert',
  'read',
  'update',
  'delete',
  'define',
  'copyStart',
  'copy',
]);

/** Where a batch ends in the journal. */
export interface BatchEnd {
  /** The number of the last row that the batch makes needless. */
  readonly mark: number;
  /** The number after the mark is left out until `release`, so that no view reads further before it is up to date. */
  readonly wasHeld: boolean;
}

/**
 * Numbers the changes of one claim, in the order of their commits. The views read up to the first number that is
 * missing. So a change that the journal cannot express is a number left out, which only the mark of a merge can pass.
 */
export class Journal implements LiveJournal {
  isHeld = false;
  readonly #epoch: number;
  readonly #sender: JournalSender;
  readonly #shapes = new WeakMap<TargetTable, string | null>();
  readonly #ends = new Map<string, BatchEnd>();
  /** The tables' definitions after the last batch that has rolled, and their shapes by id. */
  #layouts: State = new Map();
  #rolledShapes = new Map<string, string | null>();
  /** The marks of earlier claims, which the next batch removes. */
  #oldMarks: string[];

  /** The rows that have no number yet. The first `#whole` of them are of committed transactions. */
  #rows: JournalRow[] = [];
  #whole = 0;
  #length = 0;
  #sourceTime: Micros | null = null;
  #lastNumber = 0;

  constructor({ epoch, state }: Checkpoint, sender: JournalSender) {
    this.#epoch = epoch;
    this.#sender = sender;
    this.#oldMarks = [...state.keys()].filter((key) => key.startsWith(MARK_KEY));
    this.#followLayouts(state);
  }

  change(change: RowChange): void {
    const shape = this.isHeld ? null : this.#shapeOf(change.targetTable);
    if (shape) this.#add(rowsOf(change, shape));
  }

  took(kind: SourceEvent['kind'], table: TargetTable): void {
    if (this.isHeld) return;
    const shape = this.#shapeOf(table);
    if (shape !== (this.#rolledShapes.get(table.id) ?? null)) this.hold();
    else if (!shape || NEEDS_NO_ROW.has(kind)) return;
    else if (kind === 'truncate' && table.mode === 'merge') this.#add([truncateRow(shape)]);
    else this.hold();
  }

  hold(): void {
    this.isHeld = true;
    this.abort();
  }

  commit(time: Micros | null): void {
    if (this.isHeld) return;
    this.#whole = this.#rows.length;
    this.#sourceTime = time ?? this.#sourceTime;
  }

  abort(): void {
    for (const row of this.#rows.splice(this.#whole)) this.#length -= row.length;
  }

  roll(batch: Batch): Batch {
    this.flush();
    const wasHeld = this.#followLayouts(layoutChangesOf(batch)) || this.isHeld;
    if (wasHeld) this.#lastNumber++;
    const mark = this.#lastNumber;
    if (wasHeld) this.#lastNumber++;
    this.#ends.set(batch.id, { mark, wasHeld });
    this.isHeld = false;

    const key = MARK_KEY + this.#epoch;
    const removals = this.#oldMarks.splice(0).map((old): [string, null] => [old, null]);
    const state = new Map([...batch.state, ...removals, [key, String(mark)]]);
    if (batch.schema.before.every(keepsOverlayValid)) return { ...batch, state };
    const intent = new Map([...batch.schema.intent, [key, NO_OVERLAY]]);
    return { ...batch, state, schema: { ...batch.schema, intent } };
  }

  /** Numbers the rows of the committed transactions, and hands them to the sender with a commit row after them. */
  flush(): void {
    if (this.#whole === 0) return;
    const rows = this.#rows.splice(0, this.#whole);
    this.#whole = 0;
    for (const row of rows) this.#length -= row.length;
    rows.push(commitRow(this.#sourceTime === null ? null : timestampOf(this.#sourceTime)));
    this.#send(rows, this.#lastNumber + 1);
    this.#lastNumber += rows.length;
  }

  /** Once a batch has committed and the views are up to date with it: lets them read the rows that follow. */
  release(batch: Batch): BatchEnd {
    const end = this.#ends.get(batch.id);
    if (!end) throw new Error(`batch ${batch.id} did not roll in this journal`);
    this.#ends.delete(batch.id);
    this.#sender.discardUpTo(end.mark);
    if (end.wasHeld) this.#send([commitRow(null)], end.mark + 1);
    return end;
  }

  #add(rows: readonly JournalRow[] | undefined): void {
    for (const row of rows ?? []) {
      this.#rows.push(row);
      this.#length += row.length;
    }
    if (!rows || this.#length + this.#sender.waiting > MAX_WAITING) this.hold();
  }

  #send(rows: readonly JournalRow[], first: number): void {
    this.#sender.add(
      rows.map((row, index) => `{"EPOCH":${this.#epoch},"SEQ":${first + index},${row}}\n`),
      first,
    );
  }

  #shapeOf(table: TargetTable): string | null {
    if (!this.#shapes.has(table)) this.#shapes.set(table, shapeOf(table));
    return this.#shapes.get(table) ?? null;
  }

  /** Returns whether any table's shape has changed. */
  #followLayouts(changes: Batch['state']): boolean {
    if (changes.size === 0) return false;
    const before = this.#rolledShapes;
    this.#layouts = withChanges(this.#layouts, changes);
    const now = new Map(storedTargetTables(this.#layouts).map((table) => [table.id, shapeOf(table)]));
    this.#rolledShapes = now;
    return [...before.keys(), ...now.keys()].some((id) => (before.get(id) ?? null) !== (now.get(id) ?? null));
  }
}

/** DDL runs before its batch's rows. After any but these, earlier journal rows might be laid over the wrong column. */
function keepsOverlayValid(step: DdlStep): boolean {
  if (step.kind === 'retypeColumn') return widensInPlace(step.from, step.to);
  return step.kind === 'createTable' || step.kind === 'addColumn';
}
