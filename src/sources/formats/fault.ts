import type { ErrorKind } from '../../core/error.ts';
import type { CoreErrorCode } from '../../core/errors/table.ts';

/** An invalid record. The caller, which knows the record's place, turns it into a `FirnError`. */
export class RecordFault extends Error {
  readonly kind: CoreErrorCode | ErrorKind;
  readonly fix: string | undefined;

  constructor(message: string, kind: CoreErrorCode | ErrorKind = 'RECORD_INVALID', fix?: string) {
    super(message);
    this.kind = kind;
    this.fix = fix;
  }

  get code(): string {
    return typeof this.kind === 'string' ? this.kind : this.kind.code;
  }
}

export class JsonSyntaxFault extends RecordFault {
  readonly reason: string;
  readonly at: number;
  /** Nothing was wrong until the bytes ran out, so more bytes may complete it. */
  readonly unfinished: boolean;

  constructor(reason: string, at: number, unfinished: boolean) {
    const shown = unfinished ? 'it ends too soon' : reason;
    super(`The record is not valid JSON: ${shown}`);
    this.reason = shown;
    this.at = at;
    this.unfinished = unfinished;
  }
}

/** An invalid value. The rest of its row can still be applied. */
export class ValueFault extends Error {}

export const SAVE_AS_UTF8 =
  'Save it as UTF-8. For a trail, firn.source.charset can name another encoding, such as windows-1252 or utf-16le.';
