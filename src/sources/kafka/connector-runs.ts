import type { SourceEvent, State } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import { isNoLater, type LogPlace } from '../formats/deduplicator.ts';
import { formatError } from '../formats/errors.ts';
import { RecordFault } from '../formats/fault.ts';
import type { DecodedRecord } from '../formats/record.ts';

/** How many runs are remembered for each table. */
const MAX_RUNS = 16;
/** Each partition has an entry of its own for a table, since the members of a group share the state. */
const STATE_PREFIX = 'kafka:runs:';

/** The first and last change of a table that came from one run of a connector. */
interface Run {
  readonly first: LogPlace;
  readonly last: LogPlace;
}

type StoredPlace = readonly [time: number, sequence: string];

interface StoredRuns {
  readonly table: string;
  readonly runs: readonly (readonly [producer: string, first: StoredPlace, last: StoredPlace])[];
}

/**
 * Finds repeats of inserts that have no message key, across the partitions of a topic. The producer spreads those at
 * random, so a repeat seldom meets its original. But each run of a connector has its own producer id, and without
 * repeats no two runs would cover the same stretch of the source's log.
 */
export class ConnectorRuns {
  /** By table, and then by producer. */
  readonly #runs = new Map<string, Map<string, Run>>();

  constructor(state: State) {
    for (const [key, value] of state) {
      if (!key.startsWith(STATE_PREFIX)) continue;
      const stored: StoredRuns = JSON.parse(value);
      const runs = this.#runsOf(stored.table);
      for (const [producer, first, last] of stored.runs)
        runs.set(producer, including(including(runs.get(producer), placeIn(first)), placeIn(last)));
    }
  }

  /** Takes a change that its own partition has not seen before. Returns a fault if another run has covered it. */
  faultOf({ table, transaction, sequence }: DecodedRecord, producer: string | undefined): RecordFault | undefined {
    if (!table || producer === undefined || sequence === undefined) return undefined;
    const name = qualifiedName(table);
    const runs = this.#runsOf(name);
    const run = including(runs.get(producer), { time: transaction?.time ?? 0, sequence });
    for (const [id, other] of runs) {
      if (id === producer || !isNoLater(run.first, other.last) || !isNoLater(other.first, run.last)) continue;
      const message = `The connector has sent inserts into ${name} again, and with no key they are in other partitions than before`;
      const fix = 'Give the topic one partition, or the table a key in message.key.columns, and reload the table.';
      return new RecordFault(message, formatError.kind('RECORD_REPEATED'), fix);
    }
    runs.set(producer, run);
    for (const oldest of runs.keys()) if (runs.size > MAX_RUNS) runs.delete(oldest);
    return undefined;
  }

  /** The state entry that keeps the runs of the record's table over a restart, if it has any. */
  entriesFor({ table }: DecodedRecord, partition: string): SourceEvent[] {
    const name = table && qualifiedName(table);
    const runs = name && this.#runs.get(name);
    if (!runs) return [];
    const stored: StoredRuns = {
      table: name,
      runs: [...runs].map(([producer, { first, last }]) => [producer, storedPlace(first), storedPlace(last)]),
    };
    return [{ kind: 'state', key: `${STATE_PREFIX}${partition}:${name}`, value: JSON.stringify(stored) }];
  }

  #runsOf(table: string): Map<string, Run> {
    const runs = this.#runs.get(table) ?? new Map<string, Run>();
    this.#runs.set(table, runs);
    return runs;
  }
}

function including(run: Run | undefined, place: LogPlace): Run {
  const { first = place, last = place } = run ?? {};
  return { first: isNoLater(place, first) ? place : first, last: isNoLater(last, place) ? place : last };
}

const storedPlace = ({ time, sequence }: LogPlace): StoredPlace => [time, String(BigInt(sequence))];
const placeIn = ([time, sequence]: StoredPlace): LogPlace => ({ time, sequence: BigInt(sequence) });
