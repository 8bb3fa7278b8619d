import { createHash } from 'node:crypto';
import type { Codec } from '../../core/copy-block.ts';
import { writeLength } from '../../core/image.ts';

export const MAGIC = Buffer.from('Obj\x01', 'latin1');
export const SYNC_BYTES = 16;

function long(value: number): Buffer {
  const bytes = Buffer.alloc(5);
  return bytes.subarray(0, writeLength(bytes, 0, value));
}

/**
 * An Avro container file whose fields are all nullable strings. It is not left to a library because rows are already
 * held in this encoding, and a library would need an object per record and a string per value.
 */
export class AvroContainer {
  readonly #fields: readonly string[];
  readonly #codec: Codec;
  readonly #sync: Buffer;

  constructor(path: string, fields: readonly string[], codec: Codec) {
    this.#fields = fields;
    this.#codec = codec;
    this.#sync = createHash('sha256').update(path).digest().subarray(0, SYNC_BYTES);
  }

  header(): Buffer[] {
    const fields = this.#fields.map((name) => ({ name, type: ['null', 'string'] }));
    const schema = JSON.stringify({ type: 'record', name: 'Change', fields });
    const metadata = ['avro.schema', schema, 'avro.codec', this.#codec].map((text) => Buffer.from(text));
    return [MAGIC, long(2), ...metadata.flatMap((bytes) => [long(bytes.length), bytes]), long(0), this.#sync];
  }

  block(records: number, data: Buffer): Buffer[] {
    return [long(records), long(data.length), data, this.#sync];
  }

  footer(): Buffer[] {
    return [];
  }
}
