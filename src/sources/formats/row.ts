import type { Change, InvalidValue } from '../../core/event.ts';
import { type Image, ImageWriter } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import { RecordFault, ValueFault } from './fault.ts';
import type { Members } from './members.ts';
import { ABSENT, ESCAPED, NULL, OBJECT, type Tape, type Token, UNAVAILABLE } from './tape.ts';

/** Gives the canonical text of a value that JSON spells another way. It throws a `ValueFault` if it cannot. */
export type Convert = (tape: Tape, token: Token) => string;

/** How the members of a record's rows become a table's cells. */
export interface Layout {
  readonly table: Table;
  /** For each column, the id of its name. */
  readonly ids: readonly number[];
  readonly converts: readonly (Convert | undefined)[] | null;
  readonly before: Members;
  readonly after: Members;
}

/** The row members of one record. `NONE` stands for an image that the change does not have. */
export interface Rows {
  readonly kind: Change['kind'];
  readonly before: Token;
  readonly after: Token;
  readonly keys: readonly string[] | undefined;
}

export interface RowReader {
  /** Loads a record's rows, and returns the layout that holds them. */
  load(tape: Tape, rows: Rows): Layout;
}

export function hasMembers(tape: Tape, token: Token): boolean {
  return tape.kind(token) === OBJECT && tape.first(token) < tape.next(token);
}

/** Checks that a record has the image that its operation needs, and leaves out any that means nothing for it. */
export function rowsOf(tape: Tape, kind: Rows['kind'], before: Token, after: Token, keys: Rows['keys']): Rows {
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

export class RowWriter {
  /** Of the last `after`. */
  invalidValues: InvalidValue[] | undefined;
  readonly #writer = new ImageWriter();

  /** A value that cannot be read is missing here: as NULL it could match the wrong row. */
  before(tape: Tape, layout: Layout, rows: Rows): Image | null {
    return rows.before ? this.#image(tape, layout, layout.before, 'before') : null;
  }

  after(tape: Tape, layout: Layout, rows: Rows): Image | null {
    this.invalidValues = undefined;
    return rows.after ? this.#image(tape, layout, layout.after, rows.kind) : null;
  }

  #image(tape: Tape, { ids, converts }: Layout, members: Members, role: Rows['kind'] | 'before'): Image {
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
