import { qualifiedName } from '../../core/table.ts';
import { isNoLater, type LogPlace } from '../formats/deduplicator.ts';
import { formatError } from '../formats/errors.ts';
import { RecordFault } from '../formats/fault.ts';
import type { DecodedRecord } from '../formats/record.ts';

/** How many runs are remembered for each table. */
const MAX_RUNS = 16;

/** The first and last change of a table that came from one run of a connector. */
interface Run {
  first: LogPlace;
  last: LogPlace;
}

/**
 * Finds repeats of inserts that have no message key, across the partitions of a topic. The producer spreads those at
 * random, so a repeat seldom meets its original. But each run of a connector has its own producer id, and without
 * repeats no two runs would cover the same stretch of the source's log.
 */
export class ConnectorRuns {
  readonly #runs = new Map<string, Map<string, Run>>();

  /** Takes a change that its own partition has not seen before. Returns a fault if another run has covered it. */
  faultOf({ table, transaction, sequence }: DecodedRecord, producer: string | undefined): RecordFault | undefined {
    if (!table || producer === undefined || sequence === undefined) return undefined;
    const name = qualifiedName(table);
    const place = { time: transaction?.time ?? 0, sequence };
    const runs = this.#runs.get(name) ?? new Map<string, Run>();
    const { first = place, last = place } = runs.get(producer) ?? {};
    const run = { first: isNoLater(place, first) ? place : first, last: isNoLater(last, place) ? place : last };
    for (const [id, other] of runs) {
      if (id === producer || !isNoLater(run.first, other.last) || !isNoLater(other.first, run.last)) continue;
      const message = `The connector has sent inserts into ${name} again, and with no key they are in other partitions than before`;
      const fix = 'Give the topic one partition, or the table a key in message.key.columns, and reload the table.';
      return new RecordFault(message, formatError.kind('RECORD_REPEATED'), fix);
    }
    this.#runs.set(name, runs.set(producer, run));
    if (runs.size > MAX_RUNS) runs.delete(runs.keys().next().value as string);
    return undefined;
  }
}
