import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import { digestOf } from '../../../core/digest.ts';
import { asScratchError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import { displayName, OWN_SCHEMA } from '../../../core/target-table.ts';
import type { OwnObject } from '../../../core/teardown.ts';
import { type Dialect, quote } from '../../../sql/engine.ts';
import { recordsOf } from '../../../sql/script.ts';
import type { Bucket } from '../../../storage/bucket.ts';
import { snowflakeError } from '../errors.ts';
import type { ChannelAddress, ChannelWriter, IngestClient, RowChunk } from '../ingest/client.ts';
import { responseError, type SnowflakeRestClient } from '../ingest/rest-client.ts';
import type { Stage } from '../stage/stage.ts';
import { copyHistory, loadReport } from './history.ts';

const LONGEST_POLL_MS = 10_000;
/** The quick report forgets a file after ten minutes. */
const SCAN_AFTER_MS = 4 * 60_000;
/** Allows for a clock that is ahead of Snowflake's. */
const SKEW_MS = 15 * 60_000;
const OWN_FILE = /^[\dA-F]+\/\d+-\d+-[\da-f]+\.json\.gz$/;

export interface SnowpipeOptions {
  readonly rest: SnowflakeRestClient;
  readonly dialect: Dialect;
  /** The pipeline's name. */
  readonly name: string;
  /** Its URL is `prefix` in `bucket`. */
  readonly stage: Pick<Stage, 'location' | 'check' | 'ownObjects'> & { declare(session: Connection): Promise<void> };
  readonly bucket: Bucket;
  readonly prefix: string;
  /** Differs whenever the stage has had to be made anew, which breaks the pipes that read it. */
  readonly stageVersion: string;
  readonly autoIngest: boolean;
  readonly snsTopic?: string;
  readonly integration?: string;
  /** Milliseconds to wait for a load. */
  readonly timeout: number;
  /** A local folder. */
  readonly scratch: string;
  readonly clock: Clock;
}

/** Snowpipe: a pipe for each table, fed with files of JSON. It matches by name, so a new column needs no new pipe. */
export class Pipes implements IngestClient {
  readonly name = 'SNOWPIPE';
  readonly chunkBytes = 16 * 1024 * 1024;
  readonly concurrency = 4;
  readonly #options: SnowpipeOptions;

  constructor(options: SnowpipeOptions) {
    this.#options = options;
  }

  /** A file that is still there was never confirmed, so its rows will come again. */
  async prepare(session: Connection): Promise<void> {
    await this.#options.stage.declare(session);
    await rm(this.#options.scratch, { recursive: true, force: true });
    await this.#sweep();
  }

  async open(session: Connection, { table, channel }: ChannelAddress): Promise<ChannelWriter> {
    const { rest, dialect, bucket, prefix, autoIngest, timeout, clock } = this.#options;
    const address = { table, channel };
    await this.#declare(session, address);
    const name = [dialect.rules.database, OWN_SCHEMA, this.#name(address)]
      .map((part) => quotedIfNeeded(part ?? ''))
      .join('.');
    const url = `${rest.accountUrl}/v1/data/pipes/${encodeURIComponent(name)}`;
    /** The rows of each file that has not been confirmed. */
    const pending = new Map<string, number>();
    /** When the first pending file was sent, and when the slow history was last scanned. */
    let since = 0;
    let scannedAt = 0;

    const send = async (chunk: RowChunk) => {
      if (pending.size === 0) since = scannedAt = clock.now();
      // Snowpipe passes over a name that it has seen, even if that load failed.
      const file = `${chunk.first}-${chunk.last}-${clock.uniqueId()}.json.gz`;
      const size = await this.#upload(`${prefix}${channel}/${file}`, file, chunk.lines);
      pending.set(file, chunk.last - chunk.first + 1);
      if (autoIngest) return;
      const body = { files: [{ path: `${channel}/${file}`, size }] };
      const response = await rest.call({ method: 'POST', url: `${url}/insertFiles`, body });
      if (response.status !== 200) throw responseError(`submit a file to ${name}`, response);
    };
    const outcomes = () => {
      if (autoIngest) return copyHistory(session, dialect, table, since - SKEW_MS);
      if (clock.now() - scannedAt < SCAN_AFTER_MS) return loadReport(rest, url);
      scannedAt = clock.now();
      return loadReport(rest, url, since - SKEW_MS);
    };
    const isLoaded = async () => {
      for (const { file, loaded, rows, reason } of await outcomes()) {
        const sent = pending.get(file);
        if (sent !== undefined && (!loaded || rows !== sent)) {
          const message = `Snowpipe loaded ${rows} of ${sent} row(s) into ${displayName(table)}: ${reason}`;
          const fix = 'Remove the cause, such as a constraint on the table, and start firn again.';
          throw snowflakeError('ROWS_DROPPED', message, { place: `${bucket.url}${prefix}${channel}/${file}`, fix });
        }
        pending.delete(file);
      }
      return pending.size === 0;
    };
    const settle = async () => {
      const keys = [...pending.keys()].map((file) => `${prefix}${channel}/${file}`);
      if (keys.length === 0) return;
      await rest.poll(`load the files of ${displayName(table)}`, timeout, LONGEST_POLL_MS, isLoaded);
      await bucket.remove(keys);
    };
    return { token: undefined, send, settle };
  }

  async release(session: Connection, address: ChannelAddress): Promise<void> {
    await session.run(`DROP PIPE IF EXISTS ${this.#pipe(address)}`);
  }

  describe(address: ChannelAddress): string {
    return `${OWN_SCHEMA}.${this.#name(address)}`;
  }

  explain(address: ChannelAddress, rows: number): string[] {
    const comment = `-- ${rows} row(s) go to ${displayName(address.table)} through Snowpipe`;
    return rows ? [this.#definition(address).sql, comment] : [];
  }

  async check(_: unknown, session: Connection): Promise<Finding[]> {
    return this.#options.stage.check(session);
  }

  ownObjects(session: Connection): OwnObject[] {
    const stages = this.#options.stage.ownObjects(session);
    return stages.map(({ name, drop }) => ({ name, drop: () => this.#sweep().then(drop) }));
  }

  async close(): Promise<void> {
    this.#options.rest.close();
    this.#options.bucket.close();
  }

  /** A pipe cannot be altered, and one that is replaced loses its history and its grants. */
  async #declare(session: Connection, address: ChannelAddress): Promise<void> {
    const { dialect } = this.#options;
    const name = this.#name(address);
    const { sql, comment } = this.#definition(address);
    const schema = `${quote(dialect.rules.database ?? '')}.${quote(OWN_SCHEMA)}`;
    const pipes = recordsOf(await session.run(`SHOW PIPES LIKE ${dialect.literal(name)} IN SCHEMA ${schema}`));
    if (!pipes.some((pipe) => pipe.name === name && pipe.comment === comment)) await session.run(sql);
  }

  #definition(address: ChannelAddress): { sql: string; comment: string } {
    const { dialect, stage, stageVersion, autoIngest, snsTopic, integration } = this.#options;
    const { literal } = dialect;
    const options = [
      `AUTO_INGEST = ${autoIngest ? 'TRUE' : 'FALSE'}`,
      ...(snsTopic ? [`AWS_SNS_TOPIC = ${literal(snsTopic)}`] : []),
      ...(integration ? [`INTEGRATION = ${literal(integration)}`] : []),
    ].join(' ');
    // A submitted path counts from the stage's root. Only notifications are told apart by the pipe's own folder.
    const from = autoIngest ? stage.location(address.channel) : stage.location('').replace(/\/+'$/, "'");
    const copy = [
      `COPY INTO ${dialect.table(address.table)} FROM ${from}`,
      'FILE_FORMAT = (TYPE = JSON COMPRESSION = GZIP BINARY_FORMAT = BASE64 NULL_IF = ())',
      'MATCH_BY_COLUMN_NAME = CASE_SENSITIVE ON_ERROR = SKIP_FILE',
    ].join(' ');
    const comment = `firn ${digestOf(`${stageVersion} ${options} ${copy}`, 16)}`;
    const sql = `CREATE OR REPLACE PIPE ${this.#pipe(address)} ${options} COMMENT = ${literal(comment)} AS ${copy}`;
    return { sql, comment };
  }

  async #upload(key: string, name: string, lines: Buffer): Promise<number> {
    const { bucket, scratch } = this.#options;
    const file = join(scratch, name);
    const body = await promisify(gzip)(lines, { level: 1 });
    try {
      await mkdir(scratch, { recursive: true, mode: 0o700 });
      await writeFile(file, body);
    } catch (error) {
      throw asScratchError(error, scratch);
    }
    await bucket.put(key, file).finally(() => rm(file, { force: true }));
    return body.length;
  }

  async #sweep(): Promise<void> {
    const { bucket, prefix } = this.#options;
    const keys = (await bucket.list(prefix)).map(({ key }) => key);
    await bucket.remove(keys.filter((key) => OWN_FILE.test(key.slice(prefix.length))));
  }

  #name({ channel }: ChannelAddress): string {
    return `${this.#options.name.replace(/\W/g, '_')}_PIPE_${channel}`.toUpperCase();
  }

  #pipe(address: ChannelAddress): string {
    return this.#options.dialect.table({ schema: OWN_SCHEMA, name: this.#name(address) });
  }
}

const quotedIfNeeded = (name: string) => (/^[A-Z_][A-Z\d_$]*$/.test(name) ? name : quote(name));
