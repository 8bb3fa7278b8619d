import type { Change, SourceEvent, Transaction } from '../../../core/event.ts';
import type { TargetLookup } from '../../../core/stored-rows.ts';
import { commitAndWait, type ReadContext } from '../../database/context.ts';
import type { EventSpool } from '../../database/event-spool.ts';
import { isAtOrPast } from '../position.ts';
import type { MysqlTable } from '../table.ts';
import type { MysqlTables } from '../tables.ts';
import { actionOf, type CascadeGraph, reachBeyond, reachOf, type TableNode, type Trigger } from './graph.ts';
import { type Cascade, type Scenario, Simulation } from './simulation.ts';
import { TargetRows } from './target-rows.ts';

/** A transaction's deletes or updates of a table that a cascading key refers to. */
export interface ParentWrite {
  /** The table's `sqlName`. */
  readonly id: string;
  readonly trigger: Trigger;
  /** It ran with `foreign_key_checks` on. Otherwise the server carried out no cascade. */
  readonly isChecked: boolean;
}

/** What cascades have done to a table since the snapshot of its copy. */
interface CopyBacklog {
  readonly cascades: Cascade[];
  /** The transactions in which a key of the table on itself may have acted. */
  readonly transactions: Set<string | undefined>;
  /** The graph at the first cascade. */
  readonly graph: CascadeGraph;
  /** Why the table needs another copy after this one. */
  doubt?: string;
}

const ALTERED = 'it was altered during its copy';
const MAX_BACKLOG = 200_000;
/** About the most that one simulation takes in. */
export const WINDOW = { events: 100_000, bytes: 32 * 2 ** 20 };

export const bytesOf = (event: SourceEvent): number =>
  'after' in event ? (event.before?.length ?? 0) + (event.after?.length ?? 0) : 0;

/**
 * Works out the changes that foreign keys make, which the log leaves out. It finds the child rows in the target, and
 * turns each cascade into ordinary deletes and updates of them. A table for which it cannot is copied again.
 */
export class CascadeResolver {
  readonly #context: ReadContext;
  readonly #tables: MysqlTables;
  readonly #lookup: TargetLookup | undefined;
  /** The transactions that may have begun a cascade from a table that is following, each with its graph. */
  readonly #triggering = new WeakMap<Transaction, { graph: CascadeGraph; writes: readonly ParentWrite[] }>();
  readonly #backlogs = new WeakMap<EventSpool, CopyBacklog>();

  constructor(context: ReadContext, tables: MysqlTables, lookup: TargetLookup | undefined) {
    this.#context = context;
    this.#tables = tables;
    this.#lookup = lookup;
  }

  /** Call it before the transaction's state entries are saved. */
  committed(transaction: Transaction, writes: readonly ParentWrite[]): void {
    const graph = this.#tables.cascadeGraph;
    const isMixed = writes.some(({ isChecked }) => !isChecked);
    for (const { id, trigger } of writes.filter(({ isChecked }) => isChecked)) {
      const node = graph.named(id);
      const edges = node?.toChildren.filter((edge) => actionOf(edge, trigger)) ?? [];
      if (!node || edges.length === 0) continue;
      const { replica } = node;
      if (isMixed) this.#doubtAll(reachOf(edges, trigger), 'a transaction changed foreign_key_checks halfway');
      else if (replica && !replica.spool) this.#triggering.set(transaction, { graph, writes });
      else this.#doubtAll(reachBeyond(node, edges, trigger), `${id} is not replicated, or was not current`);
      if (replica?.spool && edges.some(({ child }) => child === node)) {
        const backlog = this.#backlogOf(replica.spool, graph);
        if (hasRoom(backlog)) backlog.transactions.add(transaction.id);
      }
    }
  }

  /** Undefined unless the transaction has to go through `simulate`. */
  graphOf(transaction: Transaction): CascadeGraph | undefined {
    return this.#triggering.get(transaction)?.graph;
  }

  /** Gives up on the cascades of a transaction that `simulate` will not see. */
  abandon(transaction: Transaction, reason: string): void {
    const { graph, writes = [] } = this.#triggering.get(transaction) ?? {};
    for (const { id, trigger } of writes) this.#doubtAll(reachOf(graph?.named(id)?.toChildren ?? [], trigger), reason);
  }

  /**
   * Call it between transactions, once all that came before `events` has been yielded. Unless it `mayCommit`, it cannot
   * bring the target up to that point, and so looks nothing up.
   */
  async *simulate(
    graph: CascadeGraph,
    events: readonly SourceEvent[],
    mayCommit: boolean,
  ): AsyncGenerator<SourceEvent[], Simulation> {
    const cascades = ({ transaction }: Change) => this.#triggering.has(transaction);
    const simulation = yield* this.#run({ graph, events, cascades }, mayCommit);
    for (const { spool, cascade } of simulation.deferred) this.#defer(this.#backlogOf(spool, graph), cascade);
    for (const [node, reason] of simulation.doubts) this.#doubtAll([node], reason);
    return simulation;
  }

