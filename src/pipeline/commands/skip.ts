import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { type Commit, type SourceEvent, storedNow } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import type { Emit, Transform } from '../../core/transform.ts';
import { type Skipped, SkipRequest } from './skip-request.ts';
import { asReject, isSkippable, placeOfRecord, type SkippableRecord } from './skipped-records.ts';

export type { Skipped };

/** The transaction to skip has been met in its middle. The loop reads again from the checkpoint, to skip it whole. */
export class RereadRequest extends Error {}

/** The transaction that is being skipped, so far. */
interface Skipping {
  readonly request: SkipRequest;
  readonly place: string;
  readonly tables: Set<string>;
  records: number;
}

/**
 * Carries out `firn skip`, as two transforms. `select` picks the transaction's records out before the mapping, and
 * `toRejects` turns what the mapping makes of them into rejects.
 */
export class Skips {
  /** The skipped transaction has gone by, and its request wants nothing after it read. */
  isHoldingSource = false;
  readonly #clock: Clock;
  #request: SkipRequest | undefined;
  /** True while a skipped record is passing through the transforms between the two. */
  #isRecordSkipped = false;
  #emitReject: Emit = () => {};

  readonly toRejects: Transform = {
    open: (_, emit) => {
      this.#emitReject = emit;
      return (event) => emit(this.#isRecordSkipped ? asReject(event) : event);
    },
  };

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async request(place: string, waitMs: number, thenHold: boolean): Promise<Skipped> {
    if (this.#request) throw new FirnError('USAGE', 'another skip is waiting for its transaction');
    const request = new SkipRequest(place, thenHold);
    const timer = new AbortController();
    this.#request = request;
    void this.#clock.sleep(waitMs, timer.signal).then(() => request.withdraw());
    try {
      return await request.stored;
    } finally {
      timer.abort();
      this.#request = undefined;
    }
  }

  /** `checkpoint` is where the read begins, as people write it. */
  select(checkpoint: string | null): Transform {
    return { open: (_, emit) => this.#select(checkpoint, emit) };
  }

  close(): void {
    this.#request?.close();
  }

  #select(checkpoint: string | null, emit: Emit): Emit {
    this.isHoldingSource = false;
    // A request that names the checkpoint means the first transaction that has any records.
    let skipsNext = this.#request?.namesCheckpoint(checkpoint) ? this.#request : undefined;
    let firstRecord: SkippableRecord | undefined;
    let publishesCopy = false;
    let skipping: Skipping | undefined;

    const isWanted = (request: SkipRequest, record: SkippableRecord) =>
      request.status !== 'withdrawn' && (request === skipsNext || request.namesRecord(placeOfRecord(record)));

    return (event) => {
      if (this.isHoldingSource) return;
      if (event.kind === 'commit' || event.kind === 'abort') {
        const skipped = skipping;
        firstRecord = skipping = undefined;
        publishesCopy = false;
        if (!skipped || event.kind === 'abort') return emit(event);
        skipsNext = undefined;
        return emit(this.#endingOf(skipped, event));
      }
      if (event.kind === 'publish') publishesCopy = true;
      if (publishesCopy || !isSkippable(event)) return emit(event);
      if (!skipping && this.#request && isWanted(this.#request, event))
        skipping = begin(this.#request, event, firstRecord);
      firstRecord ??= event;
      if (skipping) this.#skip(event, skipping, emit);
      else emit(event);
    };
  }

  #skip(record: SourceEvent, skipping: Skipping, emit: Emit): void {
    skipping.records++;
    if ('table' in record && record.table) skipping.tables.add(qualifiedName(record.table));
    this.#isRecordSkipped = true;
    try {
      emit(record);
    } catch (error) {
      // The mapping's refusal may be the very reason for the skip.
      if (!(error instanceof FirnError)) throw error;
      this.#emitReject(asReject(record, error));
    } finally {
      this.#isRecordSkipped = false;
    }
  }

  /** The batch ends here, so that no fold which takes inserts as new outlives the skipped deletes. */
  #endingOf({ request, place, records, tables }: Skipping, commit: Commit): Commit {
    this.isHoldingSource = request.thenHold;
    request.beginsAt = undefined;
    return storedNow(commit, () => request.confirm({ place, records, tables: [...tables] }));
  }
}

/** `earlier` is the transaction's first record, if that has already gone by. */
function begin(request: SkipRequest, record: SkippableRecord, earlier: SkippableRecord | undefined): Skipping {
  request.status = 'found';
  request.beginsAt = placeOfRecord(earlier ?? record);
  if (earlier) throw new RereadRequest();
  return { request, place: request.beginsAt, tables: new Set(), records: 0 };
}
