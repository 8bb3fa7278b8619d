import type { DatabaseSource } from '../../core/database.ts';
import type { ErrorKind } from '../../core/error.ts';
import { FirnError } from '../../core/error.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';

interface Request {
  /** When it was made, on the count that `now` keeps. */
  readonly serial: number;
  readonly resolve: () => void;
  readonly reject: (error: FirnError) => void;
}

/** The tables that a user wants copied again, by id. They outlive a read, so a lost connection loses none. */
export class CopyRequests {
  readonly #open = new Map<string, Request[]>();
  #serial = 0;
  /** Set by the open read. */
  onRequest: () => void = () => {};

  /** Read this before taking a snapshot: only requests made by then are answered by its copy. */
  get now(): number {
    return this.#serial;
  }

  get ids(): string[] {
    return [...this.#open.keys()];
  }

  has(id: string): boolean {
    return this.#open.has(id);
  }

  /** Resolves once the target has committed a copy that began after this call. */
  add(id: string): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#open.set(id, [...(this.#open.get(id) ?? []), { serial: ++this.#serial, resolve, reject }]);
      this.onRequest();
    });
  }

  /** Adds a request for each name that a user typed. One that is not exactly one of `selected` is refused with `noSuchTable`. */
  addNamed<T extends SourceName>(
    names: readonly string[],
    selected: readonly T[],
    idOf: (table: T) => string,
    noSuchTable: ErrorKind,
  ): Awaited<ReturnType<DatabaseSource['resync']>> {
    const tables = names.map((name) => {
      const [table, other] = tablesNamed(selected, name);
      if (table && !other) return table;
      throw new FirnError(noSuchTable, `${name} names ${table ? 'more than one' : 'no'} replicated table`);
    });
    const copied = Promise.all(tables.map((table) => this.add(idOf(table)))).then(() => {});
    // Nobody has to wait for it.
    copied.catch(() => {});
    return { tables: tables.map(qualifiedName), copied };
  }

  /** Whether a request was made after `serial`. */
  isNewer(id: string, serial: number): boolean {
    return (this.#open.get(id)?.at(-1)?.serial ?? 0) > serial;
  }

  fulfil(id: string, serial: number): void {
    const requests = this.#open.get(id) ?? [];
    for (const request of requests) if (request.serial <= serial) request.resolve();
    const rest = requests.filter((request) => request.serial > serial);
    if (rest.length > 0) this.#open.set(id, rest);
    else this.#open.delete(id);
  }

  refuse(id: string, error: FirnError): void {
    for (const request of this.#open.get(id) ?? []) request.reject(error);
    this.#open.delete(id);
  }
}

/** The tables that a name typed by a user could mean. An exact spelling wins over one in another letter case. */
export function tablesNamed<T extends SourceName>(tables: readonly T[], typed: string): T[] {
  const matching = (fold: (text: string) => string) =>
    tables.filter((table) => [qualifiedName(table), table.name].some((name) => fold(name) === fold(typed)));
  const exact = matching((text) => text);
  return exact.length > 0 ? exact : matching((text) => text.toLowerCase());
}
