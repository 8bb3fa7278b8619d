import type { Change, InvalidValue } from '../../core/event.ts';
import { type Image, ImageWriter } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import { RecordFault, ValueFault } from './fault.ts';
import type { Members } from './members.ts';
import { ABSENT, ESCAPED, NULL, OBJECT, type Tape, type Token, UNAVAILABLE } from './tape.ts';

/** Gives the canonical text of a value that JSON spells another way. It throws a `ValueFault` if it cannot. */
export type Convert = (tape: Tape, token: Token) => string;

/** Binds each column of a table to a member of the record's row objects. */
export interface ColumnBinding {
  readonly table: Table;
  /** For each column, the id of its name. */
  readonly ids: readonly number[];
  readonly converts: readonly (Convert | undefined)[] | null;
  readonly before: Members;
  readonly after: Members;
}

/** The `before` and `after` objects of one record. `NONE` stands for an image that the change does not have. */
export interface RowTokens {
  readonly kind: Change['kind'];
  readonly before: Token;
  readonly after: Token;
  readonly keys: readonly string[] | undefined;
}

export interface ColumnBinder {
  /** Loads a record's row objects, and returns the table and column binding for them. */
  load(tape: Tape, rows: RowTokens): ColumnBinding;
}

export function hasMembers(tape: Tape, token: Token): boolean {
  return tape.kind(token) === OBJECT && tape.first(token) < tape.next(token);
}

/** Checks that a record has the image that its operation needs, and leaves out any that means nothing for it. */
export function rowTokensOf(
  tape: Tape,
  kind: RowTokens['kind'],
  before: Token,
  after: Token,
  keys: RowTokens['keys'],
): RowTokens {
  if (kind === 'truncate') return { kind, before: 0, after: 0, keys };
  const needed = kind === 'delete' ? 'before' : 'after';
  if (!hasMembers(tape, kind === 'delete' ? before : after)) {
    throw new RecordFault(`The ${kind} has no columns in a member "${needed}"`);
  }
  if (kind === 'delete') return { kind, before, after: 0, keys };
  if (kind !== 'update') return { kind, before: 0, after, keys };
  if (tape.kind(before) > NULL && tape.kind(before) !== OBJECT) throw new RecordFault('"before" is not an object');
  return { kind, before: hasMembers(tape, before) ? before : 0, after, keys };
}

/** Writes a record's row objects as row images. */
export class RowWriter {
  /** The invalid values that the last call of `after` found. */
  invalidValues: InvalidValue[] | undefined;
  readonly #writer = new ImageWriter();

  /** An invalid value is written as missing here, because NULL could match the wrong row. */
  before(tape: Tape, binding: ColumnBinding, rows: RowTokens): Image | null {
    return rows.before ? this.#image(tape, binding, binding.before, 'before') : null;
  }

  after(tape: Tape, binding: ColumnBinding, rows: RowTokens): Image | null {
    this.invalidValues = undefined;
    return rows.after ? this.#image(tape, binding, binding.after, rows.kind) : null;
  }

  #image(tape: Tape, { ids, converts }: ColumnBinding, members: Members, role: RowTokens['kind'] | 'before'): Image {
    const writer = this.#writer;
    for (let column = 0; column < ids.length; column++) {
      const token = members.get(ids[column] as number);
      const kind = tape.kind(token);
      const convert = converts?.[column];
      if (kind === NULL) writer.null();
      else if (kind === ABSENT) writer.missing();
      else if (kind !== ESCAPED && kind !== UNAVAILABLE && !convert) {
        writer.bytes(tape.bytes, tape.start(token), tape.end(token));
      } else if (kind === UNAVAILABLE && role === 'update') writer.missing();
      else this.#convert(tape, token, column, convert, role === 'before');
    }
    return writer.finish();
  }

  #convert(tape: Tape, token: Token, column: number, convert: Convert | undefined, before: boolean): void {
    try {
      if (tape.kind(token) === UNAVAILABLE) throw new ValueFault('the source sent a placeholder instead of the value');
      const text = convert ? convert(tape, token) : tape.text(token);
      if (tape.kind(token) === ESCAPED && /\p{Surrogate}/u.test(text)) {
        throw new ValueFault('half of a surrogate pair is not Unicode text');
      }
      this.#writer.text(text);
    } catch (error) {
      if (!(error instanceof ValueFault)) throw error;
      this.#writer.cell(before ? undefined : null);
      if (before) return;
      const original = tape.bytes.toString('utf8', tape.start(token), tape.end(token));
      this.invalidValues ??= [];
      this.invalidValues.push({ column, reason: error.message, original });
    }
  }
}
