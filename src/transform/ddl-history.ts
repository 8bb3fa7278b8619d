import { idOfName } from '../core/ddl.ts';
import { type Column, qualifiedName, type SourceName, type Table } from '../core/table.ts';
import type { MappingState } from './mapping-state.ts';
import { indexOfName } from './names.ts';

export type ColumnIdentity = Pick<Column, 'name' | 'formerNames'> & { readonly id: string };

/** What DDL has done to the table that has a name now. It is stored as JSON. */
export interface TableHistory extends Pick<Table, 'id' | 'formerNames'> {
  /** The columns that DDL has touched, and the names that it has freed, each with the id of its next column. */
  readonly columns: readonly ColumnIdentity[];
  /** The table was dropped, so the target's rows must go when another takes its name. */
  readonly dropped?: boolean;
  /** The last drop of its schema that the target's rows already reflect. */
  readonly schemaDrop?: string;
}

const tableKey = (table: SourceName) => `ddl:table:${qualifiedName(table)}`;
const schemaKey = (schema: string | undefined) => `ddl:schema:${schema}`;

/** The history of each table, in state entries. A table that no DDL has touched has none. */
export class DdlHistory {
  readonly #state: MappingState;

  constructor(state: MappingState) {
    this.#state = state;
  }

  /** A DDL record may lack the catalog that its table's changes have. */
  of({ catalog, schema, name }: SourceName): TableHistory {
    const text = this.#state.get(tableKey({ catalog, schema, name })) ?? this.#state.get(tableKey({ schema, name }));
    return text === null ? { columns: [] } : JSON.parse(text);
  }

  set(table: SourceName, history: TableHistory): void {
    this.#state.set(tableKey(table), JSON.stringify(history));
  }

  lastSchemaDrop({ schema }: SourceName): string | undefined {
    return this.#state.get(schemaKey(schema)) ?? undefined;
  }

  dropSchema(schema: string, id: string): void {
    this.#state.set(schemaKey(schema), id);
  }
}

/** A statement may spell a column in another letter case than its records do. */
export function identityOf({ columns }: TableHistory, name: string): ColumnIdentity {
  return columns[indexOfName(columns, { text: name })] ?? { name, id: idOfName(name) };
}

/** The history with these columns in place of any that had their names. A later one replaces an earlier one. */
export function withColumns(history: TableHistory, changed: readonly ColumnIdentity[]): TableHistory {
  const byName = new Map([...history.columns, ...changed].map((column) => [column.name.toUpperCase(), column]));
  return { ...history, columns: [...byName.values()] };
}

/** The table with the ids and former names that its history gives. It is the same object if there are none. */
export function identified(table: Table, { id, formerNames, columns: known }: TableHistory): Table {
  if (id === undefined && known.length === 0) return table;
  const byIndex = new Map(known.map((column) => [indexOfName(table.columns, { text: column.name }), column]));
  const columns = table.columns.map((column, index) => ({ ...byIndex.get(index), ...column }));
  return { ...table, id, formerNames, columns };
}
