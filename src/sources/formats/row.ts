import type { Change, InvalidValue } from '../../core/event.ts';
import { type Image, ImageWriter } from '../../core/image.ts';
import type { Table } from '../../core/table.ts';
import { RecordFault, ValueFault } from './fault.ts';
import { ABSENT, ESCAPED, type JsonIndex, type JsonToken, NULL, OBJECT, UNAVAILABLE } from './json-index.ts';
import type { Members } from './members.ts';

/** Gives the canonical text of a value that JSON spells another way. It throws a `ValueFault` if it cannot. */
export type Convert = (json: JsonIndex, token: JsonToken) => string;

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
  readonly before: JsonToken;
  readonly after: JsonToken;
  readonly keys: readonly string[] | undefined;
}

export interface ColumnBinder {
  /** Loads a record's row objects, and returns the table and column binding for them. */
  load(json: JsonIndex, rows: RowTokens): ColumnBinding;
}

function hasMembers(json: JsonIndex, token: JsonToken): boolean {
  return json.kind(token) === OBJECT && json.first(token) < json.next(token);
}

const ROW_MODEL_FIX =
  "If the columns stand beside op_type, set GoldenGate's gg.handler.<name>.format to json and not json_row, or a Data Stream's model to op.";

/** Checks that a record has the image that its operation needs, and leaves out any that means nothing for it. */
export function rowTokensOf(
  json: JsonIndex,
  kind: RowTokens['kind'],
  before: JsonToken,
  after: JsonToken,
  keys: RowTokens['keys'],
): RowTokens {
  if (kind === 'truncate') return { kind, before: 0, after: 0, keys };
  const needed = kind === 'delete' ? 'before' : 'after';
  if (!hasMembers(json, kind === 'delete' ? before : after)) {
    throw new RecordFault(`The ${kind} has no columns in a member "${needed}"`, undefined, ROW_MODEL_FIX);
  }
  if (kind === 'delete') return { kind, before, after: 0, keys };
  if (kind !== 'update') return { kind, before: 0, after, keys };
  if (json.kind(before) > NULL && json.kind(before) !== OBJECT) throw new RecordFault('"before" is not an object');
  return { kind, before: hasMembers(json, before) ? before : 0, after, keys };
}

/** Writes a record's row objects as row images. */
export class RowWriter {
  /** The invalid values that the last call of `after` found. */
  invalidValues: InvalidValue[] | undefined;
  /** Those that the last call of `before` found. */
  invalidBefore: InvalidValue[] | undefined;
  readonly #writer: ImageWriter;

  constructor(writer = new ImageWriter()) {
    this.#writer = writer;
  }

  before(json: JsonIndex, binding: ColumnBinding, rows: RowTokens): Image | null {
    // A record that was refused may have left some cells.
    this.#writer.discard();
    this.addBefore(json, binding, rows);
    return rows.before ? this.#writer.finish() : null;
  }

  after(json: JsonIndex, binding: ColumnBinding, rows: RowTokens): Image | null {
    this.#writer.discard();
    this.addAfter(json, binding, rows);
    return rows.after ? this.#writer.finish() : null;
  }

  /** Like `before`, but leaves the cells in the writer. A placeholder is missing here, as NULL could match the wrong row. */
  addBefore(json: JsonIndex, binding: ColumnBinding, rows: RowTokens): void {
    this.invalidBefore = undefined;
    if (rows.before) this.#addCells(json, binding, binding.before, 'before');
  }

  /** Like `after`, but leaves the cells in the writer. */
  addAfter(json: JsonIndex, binding: ColumnBinding, rows: RowTokens): void {
    this.invalidValues = undefined;
    if (rows.after) this.#addCells(json, binding, binding.after, rows.kind);
  }

  #addCells(
    json: JsonIndex,
    { ids, converts }: ColumnBinding,
    members: Members,
    role: RowTokens['kind'] | 'before',
  ): void {
    const writer = this.#writer;
    for (let column = 0; column < ids.length; column++) {
      const token = members.get(ids[column] as number);
      const kind = json.kind(token);
      const convert = converts?.[column];
      if (kind === NULL) writer.null();
      else if (kind === ABSENT) writer.missing();
      else if (kind !== ESCAPED && kind !== UNAVAILABLE && !convert) {
        writer.viewed(json.bytes, json.view, json.start(token), json.end(token));
      } else if (kind === UNAVAILABLE && role === 'update') writer.missing();
      else this.#convert(json, token, column, convert, role === 'before');
    }
  }

  #convert(json: JsonIndex, token: JsonToken, column: number, convert: Convert | undefined, before: boolean): void {
    try {
      if (json.kind(token) === UNAVAILABLE) throw new ValueFault('the source sent a placeholder instead of the value');
      const text = convert ? convert(json, token) : json.text(token);
      if (json.kind(token) === ESCAPED && /\p{Surrogate}/u.test(text)) {
        throw new ValueFault('half of a surrogate pair is not Unicode text');
      }
      this.#writer.text(text);
    } catch (error) {
      if (!(error instanceof ValueFault)) throw error;
      const isLost = json.kind(token) === UNAVAILABLE;
      this.#writer.cell(before && isLost ? undefined : null);
      if (before && isLost) return;
      const original = json.bytes.toString('utf8', json.start(token), json.end(token));
      const invalid: InvalidValue = { column, reason: error.message, original, exact: isLost ? undefined : true };
      if (before) this.invalidBefore = [...(this.invalidBefore ?? []), invalid];
      else this.invalidValues = [...(this.invalidValues ?? []), invalid];
    }
  }
}
