import { setMaxListeners } from 'node:events';
import type { Position, SourceEvent } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import { Bell } from '../database/bell.ts';
import type { CopyRequests } from '../database/requests.ts';
import { store } from '../database/rounds.ts';
import { Charsets } from './binlog/charsets.ts';
import type { BinlogStream } from './binlog/stream.ts';
import { Catalog, type Choice } from './catalog.ts';
import { Copies } from './copies.ts';
import { Decoder } from './decoder.ts';
import { locate, openStream } from './history.ts';
import { fileNumber, type Place, parsePosition, placeText } from './position.ts';
import { requireFit } from './preflight.ts';
import { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { connect, readFacts, type Server } from './server.ts';
import { begin } from './start.ts';
import { Surveyor } from './surveyor.ts';

export interface ReaderOptions extends Choice {
  readonly server: Server;
  /** A folder that is this pipeline's alone. */
  readonly scratch: string;
  readonly log: Log;
}

/** The parts of a read that has begun. */
interface Running {
  readonly scope: Scope;
  readonly roster: Roster;
  readonly stream: BinlogStream;
  readonly decoder: Decoder;
  readonly copies: Copies;
  readonly surveyor: Surveyor;
}

/** One read: the stream, and between its transactions the copies and the surveys of the catalog. */
export class Reader {
  readonly #options: ReaderOptions;
  readonly #request: ReadRequest;
  readonly #requests: CopyRequests;
  readonly #bell = new Bell();
  readonly #ending = new AbortController();
  #running: Running | undefined;
  #heardAt: number | undefined;
  /** The last place that went out between transactions. */
  #offered = '';
  /** The file of the last position that the target has or was urged to store, and since when the stream has left it. */
  #secured: { readonly file: string; leftAt?: number } = { file: '' };

  constructor(options: ReaderOptions, request: ReadRequest, requests: CopyRequests) {
    this.#options = options;
    this.#request = request;
    this.#requests = requests;
    setMaxListeners(0, this.#ending.signal);
  }

  async *read(): AsyncGenerator<readonly SourceEvent[]> {
    const { signal } = this.#request;
    signal.addEventListener('abort', this.close);
    try {
      if (!signal.aborted) yield* this.#follow(yield* this.#open());
    } catch (error) {
      if (!this.#ending.signal.aborted) throw error;
    } finally {
      this.close();
    }
  }

  stored(position: Position): void {
    const { file } = parsePosition(position);
    if (file !== this.#secured.file) this.#secured = { file };
  }

  status(): SourceStatus {
    const { decoder, surveyor, copies } = this.#running ?? {};
    const backlogBytes = decoder?.cursor.isPlaced && surveyor ? bytesAfter(decoder.cursor, surveyor.files) : undefined;
    return { lastHeardAt: this.#heardAt, backlogBytes, copies: copies?.progress };
  }

  readonly close = (): void => {
    this.#request.signal.removeEventListener('abort', this.close);
    this.#ending.abort();
    this.#bell.ring();
    this.#running?.stream.close();
    this.#running?.copies.close();
  };

  async *#open(): AsyncGenerator<SourceEvent[], Running> {
    const { server, scratch, log } = this.#options;
    const [{ position, state, start, once, dryRun }, requests, bell, { signal }] = [
      this.#request,
      this.#requests,
      this.#bell,
      this.#ending,
    ];
    const connection = await connect(server, signal);
    const facts = await readFacts(connection);
    await requireFit(connection, facts);
    const catalog = new Catalog(connection, facts, this.#options);
    const charsets = new Charsets((sql) => connection.query(sql));
    const scope = { server, catalog, charsets, requests, log, dryRun, signal, bell };
    const roster = new Roster(scope, state);
    const events: SourceEvent[] = [];
    const opening = await (position ? locate(catalog, parsePosition(position)) : begin(scope, roster, start, events));
    const copiesFirst = !position && (start.kind === 'default' || start.kind === 'earliest');
    roster.save(events);
    if (!position && !copiesFirst) yield* store(scope, events, JSON.stringify(opening.checkpoint));
    else if (events.length > 0) yield [...events, { kind: 'commit', position: null, time: null }];

    const copies = new Copies(scope, roster, scratch);
    const surveyor = new Surveyor(scope, roster, copies, once ? Number.POSITIVE_INFINITY : server.schemaInterval);
    const decoder = new Decoder(scope, roster, copies, opening);
    decoder.isBegun = !copiesFirst;
    if (!copiesFirst) this.#secured = { file: opening.checkpoint.file };
    const stream = await openStream(dryRun ? { ...server, serverId: undefined } : server, facts, opening.from, () => {
      this.#heardAt = Date.now();
      bell.ring();
    });
    this.#running = { scope, roster, stream, decoder, copies, surveyor };
    requests.onRequest = () => {
      roster.unsettled = true;
      bell.ring();
    };
    return this.#running;
  }

  async *#follow(running: Running): AsyncGenerator<readonly SourceEvent[]> {
    const { scope, stream, decoder, copies, surveyor } = running;
    const isBetween = () => !decoder.open && decoder.cursor.isPlaced;
    const isOver = () => (this.#request.once || scope.dryRun) && isBetween() && copies.idle && surveyor.idle;
    while (!scope.signal.aborted && !isOver()) {
      const hasMore = yield* decoder.decode(() => stream.next());
      if (isBetween()) yield* this.#between(running);
      if (!hasMore && !isOver()) await this.#bell.wait(Math.min(scope.server.schemaInterval, 500));
    }
    if (!scope.signal.aborted) yield* store(scope, [], decoder.position);
  }

  async *#between({ scope, roster, decoder, copies, surveyor }: Running): AsyncGenerator<readonly SourceEvent[]> {
    const { cursor } = decoder;
    await surveyor.advance(cursor);
    yield* copies.advance(cursor, () => {
      decoder.isBegun = true;
      return decoder.position;
    });
    if (copies.idle && surveyor.idle) decoder.isBegun = true;
    const events: SourceEvent[] = [];
    roster.save(events);
    const urgent = decoder.isBegun && !scope.dryRun && this.#isExposed(cursor);
    if (events.length === 0 && !urgent && (!decoder.isBegun || placeText(cursor) === this.#offered)) return;
    if (decoder.isBegun) this.#offered = placeText(cursor);
    yield [...events, { kind: 'commit', position: decoder.isBegun ? decoder.position : null, time: null, urgent }];
  }

  /** The server purges its files with no regard for firn, so an idle checkpoint must not stay in an old one for long. */
  #isExposed({ file }: Place): boolean {
    const secured = this.#secured;
    if (file === secured.file) return false;
    secured.leftAt ??= Date.now();
    if (Date.now() - secured.leftAt < this.#options.server.idleCheckpointInterval) return false;
    this.#secured = { file };
    return true;
  }
}

function bytesAfter(place: Place, ends: readonly Place[]): number {
  const later = ends.filter(({ file }) => fileNumber(file) >= fileNumber(place.file));
  return later.reduce(
    (sum, { file, offset }) => sum + Math.max(offset - (file === place.file ? place.offset : 0), 0),
    0,
  );
}
