import { FirnError } from '../../core/error.ts';
import type { SourceEvent } from '../../core/event.ts';
import { groupBy } from '../../core/group-by.ts';
import type { TableRegistry } from '../database/table-registry.ts';
import { type ChildChange, mayHaveCollided } from './child-keys.ts';
import type { PostgresContext } from './context.ts';
import type { PostgresDefinition } from './definition.ts';
import { stateOf } from './failure.ts';
import { addGeneratedCells, hasGeneratedColumns } from './generated.ts';
import { joinRows } from './raw-row.ts';
import type { PostgresTable } from './table.ts';
import { TableQuery } from './table-query.ts';

/** Its cells are in the order of the table's definition. */
export interface HeldChange extends ChildChange {
  readonly tracked: PostgresTable;
  readonly xid: number;
  /** How many events come before it. */
  readonly index: number;
  /** Decodes its finished rows, and adds the events. */
  readonly emit: (body: Buffer, events: SourceEvent[]) => void;
}

/** The SQLSTATEs of a lost or refused connection, which is no fault of one table. */
const OUTAGE = /^(08|53|57)/;

/**
 * Changes that wait for a question to the source: for their generated columns, or whether another child holds their
 * key. All those of one chunk share the queries.
 */
export class HeldChanges {
  readonly #context: PostgresContext;
  readonly #tables: TableRegistry;
  #changes: HeldChange[] = [];

  constructor(context: PostgresContext, tables: TableRegistry) {
    this.#tables = tables;
    this.#context = context;
  }

  get count(): number {
    return this.#changes.length;
  }

  add(change: HeldChange): void {
    this.#changes.push(change);
  }

  /** Puts the changes in their places among `events`. Call it before any of their tables is redefined. */
  async release(events: SourceEvent[]): Promise<void> {
    const changes = this.#changes;
    for (const [tracked, own] of groupBy(changes, (change) => change.tracked)) await this.#complete(tracked, own);

    const others = events.splice(0);
    const saved = new Set<PostgresTable>();
    this.#changes = [];
    let next = 0;
    for (const change of changes) {
      while (next < change.index) events.push(others[next++] as SourceEvent);
      // What was found against a table must commit with the first change that it concerns.
      if (!saved.has(change.tracked)) change.tracked.save(events);
      saved.add(change.tracked);
      if (change.tracked.isFollowing) change.emit(joinRows(change), events);
    }
    while (next < others.length) events.push(others[next++] as SourceEvent);
  }

  /** After a failure: the events that come before every held change. */
  before(events: readonly SourceEvent[]): SourceEvent[] {
    return events.slice(0, this.#changes[0]?.index);
  }

  async #complete(tracked: PostgresTable, changes: readonly HeldChange[]): Promise<void> {
    const definition = tracked.definition as PostgresDefinition;
    const checksKeys = definition.keysMayCollide && !definition.doubt;
    if (!checksKeys && !hasGeneratedColumns(definition)) return;
    try {
      const query = await TableQuery.open(this.#context, definition, [...new Set(changes.map(({ xid }) => xid))]);
      await addGeneratedCells(query, definition, changes);
      if (checksKeys && (await mayHaveCollided(query, definition, changes))) {
        tracked.markDoubtful('two tables of its inheritance tree may have held one key');
        this.#tables.requestPoll();
      }
    } catch (error) {
      const state = stateOf(error);
      if (!(error instanceof FirnError) || (state ? OUTAGE.test(state) : error.retry)) throw error;
      // The server's message may quote a value.
      const cause = state ? `SQLSTATE ${state}` : error.message;
      tracked.requireSnapshot(`the source could not be asked for its generated columns or its keys (${cause})`);
    }
  }
}
