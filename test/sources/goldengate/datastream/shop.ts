import { loadSettings, type Settings } from '../../../../src/config/settings.ts';
import type { SourceEvent } from '../../../../src/core/event.ts';
import { Cells } from '../../../../src/core/image.ts';
import { type Log, silentLog } from '../../../../src/core/log.ts';
import type { ReadRequest, Source, Start } from '../../../../src/core/source.ts';
import { openMapping, openSource, openTarget } from '../../../../src/operations/open.ts';
import type { RunChoices } from '../../../../src/operations/run/choices.ts';
import { openPipeline } from '../../../../src/operations/run/pipeline.ts';
import { Folder } from '../../../support/folder.ts';
import { type Behaviour, type Columns, type Operation, StreamServer } from './server.ts';

export const ITEMS = 'PDB1.APP.ITEMS';
export const VISITS = 'PDB1.APP.VISITS';

export function columns(keys: readonly string[], others: readonly string[] = []): Columns {
  const column = (name: string) => [name, { type: 'string', null: name !== 'ID', key: keys.includes(name) }];
  return Object.fromEntries([...keys, ...others].map(column));
}

export const item = (ID: number, NAME = 'x'): Operation => ({
  qual_table: ITEMS,
  op_type: 'INSERT',
  after: { ID, NAME },
});

/** A server with a keyed and a keyless table, and a pipeline from it to DuckDB. */
export class Shop implements AsyncDisposable {
  readonly folder = new Folder();
  readonly server: StreamServer;
  readonly warnings: string[] = [];
  /** Where `read` goes on from. */
  position: string | null = null;
  settings!: Settings;
  readonly #log: Log = { ...silentLog, warn: (_, message) => void this.warnings.push(message) };

  static async open(behaviour: Behaviour = {}, properties = ''): Promise<Shop> {
    return new Shop(await StreamServer.start(behaviour)).configure(properties);
  }

  private constructor(server: StreamServer) {
    this.server = server;
    server.tables.set(ITEMS, columns(['ID'], ['NAME'])).set(VISITS, columns(['PAGE', 'WHO']));
  }

  configure(properties: string): this {
    const lines = [
      'firn.source=datastream',
      'gg.target=duckdb',
      `firn.source.url=${this.server.url}`,
      'firn.datastream.quietTime=40ms',
      'gg.eventhandler.snowflake.connectionRetryIntervalSeconds=0',
      properties,
    ];
    this.settings = loadSettings(this.folder.write('shop.properties', lines.join('\n'))).settings;
    return this;
  }

  /** Each item is a transaction. */
  sell(...ids: number[]): void {
    for (const id of ids) this.server.commit([item(id)]);
  }

  async source(): Promise<Source> {
    return openSource(this.settings, (await openMapping(this.settings, silentLog)).selection, this.#log);
  }

  async *chunks(request: Partial<ReadRequest> = {}): AsyncGenerator<readonly SourceEvent[]> {
    const { signal } = new AbortController();
    const usual = { start: { kind: 'default' }, state: new Map(), once: true, dryRun: false, signal } as const;
    yield* (await this.source()).read({ ...usual, position: this.position, ...request });
  }

  /** Reads as a new process would, and gives the first column of each committed transaction's rows. */
  async read(start: Start = { kind: 'default' }): Promise<number[][]> {
    const transcript = new Transcript();
    for await (const events of this.chunks({ start })) {
      transcript.take(events);
      this.position = transcript.position ?? this.position;
    }
    return transcript.transactions;
  }

  /** Reads in the background until it is disposed of. */
  follow(): Transcript & AsyncDisposable & { readonly ended: Promise<unknown> } {
    const [transcript, stop] = [new Transcript(), new AbortController()];
    const reading = async () => {
      for await (const events of this.chunks({ once: false, signal: stop.signal })) transcript.take(events);
    };
    const ended = reading().catch((error: unknown) => error);
    const dispose = async () => {
      stop.abort();
      await ended;
    };
    return Object.assign(transcript, { ended, [Symbol.asyncDispose]: dispose });
  }

  async run(choices: RunChoices = {}): Promise<void> {
    await (await openPipeline(this.settings, this.#log, { once: true, ...choices })).run(new AbortController().signal);
  }

  /** The rows of each query, as sorted lines. */
  async rows(...queries: string[]): Promise<string[][]> {
    const target = await openTarget(this.settings, silentLog);
    try {
      const results = [];
      for (const sql of queries)
        results.push((await target.query(sql)).rows.map((row) => row.map(String).join('|')).sort());
      return results;
    } finally {
      await target.close();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.server[Symbol.asyncDispose]();
    this.folder[Symbol.dispose]();
  }
}

export class Transcript {
  readonly transactions: number[][] = [];
  open: number[] = [];
  position: string | undefined;

  take(events: readonly SourceEvent[]): void {
    for (const event of events) {
      if (event.kind === 'badRecord') throw event.error;
      if ('after' in event && event.after) this.open.push(Number(new Cells().load(event.after).cell(0)));
      if (event.kind !== 'commit') continue;
      if (this.open.length > 0) this.transactions.push(this.open);
      this.open = [];
      this.position = event.position ?? this.position;
    }
  }
}
