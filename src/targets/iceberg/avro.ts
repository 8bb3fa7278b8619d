import { randomBytes } from 'node:crypto';
import avro from 'avsc';
import { CODECS } from '../../batch/avro/codec.ts';
import type { Codec } from '../../core/copy-block.ts';

const MAGIC = Buffer.from('Obj\x01');
const SYNC_BYTES = 16;

/** Exact, as `Rest` reads numbers: a `bigint` only where a `number` will not do. */
const LONG = avro.types.LongType.__with({
  fromBuffer(bytes: Buffer) {
    const value = bytes.readBigInt64LE();
    return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  },
  toBuffer(value: number | bigint) {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(BigInt(value));
    return bytes;
  },
  fromJSON: Number,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint' || Number.isSafeInteger(value),
  compare: (a: number | bigint, b: number | bigint) => Number(a > b) - Number(a < b),
});

/** A schema's text, and its compiled form. */
export interface AvroSchema {
  readonly text: string;
  readonly type: avro.Type;
}

export function compile(text: string): AvroSchema {
  return { text, type: avro.Type.forSchema(JSON.parse(text), { registry: { long: LONG }, wrapUnions: false }) };
}

const record = (name: string, fields: Record<string, unknown>) =>
  JSON.stringify({ type: 'record', name, fields: Object.entries(fields).map(([name, type]) => ({ name, type })) });
const sync = { type: 'fixed', name: 'sync', size: SYNC_BYTES };
const HEADER = compile(record('header', { meta: { type: 'map', values: 'bytes' }, sync })).type;
const BLOCK = compile(record('block', { count: 'long', data: 'bytes', sync })).type;

/**
 * Encodes an Avro file. avsc's own container code writes no metadata, which Iceberg needs, and reads a truncated file
 * without an error.
 */
export async function encodeFile(schema: AvroSchema, metadata: Record<string, string>, records: readonly object[]) {
  const texts = Object.entries({ ...metadata, 'avro.schema': schema.text, 'avro.codec': 'deflate' });
  const meta = Object.fromEntries(texts.map(([name, text]) => [name, Buffer.from(text)]));
  const sync = randomBytes(SYNC_BYTES);
  const data = await CODECS.deflate.compress(Buffer.concat(records.map((each) => schema.type.toBuffer(each))));
  const blocks = records.length > 0 ? [BLOCK.toBuffer({ count: records.length, data, sync })] : [];
  return Buffer.concat([MAGIC, HEADER.toBuffer({ meta, sync }), ...blocks]);
}

export class AvroReader {
  /** Compiling a schema takes longer than reading a manifest, and all of one writer's manifests share one. */
  readonly #types = new Map<string, avro.Type>();

  async decodeFile<T>(bytes: Buffer): Promise<T[]> {
    if (!bytes.subarray(0, MAGIC.length).equals(MAGIC)) throw new Error('it is not Avro');
    const header = next<{ meta: Record<string, Buffer | undefined>; sync: Buffer }>(HEADER, bytes, MAGIC.length);
    const { meta, sync } = header.value;
    const [type, codec] = [this.#typeOf(String(meta['avro.schema'])), String(meta['avro.codec'] ?? 'null')];
    if (!Object.hasOwn(CODECS, codec)) throw new Error(`its codec is ${codec}`);
    const records: T[] = [];
    for (let at = header.offset; at < bytes.length; ) {
      const { value: block, offset } = next<{ count: number; data: Buffer; sync: Buffer }>(BLOCK, bytes, at);
      if (!block.sync.equals(sync)) throw new Error('a block does not end in its marker');
      const data = await CODECS[codec as Codec].expand(block.data);
      let count = 0;
      for (let inner = 0; inner < data.length; count++) {
        const decoded = next<T>(type, data, inner);
        records.push(decoded.value);
        inner = decoded.offset;
      }
      if (count !== block.count) throw new Error('a block has another number of records than it says');
      at = offset;
    }
    return records;
  }

  #typeOf(schema: string): avro.Type {
    const type = this.#types.get(schema) ?? compile(schema).type;
    this.#types.set(schema, type);
    return type;
  }
}

function next<T>(type: avro.Type, bytes: Buffer, at: number): { value: T; offset: number } {
  const decoded = type.decode(bytes, at);
  if (decoded.offset <= at) throw new Error('it is cut short');
  return decoded;
}
