import { Lens } from '../../../../core/bytes.ts';
import { type Image, ImageWriter } from '../../../../core/image.ts';
import { MAX_COLUMNS } from '../../../formats/members.ts';
import type { Images } from '../packed-images.ts';
import { OPERATION, type TrailRecord } from './record.ts';
import { type ByteOrder, damaged, inEitherOrder, unsupported } from './tokens.ts';
import type { ValueReader } from './values.ts';

const NULL_INDICATOR = 0xffff;

/** Reads the row images in a change's data. */
export class ImageReader {
  readonly #writer = new ImageWriter();
  readonly #lens = new Lens();
  /** For each column, where its entry begins in the data, or -1. */
  readonly #entries = new Int32Array(MAX_COLUMNS);
  /** The order that last made the lengths add up. It settles the rare image that does so in both. */
  #order: ByteOrder | undefined;
  #present = 0;

  get order(): ByteOrder | undefined {
    return this.#order;
  }

  enterFile(): void {
    this.#order = undefined;
  }

  read(record: TrailRecord, readers: readonly ValueReader[]): Images {
    return inEitherOrder(this.#order ?? record.order, (order) => {
      const images = this.readInOrder(record, readers, order);
      if (images.kind !== 'truncate') this.#order = order;
      return images;
    });
  }

  readInOrder(record: TrailRecord, readers: readonly ValueReader[], order: ByteOrder): Images {
    const { data, operation, isBeforeImage } = record;
    const image = (start: number, end = data.length) => this.#image(data, start, end, readers, order);
    const pair = (start: number, length: number): Images => ({
      kind: 'update',
      before: length === 0 ? null : image(start, start + length),
      after: image(start + length),
    });
    switch (operation) {
      case OPERATION.truncate:
        return { kind: 'truncate', before: null, after: null };
      case OPERATION.delete:
        return { kind: 'delete', before: image(0), after: null };
      case OPERATION.insert:
      case OPERATION.upsert: {
        if (isBeforeImage) throw unsupported('an insert that is marked as a before image');
        const after = image(0);
        const partial = operation === OPERATION.upsert && this.#present < readers.length;
        if (partial) throw unsupported('an upsert that leaves columns out');
        return { kind: 'insert', before: null, after };
      }
      case OPERATION.fullUpdate:
      case OPERATION.compressedUpdate:
        return { kind: 'update', before: isBeforeImage ? image(0) : null, after: isBeforeImage ? null : image(0) };
      case OPERATION.keyUpdate:
        if (isBeforeImage) throw unsupported('a key update that is marked as a before image');
        return pair(2, order.u16(data, 0));
      case OPERATION.unifiedUpdate:
      case OPERATION.unifiedKeyUpdate:
        return pair(4, order.u32(data, 0));
      default:
        throw unsupported(`a record of type ${operation}`);
    }
  }

  #image(data: Buffer, start: number, end: number, readers: readonly ValueReader[], order: ByteOrder): Image {
    if (start >= end || end > data.length) throw damaged('an image is empty, or longer than the data');
    this.#lens.focus(data);
    const { view, base } = this.#lens;
    const { little } = order;
    const entries = this.#entries;
    for (let column = 0; column < readers.length; column++) entries[column] = -1;
    this.#present = 0;
    for (let at = start; at < end; this.#present++) {
      if (at + 4 > data.length) throw damaged('a field is cut short');
      const column = view.getUint16(base + at, little);
      const length = view.getUint16(base + at + 2, little);
      if (length < 2 || at + 4 + length > end) throw damaged('the lengths of its columns do not add up');
      if (column >= readers.length) throw damaged(`its table has no column number ${column}`);
      if (entries[column] !== -1) throw damaged(`column number ${column} occurs twice`);
      entries[column] = at;
      at += 4 + length;
    }

    const writer = this.#writer;
    writer.discard();
    for (let column = 0; column < readers.length; column++) {
      const read = readers[column] as ValueReader;
      const at = entries[column] as number;
      const indicator = at < 0 ? undefined : view.getUint16(base + at + 4, little);
      if (indicator === undefined) writer.missing();
      else if (indicator === NULL_INDICATOR) writer.null();
      else if (indicator === 0) read(data, at + 6, at + 4 + view.getUint16(base + at + 2, little), order, writer);
      else throw unsupported(`the null indicator 0x${indicator.toString(16)}`);
    }
    return writer.finish();
  }
}
