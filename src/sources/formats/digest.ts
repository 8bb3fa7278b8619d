/**
 * A 30-bit checksum of `view[start, end)`, cheap enough to take of every record. Checkpoints hold it, so it must
 * never change.
 */
export function digest(view: DataView, start: number, end: number, seed = 0): number {
  let hash = seed ^ (end - start);
  // A second lane, so that the processor can overlap the multiplications.
  let other = 0;
  let at = start;
  for (; at + 8 <= end; at += 8) {
    hash = Math.imul(((hash << 13) | (hash >>> 19)) ^ view.getInt32(at, true), 0x9e3779b1);
    other = Math.imul(((other << 13) | (other >>> 19)) ^ view.getInt32(at + 4, true), 0x85ebca6b);
  }
  hash = Math.imul(hash ^ (hash >>> 16), 0xc2b2ae35) ^ other;
  for (; at < end; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x9e3779b1);
  return (hash ^ (hash >>> 15)) & 0x3fffffff;
}

export function digestOf(bytes: Buffer): number {
  return digest(new DataView(bytes.buffer, bytes.byteOffset, bytes.length), 0, bytes.length);
}
