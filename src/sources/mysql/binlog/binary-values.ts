import { uuidOf } from './gtid.ts';
import { type Converter, lengthLimited } from './row-writer.ts';

export const hexConverter = lengthLimited((row, data, start, end) => row.text(data.toString('hex', start, end)));

/** The log leaves out the zeros at the end of a value of fixed length. */
export function zeroPadded(size: number, converter: Converter): Converter {
  return (row, data, start, end) => {
    if (end - start >= size) return converter(row, data, start, end);
    const whole = Buffer.alloc(size);
    data.copy(whole, 0, start, end);
    converter(row, whole, 0, size);
  };
}

const HAS_SRID = 0x20000000;

/** From the server's SRID followed by little-endian WKB, to extended WKB, which has the SRID after the type. */
export const geometryConverter = lengthLimited((row, data, start, end) => {
  // The server stores an empty value in existing rows when a NOT NULL column is added.
  if (start === end) return row.null();
  if (end - start < 9 || data[start + 4] !== 1)
    return row.invalidValue('is not a geometry', data.toString('hex', start, end));
  if (data.readUInt32LE(start) === 0) return row.text(data.toString('hex', start + 4, end));
  const head = Buffer.alloc(9, 1);
  head.writeInt32LE(data.readInt32LE(start + 5) | HAS_SRID, 1);
  data.copy(head, 5, start, start + 4);
  row.text(head.toString('hex') + data.toString('hex', start + 9, end));
});

export const uuidConverter: Converter = (row, data, start, end) => row.text(uuidOf(data.toString('hex', start, end)));

export const inet4Converter: Converter = (row, data, start, end) => row.text(data.subarray(start, end).join('.'));

/** As MariaDB writes it: the first of the longest runs of zeros is left out, even if it is a single zero. */
export const inet6Converter: Converter = (row, data, start, end) => {
  const words = Array.from({ length: 8 }, (_, index) => data.readUInt16BE(start + 2 * index).toString(16));
  let [from, length, run] = [0, 0, 0];
  for (const [index, word] of words.entries()) {
    run = word === '0' ? run + 1 : 0;
    if (run > length) [from, length] = [index + 1 - run, run];
  }
  if (from === 0 && (length === 6 || (length === 5 && words[5] === 'ffff'))) {
    words.splice(6, 2, data.subarray(start + 12, end).join('.'));
  }
  row.text(
    length === 0 ? words.join(':') : `${words.slice(0, from).join(':')}::${words.slice(from + length).join(':')}`,
  );
};
