import { EventEmitter, once } from 'node:events';
import type { Table } from './catalog.ts';
import { SnowflakeError } from './errors.ts';
import type { Session } from './session.ts';
import type { Storage } from './storage.ts';
import type { Column } from './types.ts';

/** A transaction's uncommitted rows in one table: those it added or, if it holds the lock, a whole new version. */
interface Draft {
  rows: string;
  whole: boolean;
  loaded: Set<string>;
}

export interface Transaction {
  readonly id: bigint;
  readonly name: string;
  readonly session: Session;
  readonly startedAt: number;
  readonly drafts: Map<Table, Draft>;
  readonly locks: Set<Table>;
}

/** Thrown before a statement has changed anything, so that it can wait and start again. */
export class Blocked extends Error {
  readonly table: Table;
  readonly holder: Transaction;

  constructor(table: Table, holder: Transaction) {
    super(`${table.name} is locked`);
    this.table = table;
    this.holder = holder;
  }
}

/** READ COMMITTED with table locks. DuckDB's own transactions read one snapshot and never wait, so they are not used. */
export class Transactions {
  readonly open = new Set<Transaction>();
  readonly #storage: Storage;
  readonly #ends = new EventEmitter().setMaxListeners(0);
  #lastId = BigInt(Date.now()) * 1_000_000n;

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  /** The session's open transaction, or else a new one. */
  begin(session: Session, name = ''): Transaction {
    session.transaction ??= {
      id: ++this.#lastId,
      name,
      session,
      startedAt: Date.now(),
      drafts: new Map(),
      locks: new Set(),
    };
    this.open.add(session.transaction);
    return session.transaction;
  }

  /** The rows of `table` that the session sees now. */
  read(session: Session, table: Table): string {
    const draft = session.transaction?.drafts.get(table);
    if (!draft) return table.rows;
    return draft.whole ? draft.rows : `(FROM ${table.rows} UNION ALL FROM ${draft.rows})`;
  }

  /** Where INSERT and COPY write. They take no lock. */
  async forAppend(session: Session, table: Table): Promise<Draft> {
    const { drafts } = this.begin(session);
    const draft = drafts.get(table) ?? {
      rows: await this.#storage.create(table.columns),
      whole: false,
      loaded: new Set(),
    };
    drafts.set(table, draft);
    return draft;
  }

  /** Where UPDATE, DELETE and MERGE write, once they hold the table's lock. */
  async forRewrite(session: Session, table: Table): Promise<Draft> {
    const transaction = this.begin(session);
    const holder = [...this.open].find((other) => other !== transaction && other.locks.has(table));
    if (holder) throw new Blocked(table, holder);
    transaction.locks.add(table);
    const added = transaction.drafts.get(table);
    if (added?.whole) return added;
    const rows = await this.#storage.create(table.columns, `FROM ${this.read(session, table)}`);
    const draft = { rows, whole: true, loaded: added?.loaded ?? new Set(table.loaded) };
    if (added) for (const file of table.loaded) draft.loaded.add(file);
    transaction.drafts.set(table, draft);
    if (added) await this.#storage.drop(added.rows);
    return draft;
  }

  async waitFor({ table, holder }: Blocked, session: Session, cancelled: AbortSignal): Promise<void> {
    if (!this.open.has(holder)) return;
    const timeout = AbortSignal.timeout(session.parameters.LOCK_TIMEOUT * 1000);
    await once(this.#ends, String(holder.id), { signal: AbortSignal.any([cancelled, timeout]) }).catch(() => {
      if (!timeout.aborted) throw cancelled.reason;
      const lock = `Transaction ${holder.id} has locked table '${table.name}' and this lock has not yet been released.`;
      throw new SnowflakeError('000625', `${lock} Your statement was aborted because the lock wait timed out.`);
    });
  }

  async commit(session: Session): Promise<void> {
    for (const [table, draft] of session.transaction?.drafts ?? []) {
      if (draft.whole) {
        [table.rows, draft.rows, table.loaded] = [draft.rows, table.rows, draft.loaded];
        continue;
      }
      // The lock holder's version must get these rows too, or its commit would lose them.
      for (const version of [table, ...this.#drafts(table).filter((other) => other.whole)]) {
        await this.#storage.run(`INSERT INTO ${version.rows} FROM ${draft.rows}`);
        for (const file of draft.loaded) version.loaded.add(file);
      }
    }
    await this.rollback(session);
  }

  async rollback(session: Session): Promise<void> {
    const { transaction } = session;
    if (!transaction) return;
    for (const draft of transaction.drafts.values()) await this.#storage.drop(draft.rows);
    session.transaction = undefined;
    this.open.delete(transaction);
    this.#ends.emit(String(transaction.id));
  }

  /** Gives every version of the table new columns, computed by the DuckDB expressions in `values`. */
  async reshape(table: Table, columns: Column[], values: string[]): Promise<void> {
    const versions = [table, ...this.#drafts(table)];
    const rebuilt: string[] = [];
    for (const { rows } of versions) rebuilt.push(await this.#storage.create(columns, `SELECT ${values} FROM ${rows}`));
    for (const [at, version] of versions.entries()) {
      await this.#storage.drop(version.rows);
      version.rows = rebuilt[at] ?? '';
    }
    table.columns = columns;
  }

  async dropTable(table: Table): Promise<void> {
    for (const { rows } of [table, ...this.#drafts(table)]) await this.#storage.drop(rows);
    for (const { drafts } of this.open) drafts.delete(table);
    table.schema.tables.delete(table);
  }

  #drafts(table: Table): Draft[] {
    return [...this.open].flatMap(({ drafts }) => drafts.get(table) ?? []);
  }
}
