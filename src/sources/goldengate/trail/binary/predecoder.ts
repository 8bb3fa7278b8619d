import { RecordFault } from '../../../formats/fault.ts';
import { ImagePacker, type PackedImages } from '../packed-images.ts';
import { readersOf } from './definitions.ts';
import { ImageReader } from './images.ts';
import type { BinaryInput } from './predecoded.ts';
import { findRecord, OPERATION, recordLength, TrailRecord } from './record.ts';
import { BIG, LITTLE } from './tokens.ts';

const HAS_NO_IMAGE = new Set<number>([OPERATION.lobPiece, OPERATION.ddl, OPERATION.metadata]);

/**
 * Reads the images of each valid change in a chunk to one of `tables`. It leaves out every other record, for the main
 * thread to read or refuse. It may take bytes inside a value for a record, but nobody asks for the images at that place.
 */
export function predecodeBinary(bytes: Buffer, { tables, isLittleEndian }: BinaryInput): PackedImages {
  const readersByTable = new Map([...tables].map(([index, { columns, used }]) => [index, readersOf(columns, used)]));
  const order = isLittleEndian ? LITTLE : BIG;
  const reader = new ImageReader();
  const packer = new ImagePacker();

  for (let start = findRecord(bytes, 0); start >= 0; ) {
    const length = recordLength(bytes, start, bytes.length);
    try {
      const record = new TrailRecord(bytes, start, length);
      const readers = HAS_NO_IMAGE.has(record.operation) ? undefined : readersByTable.get(record.tableIndex);
      if (readers) packer.add(start, reader.readInOrder(record, readers, order));
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
    }
    start = findRecord(bytes, start + length);
  }
  return packer.finish();
}
