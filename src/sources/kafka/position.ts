import type { Micros, Position } from '../../core/event.ts';
import { kafkaError } from './errors.ts';

// A position is one flat JSON object, with a member `"topic:partition"` for each partition, whose value lists the fields of
// `PartitionPosition` in order. The target merges it member by member, which is what lets processes share a checkpoint.

const MEMBER_NAME = /^[\w.-]+:\d+$/;
const MEMBER_VALUE = /^(\d+) ([\w-]{22}) (-?\d+) (\d+) (\d+)(?: (\d+|-) (\d+) (\d+))?$/;
const MAX_DESCRIBED = 6;

/** How far one partition has been read. */
export interface PartitionPosition {
  /** The offset of the next record to read. */
  readonly offset: number;
  readonly topicId: string;
  /** The leader epoch of the record before, or -1. */
  readonly epoch: number;
  /** How many partitions the topic had. */
  readonly partitionCount: number;
  /** The latest source commit time so far, or 0. A record that is no later may be a duplicate. */
  readonly time: Micros;
  /**
   * Where a lookback begins. It must not find changes that an earlier run did not remember: that run may have applied
   * the repeat of one, and then the repeats that follow must be applied too. Format 1 did not store it.
   */
  readonly historyStart: number | undefined;
  /** In milliseconds. No tombstone that is still to be read, and that deletes a row of the target, is older. */
  readonly writtenAt: number;
  /** A record below this offset may have replaced others that compaction removed before firn read them. */
  readonly compactedUntil: number;
}

export function parsePosition(position: Position | null): Map<string, PartitionPosition> {
  try {
    const members = Object.entries(JSON.parse(position ?? '{}')).map(([name, text]) => parseMember(name, text));
    if (position?.startsWith('{') === false) throw new Error('it is not an object');
    return new Map(members);
  } catch (cause) {
    throw kafkaError('KAFKA_CHECKPOINT', `The checkpoint is no position in Kafka: ${position?.slice(0, 100)}`, {
      cause,
    });
  }
}

/**
 * The position as `--begin` takes it, or a summary if it has many partitions. Another source's position is returned
 * unchanged.
 */
export function describePosition(position: Position): string {
  try {
    const positions = [...parsePosition(position)].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));
    if (positions.length > 0 && positions.length <= MAX_DESCRIBED)
      return positions.map(([name, { offset }]) => `${name}:${offset}`).join();
    return `${positions.length} partitions, offsets adding up to ${positions.reduce((sum, [, { offset }]) => sum + offset, 0)}`;
  } catch {
    return position;
  }
}

/**
 * Writes the position of each transaction. Consecutive transactions mostly move the same partition, so the text before
 * and after that partition's member is cached.
 */
export class PositionWriter {
  readonly #members = new Map<string, string>();
  #around: { readonly name: string; readonly before: string; readonly after: string } | undefined;

  constructor(positions: Iterable<[string, PartitionPosition]>) {
    for (const [name, progress] of positions) this.#members.set(name, memberOf(name, progress));
  }

  get position(): Position {
    return `{${[...this.#members.values()].join()}}`;
  }

  move(name: string, progress: PartitionPosition): Position {
    const member = memberOf(name, progress);
    this.#members.set(name, member);
    if (this.#around?.name !== name) {
      const all = [...this.#members.values()];
      const index = all.indexOf(member);
      this.#around = {
        name,
        before: `{${[...all.slice(0, index), ''].join()}`,
        after: `${['', ...all.slice(index + 1)].join()}}`,
      };
    }
    return this.#around.before + member + this.#around.after;
  }
}

function parseMember(name: string, text: unknown): [string, PartitionPosition] {
  const match = MEMBER_NAME.test(name) ? MEMBER_VALUE.exec(String(text)) : null;
  if (!match) throw new Error(`${name} is not a partition`);
  const [, offset, topicId = '', epoch, partitionCount, time, historyStart, writtenAt, compactedUntil = 0] = match;
  return [
    name,
    {
      offset: Number(offset),
      topicId,
      epoch: Number(epoch),
      partitionCount: Number(partitionCount),
      time: Number(time),
      historyStart: historyStart === undefined || historyStart === '-' ? undefined : Number(historyStart),
      // A record is written after its change has committed.
      writtenAt: Number(writtenAt ?? Math.floor(Number(time) / 1000)),
      compactedUntil: Number(compactedUntil),
    },
  ];
}

function memberOf(name: string, position: PartitionPosition): string {
  const { offset, topicId, epoch, partitionCount, time, historyStart, writtenAt, compactedUntil } = position;
  return `"${name}":"${offset} ${topicId} ${epoch} ${partitionCount} ${time} ${historyStart ?? '-'} ${writtenAt} ${compactedUntil}"`;
}
