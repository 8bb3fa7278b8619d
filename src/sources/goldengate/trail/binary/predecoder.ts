import { RecordFault } from '../../../formats/fault.ts';
import { readersOf } from './definitions.ts';
import { ImageReader, KINDS } from './images.ts';
import type { BinaryInput, PackedImages } from './predecoded.ts';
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
  const fields: number[] = [];
  const images: Buffer[] = [];

  for (let start = findRecord(bytes, 0); start >= 0; ) {
    const length = recordLength(bytes, start, bytes.length);
    try {
      const record = new TrailRecord(bytes, start, length);
      const readers = HAS_NO_IMAGE.has(record.operation) ? undefined : readersByTable.get(record.tableIndex);
      if (readers) {
        const { kind, before, after } = reader.readInOrder(record, readers, order);
        fields.push(start, KINDS.indexOf(kind), before?.length ?? 0, after?.length ?? 0);
        if (before) images.push(before);
        if (after) images.push(after);
      }
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
    }
    start = findRecord(bytes, start + length);
  }
  return { fields: new Int32Array(fields), images: Buffer.concat(images) };
}
