import { basename } from 'node:path';
import { FirnError } from '../../core/error.ts';
import type { Commit, SourceEvent } from '../../core/event.ts';
import type { ReadRequest, Source } from '../../core/source.ts';
import { qualifiedName } from '../../core/table.ts';
import { skippablePlace } from './skipped.ts';

export interface Skipped {
  /** Of its first record. */
  readonly place: string;
  readonly records: number;
  readonly tables: readonly string[];
}

const covered = new WeakSet<SourceEvent>();
let everUsed = false;

/** Every way to write a place: whole, as `file:offset` or `SEQNO:RBA`, or as a bare LSN. */
function spellings(place: string): string[] {
  const [, path, offset] = /^(.*?)(?:, line \d+)?,? \(?offset (\d+)\)?$/.exec(place) ?? [];
  if (path === undefined) return [place, place.replace(/^LSN /, '')];
  const file = basename(path).replace(/\.gz$/, '');
  const sequence = /^\w\w(\d{6}|\d{9})$/.exec(file)?.[1];
  return [place, `${path}:${offset}`, `${file}:${offset}`, ...(sequence ? [`${Number(sequence)}:${offset}`] : [])];
}

/** A request to skip one transaction: the one with a record at a place, or the one that follows the checkpoint. */
export class Skip {
  readonly stored: Promise<Skipped>;
  readonly #text: string;
  readonly #wanted: Set<string>;
  readonly #thenHold: boolean;
  #resolve: (skipped: Skipped) => void = () => {};
  #reject: (error: FirnError) => void = () => {};
  #state: 'looking' | 'found' | 'withdrawn' = 'looking';

  constructor(text: string, thenHold: boolean) {
    this.#text = text.trim();
    this.#wanted = new Set([this.#text, this.#text.toUpperCase(), ...spellings(this.#text)]);
    this.#thenHold = thenHold;
    this.stored = new Promise((resolve, reject) => {
      [this.#resolve, this.#reject] = [resolve, reject];
    });
  }

  static covers(event: SourceEvent): boolean {
    return everUsed && covered.has(event);
  }

  /** Reads a source, marking the events of any transaction that `pending` asks to skip. */
  static async *over(
    source: Source,
    request: ReadRequest,
    pending: () => Skip | undefined,
  ): AsyncGenerator<readonly SourceEvent[], void> {
    const state = new Map(request.state);
    let { position } = request;
    /** The request that means the next transaction with any records. */
    let next = pending();
    if (next && (position === null || !next.#wanted.has(source.describe(position)))) next = undefined;
    /** Where the transaction that was taken back begins. Another partition's may come before it in the next read. */
    let retaken: { readonly skip: Skip; readonly first: string } | undefined;
    for (let again = true; again; ) {
      again = false;
      let open: { first?: string; publishes?: boolean; state?: Map<string, string | null>; skip?: Skip } = {};
      let [records, tables] = [0, new Set<string>()];
      for await (const events of source.read({ ...request, position, state: new Map(state) })) {
        const skip = pending();
        let out = events;
        for (let at = 0; at < events.length && !again; at++) {
          const event = events[at] as SourceEvent;
          if (event.kind === 'state') open.state = (open.state ?? new Map()).set(event.key, event.value);
          else if (event.kind === 'publish') open.publishes = true;
          else if (event.kind === 'commit' || event.kind === 'abort') {
            if (event.kind === 'commit') {
              position = event.position ?? position;
              for (const [key, value] of open.state ?? []) value === null ? state.delete(key) : state.set(key, value);
              if (open.skip) {
                next = retaken = undefined;
                out = out.with(at, open.skip.#ending(event, { place: open.first ?? '', records, tables: [...tables] }));
                if (open.skip.#thenHold) return yield out.slice(0, at + 1);
              }
            }
            if (open.skip) [records, tables] = [0, new Set()];
            open = {};
          } else if (!skip && !open.skip) open.first ??= skippablePlace(event);
          else {
            const place = skippablePlace(event);
            if (place === undefined || open.publishes) continue;
            const isMeant = next === skip || (retaken?.skip === skip && retaken?.first === place);
            if (skip && !open.skip && skip.#state !== 'withdrawn' && (isMeant || skip.#isAt(place))) {
              skip.#state = 'found';
              // Its earlier records have gone by unmarked, so the transaction is taken back and read again.
              again = open.first !== undefined;
              retaken = { skip, first: open.first ?? place };
              if (again) out = [...out.slice(0, at), { kind: 'abort' }];
              else open.skip = skip;
            }
            open.first ??= place;
            if (!open.skip) continue;
            everUsed = true;
            covered.add(event);
            records++;
            if ('table' in event && event.table) tables.add(qualifiedName(event.table));
          }
        }
        yield out;
        if (again) break;
      }
    }
  }

  /** Gives up, unless the transaction is already on its way to the rejects. */
  withdraw(): void {
    if (this.#state !== 'looking') return;
    this.#state = 'withdrawn';
    this.#reject(new FirnError('SKIP_NOT_FOUND', `no transaction came at ${this.#text}; it may be applied already`));
  }

  close(): void {
    this.withdraw();
    this.#reject(new FirnError('REQUEST_INTERRUPTED', 'the pipeline stopped before it confirmed the skip'));
  }

  #isAt(place: string): boolean {
    return spellings(place).some((spelling) => this.#wanted.has(spelling));
  }

  /** Urgent, so that no fold which takes inserts as new outlives the skipped deletes. */
  #ending(commit: Commit, skipped: Skipped): Commit {
    const onStored = () => {
      commit.onStored?.();
      this.#resolve(skipped);
    };
    return { ...commit, urgent: true, onStored };
  }
}
