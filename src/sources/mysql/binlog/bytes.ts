import { uuidOf } from './gtid.ts';
import { bounded, type Codec } from './sink.ts';

export const hexCodec = bounded((sink, data, start, end) => sink.text(data.toString('hex', start, end)));

/** The log leaves out the zeros at the end of a value of fixed length. */
export function zeroPadded(size: number, codec: Codec): Codec {
  return (sink, data, start, end) => {
    if (end - start >= size) return codec(sink, data, start, end);
    const whole = Buffer.alloc(size);
    data.copy(whole, 0, start, end);
    codec(sink, whole, 0, size);
  };
}

const HAS_SRID = 0x20000000;

/** From the server's SRID followed by little-endian WKB, to extended WKB, which has the SRID after the type. */
export const geometryCodec = bounded((sink, data, start, end) => {
  // What a NOT NULL column is given in rows that were there before it.
  if (start === end) return sink.null();
  if (end - start < 9 || data[start + 4] !== 1)
    return sink.invalidValue('is not a geometry', data.toString('hex', start, end));
  if (data.readUInt32LE(start) === 0) return sink.text(data.toString('hex', start + 4, end));
  const head = Buffer.alloc(9, 1);
  head.writeInt32LE(data.readInt32LE(start + 5) | HAS_SRID, 1);
  data.copy(head, 5, start, start + 4);
  sink.text(head.toString('hex') + data.toString('hex', start + 9, end));
});

export const uuidCodec: Codec = (sink, data, start, end) => sink.text(uuidOf(data.toString('hex', start, end)));

export const inet4Codec: Codec = (sink, data, start, end) => sink.text(data.subarray(start, end).join('.'));

/** As MariaDB spells it: the first of the longest runs of zeros is left out, even if it is a single one. */
export const inet6Codec: Codec = (sink, data, start, end) => {
  const words = Array.from({ length: 8 }, (_, index) => data.readUInt16BE(start + 2 * index).toString(16));
  let [from, length, run] = [0, 0, 0];
  for (const [index, word] of words.entries()) {
    run = word === '0' ? run + 1 : 0;
    if (run > length) [from, length] = [index + 1 - run, run];
  }
  if (from === 0 && (length === 6 || (length === 5 && words[5] === 'ffff'))) {
    words.splice(6, 2, data.subarray(start + 12, end).join('.'));
  }
  sink.text(
    length === 0 ? words.join(':') : `${words.slice(0, from).join(':')}::${words.slice(from + length).join(':')}`,
  );
};
