import { createAPI, type Reader, Writer } from '@platformatic/kafka';
import { type Partition, READ_COMMITTED } from './cluster.ts';

// The library's own Fetch unpacks every batch of an answer at once, checks no checksum and drops the tagged fields.
// Here the batches stay bytes until they are wanted, so that memory does not depend on how well they were compressed.

const ANSWER_BYTES = 8 << 20;
const PARTITION_BYTES = 2 << 20;
const DIVERGING_EPOCH = 0;
/** From this version on a topic is named by its id, so no answer can come from one that was deleted and created again. */
const FIRST_WITH_IDS = 13;

export interface FetchRequest {
  readonly partition: Partition;
  readonly offset: number;
  /** The leader epoch of the record before `offset`, or -1. With it the broker notices a log that was rewritten. */
  readonly epoch: number;
}

export interface FetchedPartition {
  /** Its id, or its name where the broker knows no version with ids. */
  readonly topic: string;
  readonly index: number;
  readonly errorCode: number;
  /** No transaction before this offset is open. */
  readonly stableOffset: number;
  readonly firstOffset: number;
  readonly aborted: readonly { readonly producer: bigint; readonly offset: number }[];
  /** Set if the broker's log was rewritten: the first offset at which it differs from what firn read. */
  readonly divergesAt: number | undefined;
  readonly bytes: Buffer;
}

export interface FetchResponse {
  readonly errorCode: number;
  readonly partitions: readonly FetchedPartition[];
}

export const FETCH = [13, 12].map((version) =>
  createAPI<[waitMs: number, requests: readonly FetchRequest[]], FetchResponse>(
    1,
    version,
    (waitMs, requests) => encodeRequest(version, waitMs, requests),
    parseResponse,
  ),
);

function encodeRequest(version: number, waitMs: number, requests: readonly FetchRequest[]): Writer {
  // The broker fills its answer in this order, so only neighbours are put under one topic.
  const runs: FetchRequest[][] = [];
  for (const each of requests) {
    const last = runs.at(-1);
    if (last?.[0]?.partition.topic === each.partition.topic) last.push(each);
    else runs.push([each]);
  }
  const [consumer, minBytes, noSession, closesSession, unknown] = [-1, 1, 0, -1, -1];
  return Writer.create()
    .appendInt32(consumer)
    .appendInt32(waitMs)
    .appendInt32(minBytes)
    .appendInt32(ANSWER_BYTES)
    .appendInt8(READ_COMMITTED)
    .appendInt32(noSession)
    .appendInt32(closesSession)
    .appendArray(runs, (topic, run) => {
      const { id, name } = (run[0] as FetchRequest).partition.topic;
      if (version >= FIRST_WITH_IDS) topic.append(Buffer.from(id, 'base64url'));
      else topic.appendString(name);
      topic.appendArray(run, (writer, { partition, offset, epoch }) => {
        writer.appendInt32(partition.index).appendInt32(unknown).appendInt64(BigInt(offset)).appendInt32(epoch);
        writer.appendInt64(BigInt(unknown)).appendInt32(PARTITION_BYTES);
      });
    })
    .appendArray([], () => {})
    .appendString('')
    .appendTaggedFields();
}

function parseResponse(_id: number, _key: number, version: number, reader: Reader): FetchResponse {
  const errorCode = reader.skip(4).readInt16();
  const topics = list(reader.skip(4), () => {
    const topic = version >= FIRST_WITH_IDS ? take(reader, 16).toString('base64url') : reader.readString();
    const partitions = list(reader, () => partitionOf(reader, topic));
    tags(reader);
    return partitions;
  });
  return { errorCode, partitions: topics.flat() };
}

function partitionOf(reader: Reader, topic: string): FetchedPartition {
  const index = reader.readInt32();
  const errorCode = reader.readInt16();
  const stableOffset = Number(reader.skip(8).readInt64());
  const firstOffset = Number(reader.readInt64());
  const aborted = list(reader, () => {
    const transaction = { producer: reader.readInt64(), offset: Number(reader.readInt64()) };
    tags(reader);
    return transaction;
  });
  const bytes = take(reader.skip(4), Math.max(reader.readUnsignedVarInt() - 1, 0));
  const end = Number(tags(reader).get(DIVERGING_EPOCH)?.readBigInt64BE(4) ?? -1);
  return {
    topic,
    index,
    errorCode,
    stableOffset,
    firstOffset,
    aborted,
    divergesAt: end < 0 ? undefined : end,
    bytes,
  };
}

function list<T>(reader: Reader, item: () => T): T[] {
  return reader.readArray(item, true, false);
}

function tags(reader: Reader): Map<number, Buffer> {
  const fields = new Map<number, Buffer>();
  for (let count = reader.readUnsignedVarInt(); count > 0; count--) {
    fields.set(reader.readUnsignedVarInt(), take(reader, reader.readUnsignedVarInt()));
  }
  return fields;
}

function take(reader: Reader, length: number): Buffer {
  if (length === 0) return Buffer.alloc(0);
  const start = reader.position;
  return reader.skip(length).buffer.slice(start, start + length);
}
