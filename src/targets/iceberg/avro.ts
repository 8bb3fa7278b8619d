import { randomBytes } from 'node:crypto';
import avro from 'avsc';
import { CODECS, type Codec } from '../../batch/avro/codec.ts';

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

const types = new Map<string, avro.Type>();

/** Compiling a schema takes longer than reading a manifest, and all of one writer's manifests share one. */
export function typeOf(schema: string): avro.Type {
  const type =
    types.get(schema) ?? avro.Type.forSchema(JSON.parse(schema), { registry: { long: LONG }, wrapUnions: false });
  types.set(schema, type);
  return type;
}

const record = (name: string, fields: Record<string, unknown>) =>
  JSON.stringify({ type: 'record', name, fields: Object.entries(fields).map(([name, type]) => ({ name, type })) });
const sync = { type: 'fixed', name: 'sync', size: SYNC_BYTES };
const HEADER = typeOf(record('header', { meta: { type: 'map', values: 'bytes' }, sync }));
const BLOCK = typeOf(record('block', { count: 'long', data: 'bytes', sync }));

/** An Avro file. avsc's own container writes no metadata, which Iceberg needs, and ends quietly at a cut. */
export async function encodeFile(schema: string, metadata: Record<string, string>, records: readonly object[]) {
  const texts = Object.entries({ ...metadata, 'avro.schema': schema, 'avro.codec': 'deflate' });
  const meta = Object.fromEntries(texts.map(([name, text]) => [name, Buffer.from(text)]));
  const sync = randomBytes(SYNC_BYTES);
  const data = await CODECS.deflate.compress(Buffer.concat(records.map((each) => typeOf(schema).toBuffer(each))));
  const blocks = records.length > 0 ? [BLOCK.toBuffer({ count: records.length, data, sync })] : [];
  return Buffer.concat([MAGIC, HEADER.toBuffer({ meta, sync }), ...blocks]);
}

export async function decodeFile<T>(bytes: Buffer): Promise<T[]> {
  if (!bytes.subarray(0, MAGIC.length).equals(MAGIC)) throw new Error('it is not Avro');
  const header = next<{ meta: Record<string, Buffer | undefined>; sync: Buffer }>(HEADER, bytes, MAGIC.length);
  const { meta, sync } = header.value;
  const [type, codec] = [typeOf(String(meta['avro.schema'])), String(meta['avro.codec'] ?? 'null')];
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

function next<T>(type: avro.Type, bytes: Buffer, at: number): { value: T; offset: number } {
  const decoded = type.decode(bytes, at);
  if (decoded.offset <= at) throw new Error('it is cut short');
  return decoded;
}