  /**
   * Yields the changes that waited during a copy, with the cascades that reached the table meanwhile. To look up the
   * copied rows it has them committed first. That is safe, as the table's stored state still says that it needs a copy.
   */
  async *replay(tracked: MysqlTable, spool: EventSpool): AsyncGenerator<readonly SourceEvent[]> {
    const backlog = this.#backlogs.get(spool);
    const replayed = backlog?.graph.named(tracked.key);
    if (backlog && replayed?.replica?.table !== tracked.table) backlog.doubt ??= ALTERED;
    if (!backlog || backlog.doubt) yield* spool.drain();
    else {
      const cascades = ({ transaction }: Change) => backlog.transactions.has(transaction.id);
      for await (const events of inWindows(spool, backlog.cascades)) {
        if (events.some(({ kind }) => kind === 'define')) backlog.doubt ??= ALTERED;
        const simulation = yield* this.#run({ graph: backlog.graph, events, cascades, replayed }, !backlog.doubt);
        backlog.doubt ??= simulation.doubts.get(replayed as TableNode);
        yield simulation.events;
      }
    }
    if (backlog?.doubt) tracked.requireSnapshot(explain(backlog.doubt));
  }

  /** Each round finds the rows of one more level, and InnoDB allows fifteen. */
  async *#run(scenario: Scenario, mayCommit: boolean): AsyncGenerator<SourceEvent[], Simulation> {
    const stored = new TargetRows(mayCommit ? this.#lookup : undefined);
    let simulation = new Simulation(scenario, stored);
    if (stored.isLacking && mayCommit) yield* commitAndWait(this.#context, [], null);
    while (stored.isLacking) {
      await stored.fetch();
      simulation = new Simulation(scenario, stored);
    }
    return simulation;
  }

  /** A copy under way is finished first, or a table with frequent cascades would never get one. */
  #doubtAll(nodes: readonly TableNode[], reason: string): void {
    for (const { replica } of nodes) {
      const tracked = replica?.tracked;
      if (!tracked || tracked.needsSnapshot || this.#tables.get(tracked.key) !== tracked) continue;
      if (tracked.spool) this.#backlogOf(tracked.spool, this.#tables.cascadeGraph).doubt ??= reason;
      else tracked.requireSnapshot(explain(reason));
    }
  }

  #backlogOf(spool: EventSpool, graph: CascadeGraph): CopyBacklog {
    const backlog = this.#backlogs.get(spool) ?? { cascades: [], transactions: new Set(), graph };
    this.#backlogs.set(spool, backlog);
    return backlog;
  }

  /** The replay runs on the backlog's graph, so the cascade takes that graph's edge. */
  #defer(backlog: CopyBacklog, cascade: Cascade): void {
    const edge = backlog.graph.edgeOf(cascade.edge.child.id, cascade.edge.key);
    if (!edge) backlog.doubt ??= ALTERED;
    else if (hasRoom(backlog)) backlog.cascades.push({ ...cascade, edge });
  }
}

function hasRoom(backlog: CopyBacklog): boolean {
  if (backlog.cascades.length + backlog.transactions.size >= MAX_BACKLOG)
    backlog.doubt ??= 'too many cascades came during its copy';
  return !backlog.doubt;
}

const explain = (reason: string) => `a foreign key may have changed its rows, and ${reason}`;

/** Merges a spool and cascades in the order of the log. */
async function* inWindows(spool: EventSpool, cascades: readonly Cascade[]): AsyncGenerator<(SourceEvent | Cascade)[]> {
  let window: (SourceEvent | Cascade)[] = [];
  let [next, bytes] = [0, 0];
  for await (const events of spool.drain()) {
    for (const event of events) {
      while ('after' in event && comesBefore(cascades[next], event)) window.push(cascades[next++] as Cascade);
      window.push(event);
      bytes += bytesOf(event);
    }
    if (window.length < WINDOW.events && bytes < WINDOW.bytes) continue;
    yield window;
    [window, bytes] = [[], 0];
  }
  yield window.concat(cascades.slice(next));
}

function comesBefore(cascade: Cascade | undefined, { file, offset }: Change): boolean {
  if (!cascade) return false;
  return isAtOrPast({ file, offset: offset ?? 0 }, { file: cascade.cause.file, offset: cascade.cause.offset ?? 0 });
}
