import type { Micros, Position } from '../../core/event.ts';
import { kafkaError } from './errors.ts';

// A position is one flat JSON object, with a member `"topic:partition": "offset topicId epoch width time"` for each
// partition. The target merges it member by member, which is what lets processes share a checkpoint.

const NAME = /^[\w.-]+:\d+$/;
const MARK = /^(\d+) ([\w-]{22}) (-?\d+) (\d+) (\d+)$/;
const MAX_DESCRIBED = 6;

/** Where one partition stands. */
export interface Mark {
  /** Of the next record. */
  readonly offset: number;
  readonly topicId: string;
  /** The leader epoch of the record before, or -1. */
  readonly epoch: number;
  /** How many partitions the topic had. */
  readonly width: number;
  /** The latest commit time so far, or 0. A record that is no later may be a repeat. */
  readonly time: Micros;
}

export function marksOf(position: Position | null): Map<string, Mark> {
  try {
    const members = Object.entries(JSON.parse(position ?? '{}')).map(([name, text]): [string, Mark] => {
      const [, offset, topicId, epoch, width, time] = (NAME.test(name) && MARK.exec(String(text))) || [];
      if (topicId === undefined) throw new Error(`${name} is not a partition`);
      return [
        name,
        { offset: Number(offset), topicId, epoch: Number(epoch), width: Number(width), time: Number(time) },
      ];
    });
    if (position?.startsWith('{') === false) throw new Error('it is not an object');
    return new Map(members);
  } catch (cause) {
    throw kafkaError('KAFKA_CHECKPOINT', `The checkpoint is no position in Kafka: ${position?.slice(0, 100)}`, {
      cause,
    });
  }
}

/** As `--begin` takes it, while that is short. Another source's checkpoint is shown as it is. */
export function describePosition(position: Position): string {
  try {
    const marks = [...marksOf(position)].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));
    if (marks.length > 0 && marks.length <= MAX_DESCRIBED)
      return marks.map(([name, { offset }]) => `${name}:${offset}`).join();
    return `${marks.length} partitions, offsets adding up to ${marks.reduce((sum, [, { offset }]) => sum + offset, 0)}`;
  } catch {
    return position;
  }
}

/** Spells a position for every transaction. Runs of them move one partition, so the text around it is kept. */
export class PositionWriter {
  readonly #members = new Map<string, string>();
  #around: { readonly name: string; readonly before: string; readonly after: string } | undefined;

  constructor(marks: Iterable<[string, Mark]>) {
    for (const [name, mark] of marks) this.#members.set(name, memberOf(name, mark));
  }

  get position(): Position {
    return `{${[...this.#members.values()].join()}}`;
  }

  move(name: string, mark: Mark): Position {
    const member = memberOf(name, mark);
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

function memberOf(name: string, { offset, topicId, epoch, width, time }: Mark): string {
  return `"${name}":"${offset} ${topicId} ${epoch} ${width} ${time}"`;
}
