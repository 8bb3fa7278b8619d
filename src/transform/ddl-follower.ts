import { type ColumnChange, type DdlAction, idOfName, newId } from '../core/ddl.ts';
import { digestOf } from '../core/digest.ts';
import { FirnError } from '../core/error.ts';
import type { Change, Ddl, SourceEvent, State, Transaction } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { type Selection, usesColumn } from '../core/source.ts';
import { type Column, qualifiedName, type SourceName, type Table, type ValueType } from '../core/table.ts';
import type { Emit, Transform } from '../core/transform.ts';
import { type ColumnIdentity, DdlHistory, identified, identityOf, withColumns } from './ddl-history.ts';
import { MappingState } from './mapping-state.ts';

const UNKNOWN: ValueType = { kind: 'unknown' };
const SHOWN_CHARACTERS = 2000;

/**
 * The step that carries out the DDL of a source which cannot be asked for a table's definition. It turns a statement's
 * actions into the events that a database source would send, and gives later changes the ids that follow a rename.
 */
export function ddlFollower(selection: Selection, log: Log): Transform {
  return { open: (state, emit) => new DdlFollower(selection, log, state, emit).take };
}

type Origin = Pick<Change, 'transaction' | 'file' | 'offset'>;

class DdlFollower {
  readonly #selection: Selection;
  readonly #log: Log;
  readonly #emit: Emit;
  readonly #state: MappingState;
  readonly #history: DdlHistory;
  /** Each of the source's tables as it is passed on. It is cleared whenever a history changes. */
  #identified = new WeakMap<Table, Table>();

  constructor(selection: Selection, log: Log, stored: State, emit: Emit) {
    this.#selection = selection;
    this.#log = log;
    this.#emit = emit;
    this.#state = new MappingState(stored);
    this.#history = new DdlHistory(this.#state);
  }

  readonly take = (event: SourceEvent): void => {
    if ('after' in event) {
      const table = this.#identified.get(event.table) ?? this.#identify(event);
      this.#emit(table === event.table ? event : { ...event, table });
      return;
    }
    if (event.kind === 'commit') this.#state.commit(this.#emit);
    if (event.kind === 'abort') {
      this.#state.abort();
      this.#identified = new WeakMap();
    }
    this.#emit(event);
    if (event.kind === 'ddl' && event.actions) this.#follow(event, event.actions);
  };

  #identify(change: Change): Table {
    const { table } = change;
    if (table.id === undefined) this.#emptyIfDropped(table, change);
    const result = table.id === undefined ? identified(table, this.#history.of(table)) : table;
    this.#identified.set(table, result);
    return result;
  }

