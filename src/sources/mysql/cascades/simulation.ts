import type { Change, SourceEvent } from '../../../core/event.ts';
import { type Cell, Cells, type Image, imageOf } from '../../../core/image.ts';
import type { EventSpool } from '../../database/event-spool.ts';
import {
  actionOf,
  type CascadeGraph,
  columnsOf,
  type Edge,
  edgesAfter,
  effectOf,
  obstacleOf,
  type Replica,
  reachBeyond,
  reachOf,
  type TableNode,
  type Trigger,
} from './graph.ts';
import type { TargetRows } from './target-rows.ts';
import { type Row, referenceOf, WorkingSet } from './working-set.ts';

const UNREADABLE = 'a key holds a value that firn cannot read';

/** One parent row's delete or change of key, as it acts on one child table. */
export interface Cascade {
  readonly kind: 'cascade';
  readonly edge: Edge;
  readonly trigger: Trigger;
  /** The referenced values before and, for an update, after. */
  readonly old: readonly Cell[];
  readonly next: readonly Cell[];
  /** The logged change that began it. */
  readonly cause: Pick<Change, 'transaction' | 'file' | 'offset'>;
}

export interface Scenario {
  readonly graph: CascadeGraph;
  readonly events: readonly (SourceEvent | Cascade)[];
  /** Whether the server carried out cascades for a logged change. */
  cascades(change: Change): boolean;
  /** The events are the spool of this table's copy. Other tables are left alone. */
  readonly replayed?: TableNode;
}

/**
 * Does what InnoDB did: runs the log's changes in order over the rows that they can reach, and writes down each row that
 * a cascade changes. It notes in `TargetRows` which rows it lacked, and is right only if it lacked none.
 */
export class Simulation {
  /** The scenario's events, with the changes that the log left out. */
  readonly events: SourceEvent[] = [];
  /** Tables that a cascade may have changed in ways that are not in `events`, and why. */
  readonly doubts = new Map<TableNode, string>();
  /** How many of `events` came before the first doubt. */
  certainEvents = Number.POSITIVE_INFINITY;
  /** Cascades into tables that are being copied. */
  readonly deferred: { readonly spool: EventSpool; readonly cascade: Cascade }[] = [];
  readonly #scenario: Scenario;
  readonly #stored: TargetRows;
  readonly #sets = new Map<TableNode, WorkingSet>();
  readonly #columns = new Map<TableNode, readonly number[]>();
  /** Tables with a row whose key or foreign key the log could not deliver. */
  readonly #unreadable = new Set<TableNode>();
  readonly #cells = new Cells();

  constructor(scenario: Scenario, stored: TargetRows) {
    this.#scenario = scenario;
    this.#stored = stored;
    for (const event of scenario.events) {
      if (event.kind === 'cascade') this.#cascade(event);
      else {
        this.events.push(event);
        if ('after' in event) this.#follow(event);
      }
    }
  }

  #follow(change: Change): void {
    const node = this.#scenario.graph.of(change.table);
    if (!node) return;
    const set = node.toParents.length > 0 && change.table.key?.length ? this.#setOf(node) : undefined;
    if (change.kind === 'truncate') {
      set?.truncate();
      return;
    }
    if (this.#hasUnreadableKey(node, change)) {
      this.#unreadable.add(node);
      const triggers = change.before ? ([change.after ? 'update' : 'delete'] as const) : [];
      for (const trigger of triggers)
        for (const each of reachOf(node.toChildren, trigger)) this.#doubt(each, UNREADABLE);
      return;
    }
    const logged = change.before && this.#read(node, change.before, []);
    const old = logged && change.before && this.#read(node, change.before, set?.get(logged) ?? []);
    const row = change.after && this.#read(node, change.after, old ?? []);
    if (old) set?.remove(old);
    if (row) set?.put(row);
    if (old && this.#scenario.cascades(change)) this.#propagate(node, old, row, change);
  }

