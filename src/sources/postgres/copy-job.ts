import { viewOf } from '../../core/bytes.ts';
import type { InvalidValue } from '../../core/event.ts';
import { asBuffer } from '../../core/workers.ts';
import { BlockWriter, memoryOf } from '../../schema/block-writer.ts';
import type { EncodeJob } from '../database/copy-blocks.ts';
import { TAB, writeCell } from './copy-text.ts';
import { frameEnd, HEADER } from './frames.ts';
import type { Format } from './types.ts';
import { type Codec, columnCodec, verbatim } from './values.ts';

/** `skipPlain` reads whole words, which may reach this far past the end of a line. */
const MARGIN = 8;

/** Turns frames of COPY's text, whose columns have the formats in `layout`, into a block of a staged file. */
export const encodeCopyJob: EncodeJob<readonly Format[]> = {
  name: 'postgres.encodeCopy',
  run({ bytes, layout, format }) {
    const data = asBuffer(bytes);
    const view = viewOf(data);
    const invalidValues: InvalidValue[] = [];
    const codecs = layout.map((each, column) => columnCodec(each, column, invalidValues));
    const writer = new BlockWriter(format, data.length);
    for (let at = 0, end = 0; at < data.length; at = end) {
      end = frameEnd(data, at);
      writer.beginRow();
      const isWellFormed = writeRow(writer, codecs, data, view, at + HEADER, end - 1);
      if (!isWellFormed || !writer.endRow() || invalidValues.length > 0) return undefined;
    }
    return writer.finish();
  },
  moved: memoryOf,
};

/**
 * Gives `writer` the cells of the line `data[start, end)`. False if it has too many or too few. Most cells are plain
 * ASCII that is stored as it is, and passing those by their codecs halves the time that a row takes.
 */
function writeRow(
  writer: BlockWriter,
  codecs: readonly Codec[],
  data: Buffer,
  view: DataView,
  start: number,
  end: number,
): boolean {
  const hasMargin = end + MARGIN <= data.length;
  let at = start;
  for (let column = 0; column < codecs.length; column++) {
    if (at > end) return false;
    const codec = codecs[column] as Codec;
    if (hasMargin && codec === verbatim) {
      const stop = skipPlain(view, at);
      if (stop === end || data[stop] === TAB) {
        writer.ascii(data, view, at, stop);
        at = stop + 1;
        continue;
      }
    }
    at = writeCell(writer, codec, data, at, end) + 1;
  }
  return at === end + 1;
}

/** The offset of the first byte from `start` that is a backslash, a control character such as a tab, or not ASCII. */
function skipPlain(view: DataView, start: number): number {
  for (let at = start; ; at += 4) {
    const word = view.getInt32(at, true);
    // The lowest bit that this sets is the top bit of the first such byte.
    const found = (word | (word - 0x20202020) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
  }
}
