import { digestOf } from '../../../formats/digest.ts';
import { RecordFault } from '../../../formats/fault.ts';
import { trailError } from '../errors.ts';
import { BIG, type ByteOrder, damaged, inEitherOrder, tokensOf } from './tokens.ts';

const SIGNATURE = Buffer.from('GG\r\nTL\n\r');
const SIGNATURE_AT = 12;
/** Enough of a file to tell that it is a trail. */
const OPENING_BYTES = SIGNATURE_AT + SIGNATURE.length;
/** Release 12.2, the first whose trails define their own tables. */
const FIRST_LEVEL = 5;

export interface FileHeader {
  readonly length: number;
  readonly order: ByteOrder;
  readonly sequence: number;
  /** Set once the file is complete. */
  readonly size: number | undefined;
  /** A checksum of the fields that never change. GoldenGate rewrites the others when it closes the file. */
  readonly identity: number;
  readonly charset: number | undefined;
}

/** Undefined if `bytes` do not hold all of it yet. */
export function parseFileHeader(bytes: Buffer): FileHeader | undefined {
  if (bytes[0] === 0x47) throw tooOld();
  if (bytes.length < OPENING_BYTES) return undefined;
  if (!SIGNATURE.equals(bytes.subarray(SIGNATURE_AT, OPENING_BYTES))) {
    throw new RecordFault('The file has no GoldenGate signature, and is not JSON', trailError.kind('TRAIL_FORMAT'));
  }
  const lengths = [BIG, BIG.other].map((order) => order.u16(bytes, 2));
  const length = lengths.find((end) => end > OPENING_BYTES && isTrailer(bytes, 0, end));
  if (length === undefined) {
    if (lengths.some((end) => end > bytes.length)) return undefined;
    throw damaged('the file header has no trailer');
  }
  return inEitherOrder(BIG, (order) => {
    const groups = tokensOf(bytes.subarray(4, length - 4), order);
    const trail = tokensOf(groups.get(0x30), order);
    const database = tokensOf(groups.get(0x32), order);
    const [level, created, sequence, size] = [0x31, 0x33, 0x38, 0x39].map((id) => trail.get(id));
    if (!level || !sequence) throw damaged('the file header lacks its format level or sequence number');
    const numbers = order.u16(level, 0) < 256 ? order : order.other;
    if (numbers.u16(level, 0) < FIRST_LEVEL) throw tooOld();
    const charset = database.get(0x33);
    return {
      length,
      order: numbers,
      sequence: numbers.u32(sequence, 0),
      size: size && Number(numbers.u64(size, 0)),
      identity: digestOf(Buffer.concat([created ?? level, sequence])),
      charset: charset && numbers.u32(charset, 0),
    };
  });
}

/** A record ends with `Z` and a copy of its opening info and length. */
export function isTrailer(bytes: Buffer, start: number, end: number): boolean {
  if (end > bytes.length || bytes[end - 4] !== 0x5a) return false;
  return (
    bytes[end - 3] === bytes[start + 1] && bytes[end - 2] === bytes[start + 2] && bytes[end - 1] === bytes[start + 3]
  );
}

function tooOld(): RecordFault {
  const message = 'The trail is older than release 12.2, or has lost its header, so it does not define its tables';
  return new RecordFault(
    message,
    trailError.kind('TRAIL_UNSUPPORTED'),
    'Have Extract write it with FORMAT RELEASE 12.2 or later.',
  );
}
