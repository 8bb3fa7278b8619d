import type { DatabaseSource } from '../../core/database.ts';
import type { ErrorKind } from '../../core/error.ts';
import { FirnError } from '../../core/error.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';
import type { TableKey } from './table-state.ts';

interface Request {
  /** When it was made, on the count that `ResyncRequests.serial` keeps. */
  readonly serial: number;
  readonly resolve: () => void;
  readonly reject: (error: FirnError) => void;
}

/** The tables that a user wants copied again. They outlive a read, so a lost connection loses none. */
export class ResyncRequests {
  readonly #open = new Map<TableKey, Request[]>();
  #serial = 0;
  /** Set by the open read. */
  onRequest: () => void = () => {};

  /** Read this before taking a snapshot: its copy serves only the requests made by then. */
  get serial(): number {
    return this.#serial;
  }

  get keys(): TableKey[] {
    return [...this.#open.keys()];
  }

  has(key: TableKey): boolean {
    return this.#open.has(key);
  }

  /** Resolves once the target has committed a copy that began after this call. */
  add(key: TableKey): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#open.set(key, [...(this.#open.get(key) ?? []), { serial: ++this.#serial, resolve, reject }]);
      this.onRequest();
    });
  }

  /** Adds a request for each name that a user typed. One that is not exactly one of `selected` is refused with `noSuchTable`. */
  addNamed(
    names: readonly string[],
    selected: readonly (SourceName & { readonly key: TableKey })[],
    noSuchTable: ErrorKind,
  ): Awaited<ReturnType<DatabaseSource['resync']>> {
    const tables = names.map((name) => {
      const [table, other] = tablesNamed(selected, name);
      if (table && !other) return table;
      throw new FirnError(noSuchTable, `${name} names ${table ? 'more than one' : 'no'} replicated table`);
    });
    const copied = Promise.all(tables.map((table) => this.add(table.key))).then(() => {});
    // Nobody has to wait for it.
    copied.catch(() => {});
    return { tables: tables.map(qualifiedName), copied };
  }

  /** Whether a request was made after `serial`. */
  hasNewer(key: TableKey, serial: number): boolean {
    return (this.#open.get(key)?.at(-1)?.serial ?? 0) > serial;
  }

  /** Resolves the requests up to `serial`. */
  fulfil(key: TableKey, serial: number): void {
    const requests = this.#open.get(key) ?? [];
    for (const request of requests) if (request.serial <= serial) request.resolve();
    const rest = requests.filter((request) => request.serial > serial);
    if (rest.length > 0) this.#open.set(key, rest);
    else this.#open.delete(key);
  }

  refuse(key: TableKey, error: FirnError): void {
    for (const request of this.#open.get(key) ?? []) request.reject(error);
    this.#open.delete(key);
  }
}

/** The tables that a name typed by a user could mean. An exact spelling wins over one in another letter case. */
function tablesNamed<T extends SourceName>(tables: readonly T[], typed: string): T[] {
  const matching = (fold: (text: string) => string) =>
    tables.filter((table) => [qualifiedName(table), table.name].some((name) => fold(name) === fold(typed)));
  const exact = matching((text) => text);
  return exact.length > 0 ? exact : matching((text) => text.toLowerCase());
}
