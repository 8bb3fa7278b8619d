import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import type { SourceEvent } from '../../core/event.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import type { ReadContext } from './context.ts';
import type { DatabaseDriver, LogStream } from './driver.ts';
import { Notifier } from './notifier.ts';
import { StreamLoop } from './stream-loop.ts';

/** The life of one read: it opens the database, runs the stream loop, and releases what they hold. */
export class DatabaseRead<Pos> {
  readonly #driver: DatabaseDriver<Pos>;
  readonly #request: ReadRequest;
  readonly #context: ReadContext;
  readonly #ending = new AbortController();
  #stream: LogStream<Pos> | undefined;
  #loop: StreamLoop<Pos> | undefined;

  constructor(
    driver: DatabaseDriver<Pos>,
    request: ReadRequest,
    shared: Pick<ReadContext, 'clock' | 'log' | 'resyncs'>,
  ) {
    this.#driver = driver;
    this.#request = request;
    this.#context = {
      ...shared,
      dryRun: request.dryRun,
      signal: this.#ending.signal,
      notifier: new Notifier(shared.clock),
      spoolFolder: join(driver.spoolRoot, shared.clock.uniqueId()),
    };
    // Every connection of the read listens to it.
    setMaxListeners(0, this.#ending.signal);
  }

  /** Absent until the log is open. */
  get stream(): LogStream<Pos> | undefined {
    return this.#stream;
  }

  async *events(): AsyncGenerator<readonly SourceEvent[]> {
    const request = this.#request;
    const context = this.#context;
    request.signal.addEventListener('abort', this.close);
    try {
      if (request.signal.aborted) return;
      const database = yield* this.#driver.open(request, context);
      this.#stream = database.stream;
      if (context.signal.aborted) return await this.close();
      context.resyncs.onRequest = () => {
        database.tables.requestPoll();
        context.notifier.notify();
      };
      this.#loop = new StreamLoop(context, this.#driver, database, request.once);
      yield* this.#loop.run();
    } catch (error) {
      if (!context.signal.aborted) throw this.#stream?.explain?.(error) ?? error;
    } finally {
      // The stream stays open until `close`: the target may still commit what came before a failure, and acknowledge it.
      this.#stop();
    }
  }

  status(): SourceStatus {
    return this.#loop?.status() ?? {};
  }

  readonly close = async (): Promise<void> => {
    this.#request.signal.removeEventListener('abort', this.close);
    this.#stop();
    await this.#stream?.close();
  };

  #stop(): void {
    this.#ending.abort();
    this.#context.notifier.notify();
    this.#loop?.close();
  }
}
