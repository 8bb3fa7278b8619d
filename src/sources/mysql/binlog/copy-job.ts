import { FirnError } from '../../../core/error.ts';
import { Cells, VALUE } from '../../../core/image.ts';
import { asBuffer } from '../../../core/workers.ts';
import { BlockWriter, memoryOf } from '../../../schema/block-writer.ts';
import type { EncodeJob } from '../../database/copy-blocks.ts';
import { type ConverterName, TEXT_CONVERTERS, TextRowReader } from './text-rows.ts';

/** Turns the rows of a SELECT, whose columns have the converters in `layout`, into a block of a staged file. */
export const encodeRowsJob: EncodeJob<readonly ConverterName[]> = {
  name: 'mysql.encodeRows',
  run({ bytes, layout, format }) {
    const reader = new TextRowReader(layout.map((name) => TEXT_CONVERTERS[name]));
    const writer = new BlockWriter(format, bytes.length);
    const cells = new Cells();
    try {
      for (const { image, invalidValues } of reader.rows(asBuffer(bytes)))
        if (invalidValues || !addRow(writer, cells.load(image))) return undefined;
    } catch (error) {
      // An error loses its code between threads. The main thread meets the same row, and reports it.
      if (error instanceof FirnError) return undefined;
      throw error;
    }
    return writer.finish();
  },
  moved: memoryOf,
};

/** False once the block is spoiled. */
function addRow(writer: BlockWriter, cells: Cells): boolean {
  writer.beginRow();
  for (let column = 0; column < cells.count; column++) {
    if (cells.tag(column) === VALUE) writer.bytes(cells.image, cells.start(column), cells.end(column));
    else writer.null();
  }
  return writer.endRow();
}
