import { type Change, placeOf, type SourceEvent, type StateEntry } from '../../core/event.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';
import { formatError } from './errors.ts';
import type { DecodedRecord, DecoderSettings, SnapshotRow } from './record.ts';

const STATE_PREFIX = 'debezium:snapshot:';

/** A sequence of records that keeps its order: a partition of a topic, or one connector's records in a trail. */
export interface Stream {
  /** The topic or the connector. */
  readonly origin: string;
  readonly partition: number;
  /** A table's records are spread over several partitions. */
  readonly isInterleaved: boolean;
}

/** What a table's last record in a stream was. `ended` is followed by the snapshot's place in the source's log. */
type Phase = 'streaming' | 'snapshot' | `ended ${string}`;

interface TableInStream {
  readonly key: string;
  phase: Phase | undefined;
  isStored: boolean;
}

const NO_EVENTS: readonly SourceEvent[] = [];

/**
 * Notices when a connector begins another snapshot of a table. The snapshot has no record for a row that was deleted
 * meanwhile, so the table is emptied first. Each table's phase is stored, as a snapshot may outlast a run.
 */
export class SnapshotTracker {
  readonly #settings: DecoderSettings;
  readonly #tables = new Map<string, TableInStream>();
  /** The same objects as in `#tables`, found without building a key. */
  readonly #cache = new WeakMap<Stream, WeakMap<SourceName, TableInStream>>();

  constructor(settings: DecoderSettings) {
    this.#settings = settings;
    for (const [key, phase] of settings.state ?? []) {
      if (key.startsWith(STATE_PREFIX)) this.#tables.set(key, { key, phase: phase as Phase, isStored: true });
    }
  }

  /** The events to put before a record's own, in its transaction. Call it only for records that are passed on. */
  eventsBefore({ event, table: name, snapshot, connectorName }: DecodedRecord, stream: Stream): readonly SourceEvent[] {
    if (connectorName === undefined || !name || !event || !('after' in event)) return NO_EVENTS;
    const table = this.#tableIn(stream, name);
    const phase = phaseAfter(snapshot);
    if (table.phase === phase && table.isStored && snapshot?.marker !== 'first' && snapshot?.marker !== 'last')
      return NO_EVENTS;

    const begins =
      snapshot !== undefined && this.#settings.snapshots !== 'merge' && beginsSnapshot(snapshot, table.phase);
    const emptying = begins ? this.#emptying(event, table, stream) : [];
    table.phase = phase;
    table.isStored = true;
    const entry: StateEntry = { kind: 'state', key: table.key, value: phase };
    return [entry, ...emptying];
  }

  /** Makes the tracker give its state entries again. Call it after discarding its events. */
  resendStateEntries(): void {
    for (const table of this.#tables.values()) table.isStored = false;
  }

  /** What removes the rows from before a snapshot: nothing if there are none, a truncate, or else a stop. */
  #emptying(first: Change, table: TableInStream, { origin, isInterleaved }: Stream): SourceEvent[] {
    const name = qualifiedName(first.table);
    const isOtherOrigin = (key: string) => key.startsWith(keyPrefix(name)) && !key.startsWith(keyPrefix(name, origin));
    const hasOtherOrigin = [...this.#tables.keys()].some(isOtherOrigin);
    if (table.phase === undefined && !hasOtherOrigin) return [];
    if (!hasOtherOrigin && !isInterleaved)
      return [{ ...first, kind: 'truncate', after: null, invalidValues: undefined, recreated: true }];

    const why = hasOtherOrigin ? 'another connector or topic has filled it too' : 'its topic has several partitions';
    const message = `The connector takes a new snapshot of ${name}, and firn cannot remove the old rows, as ${why}`;
    const error = formatError('DEBEZIUM_SNAPSHOT', message, { place: placeOf(first) });
    return [{ kind: 'badRecord', error, raw: JSON.stringify({ snapshot: name }), table: first.table }];
  }

  #tableIn(stream: Stream, name: SourceName): TableInStream {
    const cached = this.#cache.get(stream)?.get(name);
    if (cached) return cached;
    const key = keyPrefix(qualifiedName(name), stream.origin) + stream.partition;
    const table = this.#tables.get(key) ?? { key, phase: undefined, isStored: false };
    this.#tables.set(key, table);
    this.#cache.set(stream, (this.#cache.get(stream) ?? new WeakMap()).set(name, table));
    return table;
  }
}

function keyPrefix(...parts: string[]): string {
  return STATE_PREFIX + parts.map((part) => `${JSON.stringify(part)}:`).join('');
}

function phaseAfter(snapshot: SnapshotRow | undefined): Phase {
  if (!snapshot) return 'streaming';
  return snapshot.marker === 'last' ? `ended ${snapshot.place}` : 'snapshot';
}

/** The `first` marker is not enough: a table of one row has only `last`, and compaction may remove the first row. */
function beginsSnapshot({ marker, place }: SnapshotRow, phase: Phase | undefined): boolean {
  if (marker === 'first') return true;
  if (phase === 'snapshot') return false;
  return marker === 'last' || phase !== `ended ${place}`;
}
