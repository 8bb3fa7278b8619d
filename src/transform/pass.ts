import { FirnError } from '../core/error.ts';
import {
  type BadRecord,
  type Change,
  type Fill,
  placeOf,
  type SourceEvent,
  type State,
  type TableEvent,
} from '../core/event.ts';
import { qualifiedName, type SourceName, type Table } from '../core/table.ts';
import { ChangeLog } from './change-log.ts';
import type { DdlWatch } from './ddl-watch.ts';
import { mapFill } from './fills.ts';
import { type Emit, Ledger } from './ledger.ts';
import type { Context } from './outputs.ts';
import { WITHHELD } from './privacy.ts';
import type { Route } from './route.ts';
import type { Router } from './router.ts';

export interface Parts {
  readonly router: Router;
  readonly ddl: DdlWatch;
  readonly context: Context;
  readonly marksEveryCopy: boolean;
  /** Whether a record of this table, or of an unknown one, may hold a value that must not be written. */
  readonly mayHide: (table: SourceName | undefined) => boolean;
}

/** The mapping over one read of the source. */
export class Pass {
  readonly #parts: Parts;
  readonly #emit: Emit;
  readonly #ledger: Ledger;
  readonly #log: ChangeLog;
  /** Tables whose definition the ledger has seen. An abort empties it, as it takes back what the ledger learnt. */
  #met = new WeakMap<Table, readonly Route[]>();

  constructor(parts: Parts, state: State, emit: Emit) {
    this.#parts = parts;
    this.#emit = emit;
    this.#ledger = new Ledger(state);
    this.#log = new ChangeLog(this.#ledger, emit, parts.context.warn, parts.marksEveryCopy);
    parts.ddl.abandon();
  }

  readonly take = (event: SourceEvent): void => {
    switch (event.kind) {
      case 'commit':
        this.#log.commit();
        this.#ledger.commit(this.#emit);
        this.#parts.ddl.commit();
        this.#emit(event);
        break;
      case 'abort':
        this.#log.abort();
        this.#ledger.abort();
        this.#parts.ddl.abandon();
        this.#met = new WeakMap();
        this.#emit(event);
        break;
      case 'state':
        this.#emit(event);
        break;
      case 'ddl':
        this.#parts.ddl.statement(event, this.#ledger);
        if (this.#isWanted(event.object)) this.#emit(event);
        break;
      case 'badRecord':
        if (this.#isWanted(event.table)) this.#emit(this.#parts.mayHide(event.table) ? withheld(event) : event);
        break;
      case 'fill':
        for (const route of this.#routesOf(event)) mapFill(event, route, this.#outlet(route));
        break;
      case 'define':
      case 'copyStart':
      case 'publish':
      case 'drop':
        this.#tableEvent(event);
        break;
      default:
        this.#change(event);
    }
  };

  #change(change: Change): void {
    const routes = this.#routesOf(change);
    const [first] = routes;
    if (routes.length <= 1) {
      first?.change(change, this.#outlet(first));
      return;
    }
    // A row may leave one MAP's filter and enter another's with the same target, so its removal must come first.
    const later: [Emit, SourceEvent][] = [];
    for (const route of routes) {
      const outlet = this.#outlet(route);
      route.change(change, (event) => (event.kind === 'delete' ? outlet(event) : later.push([outlet, event])));
    }
    for (const [outlet, event] of later) outlet(event);
  }

  #tableEvent(event: TableEvent): void {
    const routes = this.#routesOf(event);
    if (event.kind === 'drop') this.#parts.ddl.drop(event.table, this.#ledger);
    // A target that several MAPs share is defined by each of its Tables, but copied and dropped once.
    const done = new Set<Table | string>();
    for (const route of routes) {
      const { table, plan } = route;
      const subject = event.kind === 'define' ? table : plan.destination;
      if (!done.has(subject)) this.#outlet(route)(table === event.table ? event : { ...event, table });
      done.add(subject);
    }
  }

  #routesOf(event: Change | TableEvent | Fill): readonly Route[] {
    const { table } = event;
    let routes = this.#met.get(table);
    if (!routes) {
      const { router, ddl, context } = this.#parts;
      ddl.table(table, 'file' in event ? placeOf(event) : qualifiedName(table), this.#ledger);
      if (this.#isWanted(table)) {
        context.privacy.checkRenames(table, this.#ledger);
        context.privacy.checkSpelling(table, this.#ledger);
      }
      routes = router.routesOf(table);
      if (routes.some(needsWholeRows) && this.#isKnownWhole(table))
        routes = router.routesOf({ ...table, shape: 'inserted' });
      this.#met.set(table, routes);
    }
    return routes;
  }

  /** A source without schemas forgets at a restart which columns an insert had. The ledger remembers for it. */
  #isKnownWhole(table: Table): boolean {
    const entry = `columns:${qualifiedName(table)}`;
    const names = table.columns.map(({ name }) => name);
    if (table.shape === 'inserted') this.#ledger.set(entry, JSON.stringify(names));
    const known: string[] | null = table.shape === 'fragment' ? JSON.parse(this.#ledger.get(entry) ?? 'null') : null;
    return known?.every((name) => names.includes(name)) ?? false;
  }

  #outlet(route: Route): Emit {
    return route.isLogged ? this.#log.take : this.#emit;
  }

  #isWanted(table: SourceName | null | undefined): boolean {
    return !table || this.#parts.router.rulesFor(table).length > 0;
  }
}

function needsWholeRows(route: Route): boolean {
  return route.isLogged || route.plan.filters.conditions.length > 0;
}

/** A decoder's message may quote the record, so only its code, place and fix are kept. */
function withheld(record: BadRecord): BadRecord {
  const { kind, place, fix } = record.error;
  const of = record.table ? ` of ${qualifiedName(record.table)}` : '';
  const message = `a record${of} cannot be applied; firn trail dump shows why, as the reason may quote an excluded or hashed value`;
  return { ...record, error: new FirnError(kind, message, { place, fix }), raw: WITHHELD };
}
