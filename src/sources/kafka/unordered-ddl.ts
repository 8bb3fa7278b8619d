import type { ColumnChange, DdlAction } from '../../core/ddl.ts';
import type { Ddl, SourceEvent, State, StateEntry } from '../../core/event.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';

/**
 * Debezium writes schema changes to a topic of their own, so firn cannot tell between which of a table's changes one
 * belongs. Most need no order, as the table's records show the new columns. This refuses those that change existing rows.
 */
export class UnorderedDdl {
  readonly #state: State;
  readonly #entries: StateEntry[] = [];
  readonly #dropped = new Set<string>();

  constructor(state: State) {
    this.#state = state;
  }

  /** The same statement with no actions but refusals, after the state entries that it calls for. */
  eventsOf(ddl: Ddl): SourceEvent[] {
    const actions = ddl.actions?.flatMap((action): DdlAction[] => {
      if (action.kind === 'unsupported') return [action];
      const harm = this.#harmOf(action, ddl.place);
      if (harm === undefined || action.kind === 'dropSchema') return [];
      const reason = `it ${harm}, and its topic has no order with that of the table`;
      const tables = action.kind === 'rename' ? [action.table, action.to] : [action.table];
      return tables.map((table) => ({ kind: 'unsupported', table, reason }));
    });
    return [...this.#entries.splice(0), { ...ddl, actions }];
  }

  #harmOf(action: Exclude<DdlAction, { kind: 'unsupported' }>, place: string): string | undefined {
    switch (action.kind) {
      case 'dropSchema':
        return this.#rememberDrop(action.schema, place);
      case 'drop':
        return this.#rememberDrop(qualifiedName(action.table), place);
      case 'create':
        return [qualifiedName(action.table), action.table.schema ?? ''].some((name) => this.#wasDropped(name))
          ? 'makes a dropped table anew'
          : undefined;
      case 'truncate':
        return 'empties the table';
      case 'rename':
        return 'renames the table';
      case 'alter':
        return action.columns.map((column) => this.#harmOfColumn(action.table, column, place)).find(Boolean);
    }
  }

  #harmOfColumn(table: SourceName, column: ColumnChange, place: string): string | undefined {
    const name = `${qualifiedName(table)}:${column.name.toUpperCase()}`;
    if (column.kind === 'drop') return this.#rememberDrop(name, place);
    if (column.kind === 'add') {
      if (this.#wasDropped(name)) return `adds the dropped column ${column.name} again`;
      return column.value === null ? undefined : `gives the existing rows a value in ${column.name}`;
    }
    if (column.newName.toUpperCase() !== column.name.toUpperCase()) return `renames the column ${column.name}`;
    const mayChangeValues = column.convertedTo && column.convertedTo.kind !== 'text';
    return mayChangeValues ? `may convert the values of ${column.name}` : undefined;
  }

  /** A drop does no harm until its name is used again. */
  #rememberDrop(name: string, place: string): undefined {
    this.#dropped.add(name);
    this.#entries.push({ kind: 'state', key: stateKeyOf(name), value: place });
  }

  #wasDropped(name: string): boolean {
    return this.#dropped.has(name) || this.#state.has(stateKeyOf(name));
  }
}

function stateKeyOf(name: string): string {
  return `kafka:dropped:${name}`;
}
