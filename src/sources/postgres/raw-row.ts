import { unknownInput } from './failure.ts';

/** A cell as the server sent it: its bytes, NULL, or `undefined` for a large value that it left out as unchanged. */
export type RawCell = Buffer | null | undefined;

/** The rows of an Insert, Update or Delete message, taken apart so that cells can be moved or added. */
export interface RawRows {
  readonly before: RawCell[] | null;
  readonly after: RawCell[] | null;
}

const [TEXT, NULL, UNCHANGED, NEW, OLD] = Buffer.from('tnuNO');

/**
 * Takes apart a message after its relation's id. `order` has, for each cell of the result, the place of a cell in the
 * message; or -1, which leaves it `undefined`.
 */
export function splitRows(body: Buffer, order: readonly number[]): RawRows {
  let at = 0;
  const take = (bytes: number) => {
    at += bytes;
    if (at > body.length) throw unknownInput('a row that is cut short');
    return body.subarray(at - bytes, at);
  };
  const cell = (): RawCell => {
    const [tag] = take(1);
    if (tag === TEXT) return take(take(4).readUInt32BE());
    if (tag !== NULL && tag !== UNCHANGED) throw unknownInput('a row with a cell of an unknown kind');
    return tag === NULL ? null : undefined;
  };
  const row = () => {
    const cells = Array.from({ length: take(3).readUInt16BE(1) }, cell);
    return order.map((place) => cells[place]);
  };
  const before = body[0] === NEW ? null : row();
  const after = body[at] === NEW ? row() : null;
  if (at !== body.length) throw unknownInput('a row that does not fill its message');
  return { before, after };
}

/** The reverse of `splitRows`. */
export function joinRows({ before, after }: RawRows): Buffer {
  const cells = [...(before ?? []), ...(after ?? [])];
  const body = Buffer.allocUnsafe(cells.reduce((size, cell) => size + 5 + (cell?.length ?? 0), 6));
  let at = 0;
  for (const row of [before, after]) {
    if (!row) continue;
    body[at] = (row === before ? OLD : NEW) as number;
    at = body.writeUInt16BE(row.length, at + 1);
    for (const cell of row) {
      body[at++] = (cell ? TEXT : cell === null ? NULL : UNCHANGED) as number;
      if (cell) at = body.writeUInt32BE(cell.length, at) + cell.copy(body, at + 4);
    }
  }
  return body.subarray(0, at);
}
