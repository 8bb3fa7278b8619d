import { ERRORS, type ErrorCode } from './errors/table.ts';

export interface ErrorDetails {
  /** The file and line or offset, the property, or the source position. */
  readonly place?: string;
  /** Replaces the table's advice with something more exact. */
  readonly fix?: string;
  readonly cause?: unknown;
}

/** A failure that firn can name. Its message, place and fix never hold a secret. */
export class FirnError extends Error {
  override readonly name = 'FirnError';
  readonly code: ErrorCode;
  readonly place: string | undefined;
  readonly fix: string;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, { cause: details.cause });
    this.code = code;
    this.place = details.place;
    this.fix = details.fix ?? ERRORS[code].fix;
  }

  get exit(): 1 | 2 | 3 {
    return ERRORS[this.code].exit;
  }

  get routine(): boolean {
    return 'routine' in ERRORS[this.code];
  }

  /** An outage, which may pass by itself. */
  get retry(): boolean {
    return this.exit === 1 && this.code !== 'INTERNAL';
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function asFirnError(error: unknown): FirnError {
  if (error instanceof UnsoundBatch) return error.error;
  return error instanceof FirnError ? error : new FirnError('INTERNAL', messageOf(error), { cause: error });
}

/** A batch cannot be committed whole, but its first `sound` transactions could be. */
export class UnsoundBatch extends Error {
  readonly error: FirnError;
  readonly sound: number;

  constructor(error: FirnError, sound: number) {
    super(error.message, { cause: error });
    this.error = error;
    this.sound = sound;
  }
}

/** Names a failure of the file system under `firn.dir`. Any other error is returned as it is. */
export function asScratchError(error: unknown, place: string): unknown {
  const fromSystem = error instanceof Error && 'syscall' in error;
  return fromSystem ? new FirnError('SCRATCH_FAILED', error.message, { place, cause: error }) : error;
}