  /** A row has been updated, or with no `row` deleted. */
  #propagate(node: TableNode, old: Row, row: Row | null, { transaction, file, offset }: Cascade['cause']): void {
    const { replayed } = this.#scenario;
    const trigger = row ? 'update' : 'delete';
    for (const edge of node.toChildren) {
      if (!actionOf(edge, trigger) || (replayed && edge.child !== replayed)) continue;
      const [before, next] = [old, row ?? []].map((each) => edge.referenced.map((at) => each[at])) as [Cell[], Cell[]];
      const isUnchanged = row && !edge.referenced.includes(-1) && before.every((value, at) => value === next[at]);
      if (isUnchanged || before.includes(null)) continue;
      this.#cascade({ kind: 'cascade', edge, trigger, old: before, next, cause: { transaction, file, offset } });
    }
  }

  #cascade(cascade: Cascade): void {
    const { edge, trigger, old } = cascade;
    const { child } = edge;
    const spool = this.#scenario.replayed ? undefined : child.replica?.spool;
    if (!child.replica || spool) {
      const reach = reachBeyond(child, edgesAfter(edge, trigger), effectOf(edge, trigger));
      for (const node of reach) this.#doubt(node, `${child.id} was not current`);
      if (spool) this.deferred.push({ spool, cascade });
      return;
    }
    const set = this.#setOf(child);
    const reference = referenceOf(edge, old);
    const obstacle =
      this.doubts.get(child) ??
      (this.#unreadable.has(child) ? UNREADABLE : undefined) ??
      obstacleOf(edge, trigger) ??
      this.#stored.obstacleOf(child, effectOf(edge, trigger)) ??
      (!reference || set.hasUnclearReference(edge) ? 'firn cannot tell which rows refer to the parent row' : undefined);
    if (obstacle || !reference) {
      this.#doubt(child, obstacle as string);
      for (const node of reachOf([edge], trigger)) this.#doubt(node, `${child.id} was not current`);
      return;
    }
    if (!set.isComplete) this.#stored.need(edge, reference);
    const rows = set.referring(edge, reference);
    // An update that only changes the letter case puts its rows back into `rows`.
    for (const row of [...rows]) {
      const current = set.get(row);
      if (current && rows.has(current)) this.#change(cascade, set, current);
    }
  }

  #change({ edge, trigger, next, cause }: Cascade, set: WorkingSet, old: Row): void {
    const { table } = edge.child.replica as Replica;
    const kind = effectOf(edge, trigger);
    let row: Cell[] | null = null;
    set.remove(old);
    if (kind === 'update') {
      row = [...old];
      for (const [at, column] of edge.columns.entries())
        row[column] = actionOf(edge, trigger) === 'setNull' ? null : next[at];
      set.put(row);
    }
    this.events.push({ kind, table, before: imageOf(old), after: row && imageOf(row), ...cause });
    this.#propagate(edge.child, old, row, cause);
  }

  #doubt(node: TableNode, reason: string): void {
    const { replayed } = this.#scenario;
    if (!node.replica || this.doubts.has(node) || (replayed && node !== replayed)) return;
    this.doubts.set(node, reason);
    this.certainEvents = Math.min(this.certainEvents, this.events.length);
  }

  #hasUnreadableKey(node: TableNode, { invalidValues = [], invalidBefore = [] }: Change): boolean {
    return [...invalidValues, ...invalidBefore].some(({ column }) => columnsOf(node).includes(column));
  }

  #setOf(node: TableNode): WorkingSet {
    const set = this.#sets.get(node) ?? new WorkingSet(node, this.#stored.rowsOf(node));
    this.#sets.set(node, set);
    return set;
  }

  /** The cells of an image, and for those that it leaves out the cells of `base`. */
  #read(node: TableNode, image: Image, base: Row): Row {
    const columns = this.#columns.get(node) ?? columnsOf(node);
    this.#columns.set(node, columns);
    const row = [...base];
    this.#cells.load(image);
    for (const column of columns) {
      const cell = this.#cells.cell(column);
      if (cell !== undefined) row[column] = cell;
    }
    return row;
  }
}
