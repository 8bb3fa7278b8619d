import { RecordFault } from '../../formats/fault.ts';
import { TAIL_BYTES } from './read-buffer.ts';

const LINE_FEED = 0x0a;
const OPEN_BRACE = 0x7b;

/**
 * Calls `decode` for each whole line of a chunk that begins an object, and goes on after a `RecordFault`. A position has
 * a checksum of the bytes before it, so the chunk's first lines are left out.
 */
export function forEachLine(bytes: Buffer, decode: (start: number, end: number) => void): void {
  for (let start = bytes.indexOf(LINE_FEED, TAIL_BYTES) + 1; start > 0; ) {
    const end = bytes.indexOf(LINE_FEED, start);
    try {
      if (end > 0 && bytes[start] === OPEN_BRACE) decode(start, end);
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
    }
    start = end + 1;
  }
}
