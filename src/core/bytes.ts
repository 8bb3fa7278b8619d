/*
 * Most values are a few bytes long. A call into `Buffer.copy` costs as much as moving 200 bytes through a `DataView`,
 * four at a time, and a loop over single bytes is five times slower than that.
 */

export const LONG = 192;

export const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Caches a `DataView` of the buffer being read. Making a view is slow, so slices of one large buffer share one. */
export class Lens {
  view: DataView = new DataView(new ArrayBuffer(0));
  /** Where the buffer begins in `view`. */
  base = 0;
  #bytes: Buffer | undefined;
  #memory: ArrayBufferLike | undefined;
  /** The previous view. It is kept because a decoder may alternate between its input and a scratch buffer. */
  #earlier = this.view;

  focus(bytes: Buffer): void {
    if (bytes !== this.#bytes) this.#move(bytes);
  }

  /** Copies `source[start, end)` to `target` at `at`, and returns the offset after it. `view` is `viewOf(target)`. */
  copy(source: Buffer, start: number, end: number, target: Buffer, view: DataView, at: number): number {
    const length = end - start;
    if (length > LONG) {
      target.set(
        length === source.length ? source : new Uint8Array(source.buffer, source.byteOffset + start, length),
        at,
      );
      return at + length;
    }
    if (length < (source === this.#bytes ? 4 : 8)) return copyBytes(source, start, end, target, at);
    this.focus(source);
    return copyWords(this.view, this.base + start, length, view, at);
  }

  isAscii(bytes: Buffer, start: number, end: number): boolean {
    let seen = 0;
    if (end - start < (bytes === this.#bytes ? 4 : 8)) {
      for (let at = start; at < end; at++) seen |= bytes[at] as number;
    } else {
      this.focus(bytes);
      const { view, base } = this;
      const last = base + end - 4;
      for (let at = base + start; at < last; at += 4) seen |= view.getInt32(at, true);
      seen |= view.getInt32(last, true);
    }
    return (seen & 0x80808080) === 0;
  }

  #move(bytes: Buffer): void {
    const memory = bytes.buffer;
    if (memory !== this.#memory) {
      const view = this.#earlier.buffer === memory ? this.#earlier : new DataView(memory);
      this.#earlier = this.view;
      this.#memory = memory;
      this.view = view;
    }
    this.#bytes = bytes;
    this.base = bytes.byteOffset;
  }
}

/** `length` is at least 4. The last word overlaps the one before it, so that nothing past the end is touched. */
function copyWords(source: DataView, start: number, length: number, target: DataView, at: number): number {
  const last = length - 4;
  for (let done = 0; done < last; done += 4) target.setInt32(at + done, source.getInt32(start + done, true), true);
  target.setInt32(at + last, source.getInt32(start + last, true), true);
  return at + length;
}

/** Faster than `copyWords`, but it reads and writes up to seven bytes past the end. */
export function copyPairsOfWords(source: DataView, start: number, length: number, target: DataView, at: number): void {
  for (let done = 0; done < length; done += 8) {
    target.setInt32(at + done, source.getInt32(start + done, true), true);
    target.setInt32(at + done + 4, source.getInt32(start + done + 4, true), true);
  }
}

/**
 * Copies all of `source` to `target` at `at`, and returns the offset after it. Use it where either may be shared with
 * other threads. There `Buffer.copy` moves one byte at a time unless both are aligned, and takes 14 times as long.
 */
export function copyShared(source: Buffer, target: Buffer, at: number): number {
  target.fill(source, at, at + source.length);
  return at + source.length;
}

/** Copies `source[start, end)` to `target` at `at`, and returns the offset after it. */
export function copyBytes(source: Buffer, start: number, end: number, target: Buffer, at: number): number {
  if (end - start > 48) return at + source.copy(target, at, start, end);
  let to = at;
  for (let from = start; from < end; from++) target[to++] = source[from] as number;
  return to;
}
