import type { ErrorEntry } from './errors/entry.ts';
import { CORE_ERRORS, type CoreErrorCode } from './errors/table.ts';
import type { TableIdentity } from './table.ts';

export interface ErrorDetails {
  /** The file and line or offset, the property, or the source position. */
  readonly place?: string;
  /** Replaces the table's advice with something more exact. */
  readonly fix?: string;
  readonly cause?: unknown;
  /** It concerns this source table alone. Where a copy can catch the table up later, it is blocked and the others go on. */
  readonly table?: TableIdentity;
}

/** An entry of an error table, with its code. */
export interface ErrorKind extends ErrorEntry {
  readonly code: string;
}

/** A failure that firn can name. Its message, place and fix never hold a secret. */
export class FirnError extends Error {
  override readonly name = 'FirnError';
  readonly kind: ErrorKind;
  readonly code: string;
  readonly place: string | undefined;
  readonly fix: string;
  readonly table: TableIdentity | undefined;

  /** Takes the code of a core error. A backend makes its own errors with the function that `errorFactory` gives it. */
  constructor(kind: CoreErrorCode | ErrorKind, message: string, details: ErrorDetails = {}) {
    super(message, { cause: details.cause });
    this.kind = typeof kind === 'string' ? { code: kind, ...CORE_ERRORS[kind] } : kind;
    this.code = this.kind.code;
    this.place = details.place;
    this.fix = details.fix ?? this.kind.fix;
    this.table = details.table;
  }

  /** The same error, with more details. */
  with(details: ErrorDetails): FirnError {
    const { kind, message, place, fix, cause, table } = this;
    return new FirnError(kind, message, { place, fix, cause, table, ...details });
  }

  get exit(): 1 | 2 | 3 {
    return this.kind.exit;
  }

  /** An outage, which may pass by itself. */
  get retry(): boolean {
    return this.exit === 1 && this.code !== 'INTERNAL';
  }
}

/** Returns the function that makes the errors of one backend's table. Its `kind` looks an entry up. */
export function errorFactory<Code extends string>(entries: Readonly<Record<Code, ErrorEntry>>) {
  const kind = (code: Code): ErrorKind => ({ code, ...entries[code] });
  const make = (code: Code, message: string, details?: ErrorDetails) => new FirnError(kind(code), message, details);
  return Object.assign(make, { kind });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function asFirnError(error: unknown): FirnError {
  if (error instanceof PartialBatchError) return error.error;
  return error instanceof FirnError ? error : new FirnError('INTERNAL', messageOf(error), { cause: error });
}

/** For an error that arose while working on one table: names that table, if the error is of a kind that `blocksTable`. */
export function concerning(error: unknown, table: TableIdentity | undefined): unknown {
  if (error instanceof PartialBatchError) {
    return new PartialBatchError(concerning(error.error, table) as FirnError, error.committable);
  }
  return table && error instanceof FirnError && error.kind.blocksTable && !error.table ? error.with({ table }) : error;
}

/** A batch cannot be committed whole, but its first `committable` transactions could be. */
export class PartialBatchError extends Error {
  readonly error: FirnError;
  readonly committable: number;

  constructor(error: FirnError, committable: number) {
    super(error.message, { cause: error });
    this.error = error;
    this.committable = committable;
  }
}

/** Names a failure of the file system under `firn.dir`. Any other error is returned as it is. */
export function asScratchError(error: unknown, place: string): unknown {
  const fromSystem = error instanceof Error && 'syscall' in error;
  return fromSystem ? new FirnError('SCRATCH_FAILED', error.message, { place, cause: error }) : error;
}