  #follow(ddl: Ddl, actions: readonly DdlAction[]): void {
    const { statement, place, object } = ddl;
    if (!object || this.#selection.table(object)) {
      const message = actions.length > 0 ? 'DDL at the source' : 'DDL at the source changes no row';
      this.#log.info({ place, statement: statement.slice(0, SHOWN_CHARACTERS) }, message);
    }
    for (const [index, action] of actions.entries()) {
      this.#act(action, ddl, (name) => newId(digestOf(JSON.stringify([place, statement, index, name]), 16)));
    }
    if (actions.length > 0) this.#identified = new WeakMap();
  }

  /** `idFor` gives the id of whatever takes a name next. */
  #act(action: DdlAction, ddl: Ddl, idFor: (name: string) => string): void {
    if (action.kind === 'dropSchema') this.#history.dropSchema(action.schema, idFor(action.schema));
    else if (action.kind === 'rename') this.#rename(action.table, action.to, ddl, idFor(action.table.name));
    else if (action.table && !this.#selection.table(action.table)) return;
    else if (action.kind === 'unsupported') this.#refuse(ddl, action.table, action.reason);
    else if (action.kind === 'alter') this.#alter(action.table, action.columns, ddl, idFor);
    else if (action.kind === 'drop') this.#drop(action.table, ddl);
    else if (action.kind === 'create') this.#emptyIfDropped(action.table, originOf(ddl));
    else this.#truncate(action.table, originOf(ddl), false);
  }

  #truncate(name: SourceName, { transaction, file, offset }: Origin, recreated: boolean): void {
    const table = this.#outline(name);
    this.#emit({ kind: 'truncate', table, before: null, after: null, transaction, file, offset, recreated });
  }

  /** The target keeps a dropped table's rows until the source has a table of that name again. */
  #emptyIfDropped(name: SourceName, origin: Origin): void {
    const history = this.#history.of(name);
    const schemaDrop = this.#history.lastSchemaDrop(name);
    if (!history.dropped && history.schemaDrop === schemaDrop) return;
    // A drop of the schema has not told the target yet, which must forget the old columns' ids.
    if (!history.dropped)
      this.#emit({
        kind: 'drop',
        table: this.#outline(name, `DROP SCHEMA ${name.schema}`),
        transaction: origin.transaction,
      });
    this.#history.set(name, { id: history.id, columns: [], schemaDrop });
    this.#truncate(name, origin, true);
  }

  #drop(name: SourceName, ddl: Ddl): void {
    // The definition lets firn find a target table that it has not written to yet.
    const table = this.#define(this.#outline(name, ddl.statement), ddl);
    this.#emit({ kind: 'drop', table, transaction: transactionOf(ddl) });
    this.#history.set(name, { id: table.id, columns: [], dropped: true });
  }

  #rename(from: SourceName, to: SourceName, ddl: Ddl, nextId: string): void {
    const [wasWanted, isWanted] = [this.#selection.table(from), this.#selection.table(to)];
    if (!wasWanted) {
      if (isWanted) this.#refuse(ddl, to, `it gives ${qualifiedName(to)} the rows of a table that is not replicated`);
      return;
    }
    if (!isWanted) {
      this.#drop(from, ddl);
      return;
    }
    this.#emptyIfDropped(from, originOf(ddl));
    const { id = idOfName(qualifiedName({ schema: from.schema, name: from.name })), ...history } =
      this.#history.of(from);
    this.#define({ ...this.#outline(from, ddl.statement), id }, ddl);
    const formerNames = [...(history.formerNames ?? []), from];
    this.#history.set(from, { id: nextId, columns: [], schemaDrop: history.schemaDrop });
    this.#history.set(to, { ...history, id, formerNames, schemaDrop: this.#history.lastSchemaDrop(to) });
    this.#define({ ...this.#outline(to, ddl.statement), ddl: { statement: ddl.statement, renamedFrom: from } }, ddl);
  }

  #alter(name: SourceName, changes: readonly ColumnChange[], ddl: Ddl, idFor: (name: string) => string): void {
    this.#emptyIfDropped(name, originOf(ddl));
    const history = this.#history.of(name);
    const freed: ColumnIdentity[] = [];
    const dropped: ColumnIdentity[] = [];
    const columns: (Column & ColumnIdentity)[] = [];
    const fills: { column: number; value: string }[] = [];
    for (const change of changes) {
      if (change.kind === 'add') {
        const { type, value } = change;
        if (value === undefined && usesColumn(this.#selection, name, change.name))
          this.#refuse(ddl, name, `firn cannot work out the value that the existing rows get in ${change.name}`);
        if (typeof value === 'string') fills.push({ column: columns.length, value });
        columns.push({ name: change.name, id: idFor(change.name), type, inferred: true });
        continue;
      }
      const old = identityOf(history, change.name);
      freed.push({ name: change.name, id: idFor(change.name) });
      if (change.kind === 'drop') dropped.push(old);
      else columns.push({ ...renamed(old, change.newName), type: UNKNOWN, convertedTo: change.convertedTo });
    }
    const identities = columns.map(({ name, id, formerNames }) => ({ name, id, formerNames }));
    this.#history.set(name, withColumns(history, [...freed, ...identities]));
    const table = { ...this.#outline(name, ddl.statement), columns, ddl: { statement: ddl.statement, dropped } };
    this.#define(table, ddl);
    for (const fill of fills) this.#emit({ kind: 'fill', table, ...fill });
  }

  /** A table of which only the name is known. `statement` is the DDL that defines or drops it. */
  #outline({ catalog, schema, name }: SourceName, statement?: string): Table {
    const { id, formerNames } = this.#history.of({ catalog, schema, name });
    const unknown = { columns: [], key: undefined, keyEnforced: false, shape: 'fragment' } as const;
    return {
      catalog,
      schema,
      name,
      id,
      formerNames,
      ...unknown,
      ddl: statement === undefined ? undefined : { statement },
    };
  }

  #define(table: Table, ddl: Ddl): Table {
    this.#emit({ kind: 'define', table, transaction: transactionOf(ddl) });
    return table;
  }

  #refuse({ statement, place }: Ddl, table: SourceName | undefined, reason: string): void {
    const message = `firn cannot follow this DDL, as ${reason}: ${statement.slice(0, SHOWN_CHARACTERS)}`;
    this.#emit({
      kind: 'badRecord',
      error: new FirnError('DDL_UNSUPPORTED', message, { place }),
      raw: statement,
      table,
    });
  }
}

function renamed(column: ColumnIdentity, name: string): ColumnIdentity {
  if (name.toUpperCase() === column.name.toUpperCase()) return { ...column, name };
  return { name, id: column.id, formerNames: [...(column.formerNames ?? []), column.name] };
}

const transactionOf = (ddl: Ddl): Transaction => ddl.transaction ?? { time: null };

const originOf = (ddl: Ddl): Origin => ({ transaction: transactionOf(ddl), file: ddl.place, offset: null });
