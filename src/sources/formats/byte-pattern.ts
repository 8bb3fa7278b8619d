/** Bytes that records are expected to repeat, kept in a form that compares four at a time. */
export class BytePattern {
  readonly length: number;
  /** The last word overlaps the one before it. Under four bytes, each byte is a word. */
  readonly #words: Int32Array;

  constructor(bytes: Buffer) {
    const { length } = bytes;
    this.length = length;
    this.#words = length < 4 ? Int32Array.from(bytes) : new Int32Array(Math.ceil(length / 4));
    for (let at = 0; length >= 4 && at < length; at += 4)
      this.#words[at / 4] = bytes.readInt32LE(Math.min(at, length - 4));
  }

  isAt(view: DataView, start: number, end: number): boolean {
    const length = end - start;
    if (length !== this.length) return false;
    const words = this.#words;
    if (length < 4) {
      for (let index = 0; index < length; index++) if (view.getUint8(start + index) !== words[index]) return false;
      return true;
    }
    let index = 0;
    for (let at = start; at < end - 4; at += 4) if (view.getInt32(at, true) !== words[index++]) return false;
    return view.getInt32(end - 4, true) === words[index];
  }
}
