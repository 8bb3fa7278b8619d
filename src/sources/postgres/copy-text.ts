import { Lens } from '../../core/bytes.ts';
import type { CellWriter, Image } from '../../core/image.ts';
import { ImageWriter } from '../../core/image.ts';
import { unknownInput } from './failure.ts';
import type { Codec } from './values.ts';

export const TAB = 0x09;
const [BACKSLASH, CAPITAL_N] = [0x5c, 0x4e];

/** What follows a backslash, and the byte it stands for. COPY TO writes no octal or hexadecimal escapes. */
const UNESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => byte);
for (const [letter, byte] of Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 })) {
  UNESCAPED[letter.charCodeAt(0)] = byte;
}

const imageWriter = new ImageWriter();
const lens = new Lens();

/** The offset of the first tab or backslash from `start`, or `end`. It passes over four other bytes at a time. */
function findSpecial(data: Buffer, start: number, end: number): number {
  lens.focus(data);
  const { view, base } = lens;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(base + at, true);
    const tabs = word ^ 0x09090909;
    const backslashes = word ^ 0x5c5c5c5c;
    // The lowest bit that this sets is the top bit of the first byte that is zero in either.
    const found = (((tabs - 0x01010101) & ~tabs) | ((backslashes - 0x01010101) & ~backslashes)) & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
  }
  while (at < end && data[at] !== TAB && data[at] !== BACKSLASH) at++;
  return at;
}

/** The image of one line of COPY's text format, `data[start, end)` without its newline. It unescapes in place. */
export function imageOfLine(codecs: readonly Codec[], data: Buffer, start: number, end: number): Image {
  let at = start;
  for (const codec of codecs) at = writeCell(imageWriter, codec, data, at, end) + 1;
  if (at === end + 1) return imageWriter.finish();
  imageWriter.discard();
  throw unknownInput('a copied row with the wrong number of columns');
}

/** Gives `writer` the cell at `start`, of a line that stops at `end`. Returns where the cell stops. */
export function writeCell(writer: CellWriter, codec: Codec, data: Buffer, start: number, end: number): number {
  let at = findSpecial(data, start, end);
  if (at >= end || data[at] === TAB) {
    if (at <= end) codec(writer, data, start, at);
    return at;
  }
  if (at === start && data[at + 1] === CAPITAL_N) {
    writer.null();
    return at + 2;
  }
  let to = at;
  for (; at < end && data[at] !== TAB; at++) {
    data[to++] = (data[at] === BACKSLASH ? UNESCAPED[data[++at] as number] : data[at]) as number;
  }
  codec(writer, data, start, to);
  return at;
}
