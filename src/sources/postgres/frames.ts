import { unknownInput } from './failure.ts';

/** A frame's type byte and its length, which counts itself. */
export const HEADER = 5;

export function frameOf(type: string, body: Buffer): Buffer {
  const header = Buffer.alloc(HEADER, type);
  header.writeUInt32BE(body.length + 4, 1);
  return Buffer.concat([header, body]);
}

/** Where the frame that starts at `at` ends. */
export function frameEnd(data: Buffer, at: number): number {
  return at + 1 + int32(data, at + 1);
}

/** Unlike `Buffer.readInt32BE`, it checks no bounds: callers compare offsets once per message. */
export function int32(data: Buffer, at: number): number {
  const high = ((data[at] as number) << 24) | ((data[at + 1] as number) << 16);
  return high | ((data[at + 2] as number) << 8) | (data[at + 3] as number);
}

/** Turns pieces of the protocol's byte stream into buffers of whole frames. */
export class Frames {
  #pieces: Buffer[] = [];
  #size = 0;
  /** The size of the first frame, once known. A long one is thus joined once, not once per piece. */
  #needed = HEADER;

  /** Bytes held beyond what the first frame needs. */
  get surplus(): number {
    return this.#size - this.#needed;
  }

  push(piece: Buffer): void {
    this.#pieces.push(piece);
    this.#size += piece.length;
  }

  take(): Buffer | undefined {
    if (this.surplus < 0) return undefined;
    const data = this.#pieces.length === 1 ? (this.#pieces[0] as Buffer) : Buffer.concat(this.#pieces, this.#size);
    let at = 0;
    this.#needed = HEADER;
    while (at + HEADER <= data.length) {
      const end = frameEnd(data, at);
      if (end < at + HEADER) throw unknownInput('a frame of impossible length');
      if (end > data.length) {
        this.#needed = end - at;
        break;
      }
      at = end;
    }
    this.#size = data.length - at;
    this.#pieces = this.#size > 0 ? [data.subarray(at)] : [];
    return at > 0 ? data.subarray(0, at) : undefined;
  }
}
