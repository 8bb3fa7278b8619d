import type { CopyBlock } from './copy-block.ts';
import type { DdlAction } from './ddl.ts';
import type { FirnError } from './error.ts';
import type { Image } from './image.ts';
import type { SourceName, Table } from './table.ts';

/** A place in a source, as text that only that source reads. It holds all that is needed to resume there. */
export type Position = string;

/** Microseconds since 1970 in UTC. A `number` holds them exactly until the year 2255. */
export type Micros = number;

export interface Transaction {
  /** When it committed at the source. */
  readonly time: Micros | null;
  readonly id?: string;
  /** Commit sequence number: Oracle's SCN, PostgreSQL's LSN, MySQL's GTID. */
  readonly csn?: string;
  /** Its changes go to a table's unfinished copy in slices. Each has a whole row or a key, and an urgent commit follows. */
  readonly revisesCopy?: true;
}

/** A value that the source could not deliver. Its cell is NULL or the nearest value, and the bad-value policy applies. */
export interface InvalidValue {
  readonly column: number;
  readonly reason: string;
  readonly original: string;
  /** `original` determines the source's value, so a raw column can keep it. */
  readonly exact?: true;
  /** The source has a sound value here, which is too large for firn to carry. */
  readonly isTooLarge?: true;
}

/**
 * One change to one row, or a truncate.
 *
 * - `insert`, `read` (a snapshot row that arrives in the stream): `after` is the row. It replaces any row with its key.
 * - `update`: `after` holds the new values. Its old key is taken from `before` where that has it, else from `after`.
 * - `delete`: `before` holds at least the key.
 * - `copy`: `after` is a row of a table that is being copied, between `copyStart` and `publish`.
 *
 * Without a key, `before` must hold every column.
 */
export interface Change {
  readonly kind: 'insert' | 'read' | 'update' | 'delete' | 'truncate' | 'copy';
  readonly table: Table;
  readonly before: Image | null;
  readonly after: Image | null;
  readonly transaction: Transaction;
  /** For messages: the file, topic or log the record came from, and its offset there. See `placeOf`. */
  readonly file: string;
  readonly offset: number | null;
  /** The values of `after` that the source could not deliver. */
  readonly invalidValues?: readonly InvalidValue[];
  /** Those of `before`. Without them, a row that is known by such a value would not be found. */
  readonly invalidBefore?: readonly InvalidValue[];
  /**
   * On `insert` and `read`. True: it is no repeat, so a row that already has its key shows that the key is not unique.
   * False: it is meant to replace such a row.
   */
  readonly expectsVacancy?: boolean;
  /** On `update`: it lacks its old key, which may have changed. Only a row under the new key shows that it has not. */
  readonly expectsRow?: boolean;
  /**
   * On a row of a change log: why a current state may not follow from it. `leavesEnteredKey`: a row moves off a key that
   * one has moved onto at the same commit time. `lacksOldRow`: with no key, it does not show which row goes.
   */
  readonly logDoubt?: 'leavesEnteredKey' | 'lacksOldRow';
  /** GoldenGate's user tokens. */
  readonly tokens?: ReadonlyMap<string, string>;
  /** On `truncate`: the source dropped the table and has another of its name, so IGNORETRUNCATES does not apply. */
  readonly recreated?: boolean;
}

/** Ends a transaction, which is every event since the last `commit` or `abort`. It may be empty. */
export interface Commit {
  readonly kind: 'commit';
  /** Where to resume after it; null leaves the position as it was. */
  readonly position: Position | null;
  readonly time: Micros | null;
  /**
   * Store it now, even if nothing changed. Otherwise a position with no changes before it is stored only with later
   * changes or at exit, so that an idle pipeline runs no query.
   */
  readonly urgent?: boolean;
  /** Called once the target has committed it. Never called in a dry run, or if this read is abandoned first. */
  readonly onStored?: () => void;
}

/** A fact that the source or the mapping keeps in the target. It commits with its transaction. */
export interface StateEntry {
  readonly kind: 'state';
  /** Prefixed by its owner, as in `postgres:table:16384`. */
  readonly key: string;
  /** Null removes it. */
  readonly value: string | null;
}

export type State = ReadonlyMap<string, string>;

export interface TableEvent {
  /**
   * - `define`: the table now looks like this. Needed only where no row follows, as a change defines its table too.
   * - `copyStart`: begins a copy, and discards any unfinished one. Readers see nothing of it yet.
   * - `publish`: the copied rows replace the table's rows. Changes after it apply to them.
   * - `drop`: the source dropped the table.
   */
  readonly kind: 'define' | 'copyStart' | 'publish' | 'drop';
  readonly table: Table;
  readonly transaction: Transaction;
  /**
   * On `copyStart`: the user asked for this copy, so it may replace rows that firn did not write. On `define`: the user
   * has altered the target's table, so its definition is read again.
   */
  readonly requested?: boolean;
  /**
   * On `copyStart`. `begin`: the copied rows are kept from one read to the next, until the copy is published or its
   * progress entry is removed. `resume`: it discards nothing, and goes on with those rows. See also
   * `Transaction.revisesCopy`.
   */
  readonly slices?: 'begin' | 'resume';
  /** On `publish`: the copy is a repair, and replaces only the rows that have its keys. */
  readonly partial?: boolean;
  /** With `partial`: it also replaces the rows that meet all these conditions, which are in the target's SQL. */
  readonly clears?: readonly string[];
}

/** A column was added with a default: every row that exists at this point takes `value`. */
export interface Fill {
  readonly kind: 'fill';
  readonly table: Table;
  readonly column: number;
  readonly value: string;
}

/** A DDL statement. Its text is for logs, and for rules that stop on one. */
export interface Ddl {
  readonly kind: 'ddl';
  readonly statement: string;
  readonly object: SourceName | null;
  readonly place: string;
  /** What the pipeline must do to follow it. Absent if the source sends the events for that itself. */
  readonly actions?: readonly DdlAction[];
  readonly transaction?: Transaction;
}

/** A record whose extent is known but whose content cannot be applied. `firn.onBadRecord` decides what follows. */
export interface BadRecord {
  readonly kind: 'badRecord';
  readonly error: FirnError;
  /** The record whole: its text, or hexadecimal if it is binary. */
  readonly raw: string;
  readonly table?: SourceName;
  /** A command set it aside, so it is recorded whatever the setting. */
  readonly ordered?: 'skip' | 'pause';
}

/** Discards the open transaction. */
export interface Abort {
  readonly kind: 'abort';
}

export type SourceEvent = Change | CopyBlock | Commit | Abort | StateEntry | TableEvent | Fill | Ddl | BadRecord;

/** Events in the source's order. A chunk may begin or end inside a transaction. */
export type Chunk = readonly SourceEvent[];

/** The same commit, which now ends its batch and calls `onStored` too. */
export function storedNow(commit: Commit, onStored: () => void): Commit {
  const both = () => {
    commit.onStored?.();
    onStored();
  };
  return { ...commit, urgent: true, onStored: both };
}

export function placeOf(change: Pick<Change, 'file' | 'offset'>): string {
  return change.offset === null ? change.file : `${change.file}, offset ${change.offset}`;
}

/** The canonical `timestamptz` text of an instant. */
export function timestampOf(time: Micros): string {
  const seconds = Math.floor(time / 1e6);
  const fraction = String(time - seconds * 1e6).padStart(6, '0');
  return `${new Date(seconds * 1000).toISOString().slice(0, 19).replace('T', ' ')}.${fraction}+00:00`;
}
