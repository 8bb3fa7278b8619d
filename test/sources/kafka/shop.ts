import { loadSettings } from '../../../src/config/settings.ts';
import type { Position } from '../../../src/core/event.ts';
import type { Finding } from '../../../src/core/finding.ts';
import { type Log, silentLog } from '../../../src/core/log.ts';
import type { Source } from '../../../src/core/source.ts';
import { openMapping, openSource } from '../../../src/operations/open.ts';
import type { RunChoices } from '../../../src/operations/run/choices.ts';
import { openPipeline } from '../../../src/operations/run/pipeline.ts';
import { rowsOf } from '../../support/firn.ts';
import { Folder } from '../../support/folder.ts';
import type { JavaSettings, KafkaCluster, Message } from '../../support/kafka.ts';

type Row = Record<string, unknown>;

export interface Extras extends Pick<Message, 'partition' | 'time' | 'key'> {
  readonly table?: string;
  readonly before?: Row;
  readonly txId?: number;
  /** Members of `source`, in place of PostgreSQL's. */
  readonly source?: Row;
}

export const JOINING = { start: { kind: 'default' } } as const;

let [shops, lsn] = [0, 1000];

/** A change as Debezium's PostgreSQL connector writes it without schemas. Each is later in the log than the last. */
export function change(op: 'c' | 'u' | 'd' | 't' | 'r', row: Row | null, extras: Extras = {}): Message {
  const { table = 'items', txId = lsn + 1, before = null, source: given, ...message } = extras;
  const source = {
    connector: 'postgresql',
    db: 'shop',
    schema: 'app',
    table,
    txId,
    lsn: ++lsn,
    ts_ms: 1_700_000_000_000 + txId,
    ...given,
  };
  const images = op === 'd' ? { before: row, after: null } : { before, after: row };
  return {
    key: row && 'id' in row ? { id: row.id } : null,
    value: { ...images, source, op, ts_ms: Date.now() },
    ...message,
  };
}

export const item = (id: number, name = 'x', extras: Extras = {}) => change('c', { id, name }, extras);
export const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

/** A pipeline from topics of its own to DuckDB. */
export class Shop implements AsyncDisposable {
  readonly name = `shop${++shops}`;
  readonly topic = `${this.name}.items`;
  readonly folder = new Folder();
  readonly config = this.folder.path(`${this.name}.properties`);
  readonly warnings: string[] = [];
  readonly kafka: KafkaCluster;
  readonly log: Log = { ...silentLog, warn: (_, message) => void this.warnings.push(message) };

  /** With no partitions, the topic is not made. */
  static async open(kafka: KafkaCluster, partitions = 1, properties = '', settings: JavaSettings = {}): Promise<Shop> {
    const shop = new Shop(kafka).configure(properties);
    if (partitions > 0) await kafka.createTopic(shop.topic, partitions, settings);
    return shop;
  }

  private constructor(kafka: KafkaCluster) {
    this.kafka = kafka;
  }

  configure(properties: string): this {
    const given = Object.fromEntries(properties.split('\n').flatMap((line) => (line ? [line.split(/=(.*)/)] : [])));
    const all = {
      'firn.source': 'kafka',
      'firn.source.url': this.kafka.url,
      'firn.kafka.topics': `${this.name}.*`,
      'firn.kafka.quietTime': '50ms',
      'firn.kafka.refreshInterval': '300ms',
      'gg.handler.snowflake.fileRollInterval': '300ms',
      ...given,
    };
    this.folder.write(
      `${this.name}.properties`,
      Object.entries(all)
        .map(([key, value]) => `${key}=${value}\n`)
        .join(''),
    );
    return this;
  }

  send(messages: readonly Message[], settings?: JavaSettings): Promise<void> {
    return this.kafka.send(this.topic, messages, settings);
  }

  /** Runs as a new process would, to the end of the topics. With a `start` it joins the group, as `firn run` does. */
  async run(choices: RunChoices = {}, signal = new AbortController().signal): Promise<void> {
    await (
      await openPipeline(loadSettings(this.config).settings, this.log, {
        once: true,
        start: { kind: 'default' },
        ...choices,
      })
    ).run(signal);
  }

  /** Runs in the background until it is disposed of, and counts the changes that it commits. */
  follow(): AsyncDisposable & { changes: number; readonly ended: Promise<void> } {
    const stop = new AbortController();
    const ended = this.run(
      { ...JOINING, once: false, onBatch: ({ changes }) => (daemon.changes += changes) },
      stop.signal,
    );
    ended.catch(() => {});
    const dispose = () => {
      stop.abort();
      return ended;
    };
    const daemon = { changes: 0, ended, [Symbol.asyncDispose]: dispose };
    return daemon;
  }

  async source(joins = false): Promise<Source & AsyncDisposable> {
    const { settings } = loadSettings(this.config);
    const source = await openSource(settings, (await openMapping(settings, silentLog)).selection, this.log, joins);
    return Object.assign(source, { [Symbol.asyncDispose]: () => source.close() });
  }

  async check(position: Position | null = null): Promise<Finding[]> {
    await using source = await this.source();
    return await source.check({ position, state: new Map() });
  }

  async rows(sql = 'SELECT id, name FROM app.items ORDER BY id'): Promise<string[]> {
    return (await rowsOf(this.config, sql)).map((row) => Object.values(row).map(String).join('|'));
  }

  async ids(): Promise<number[]> {
    return (await this.rows('SELECT id FROM app.items ORDER BY id')).map(Number);
  }

  async position(): Promise<Position> {
    return (
      (
        await this.rows(`SELECT SOURCE_POSITION FROM _FIRN.${this.name}_CHECKPOINT WHERE SOURCE_POSITION IS NOT NULL`)
      )[0] ?? ''
    );
  }

  groupOffsets(): Promise<Record<string, number>> {
    return this.kafka.ask('offsets', `firn-${this.name}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.folder[Symbol.dispose]();
  }
}
