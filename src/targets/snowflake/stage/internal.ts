import { copyFile, link, mkdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Connection } from '../../../core/connection.ts';
import { asScratchError, FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { Retention } from './retention.ts';
import { field, show } from './show.ts';
import type { Stage } from './stage.ts';

export interface InternalStageOptions {
  /** The stage's whole name, quoted. */
  readonly stage: string;
  /** The pipeline's folder in it. */
  readonly prefix: string;
  readonly retention?: Retention;
  /** Keeps a directory table, without which an account's replication leaves the files behind. */
  readonly directory?: boolean;
  readonly putThreads: number;
  readonly maxConnections: number;
  literal(text: string): string;
  connect(): Promise<Connection>;
}

/** Another connection is worth its login only for this many files, or bytes. */
const LANE_FILES = 8;
const LANE_BYTES = 32 * 1024 * 1024;

/** A named stage inside Snowflake, filled by PUT. */
export class InternalStage implements Stage {
  readonly #options: InternalStageOptions;
  #spares: Connection[] = [];

  constructor(options: InternalStageOptions) {
    this.#options = options;
  }

  async prepare(session: Connection, committed = 0): Promise<void> {
    const { stage, directory, retention } = this.#options;
    await this.close();
    await session.run(`CREATE STAGE IF NOT EXISTS ${stage} FILE_FORMAT = (TYPE = AVRO)`);
    if (directory) await session.run(`ALTER STAGE ${stage} SET DIRECTORY = (ENABLE = TRUE)`);
    if (retention?.keeps || retention?.shared) await this.#sweep(session, retention, committed);
    else await session.run(`REMOVE ${this.#path('')}`);
    await this.#refresh(session);
  }

  /** The driver sends the files of one PUT one after another, so a large batch is dealt out to several connections. */
  async upload(session: Connection, folder: string, files: readonly string[], alone = false): Promise<void> {
    const lanes = await this.#deal(files, folder, alone ? 1 : this.#options.maxConnections).catch((error) =>
      Promise.reject(asScratchError(error, dirname(files[0] ?? ''))),
    );
    while (this.#spares.length < lanes.length - 1) this.#spares.push(await this.#options.connect());
    const connections = [session, ...this.#spares];
    const puts = await Promise.allSettled(
      lanes.map((lane, index) => this.#put(connections[index] ?? session, folder, lane)),
    );
    for (const put of puts) if (put.status === 'rejected') throw put.reason;
    await this.#refresh(session);
  }

  explain(folder: string, files: readonly string[]): string[] {
    return [this.#putSql(dirname(files[0] ?? ''), folder)];
  }

  location(folder: string): string {
    return this.#path(`${folder}/`);
  }

  async remove(session: Connection, folder: string): Promise<void> {
    const { retention } = this.#options;
    if (retention?.keeps && !retention.due) return;
    if (retention?.keeps) await this.#sweep(session, retention);
    else await session.run(`REMOVE ${this.location(folder)}`);
    await this.#refresh(session);
  }

  async check(): Promise<Finding[]> {
    return [];
  }

  async teardown(session: Connection): Promise<string[]> {
    await session.run(`DROP STAGE IF EXISTS ${this.#options.stage}`);
    return [this.#options.stage.replaceAll('"', '')];
  }

  async close(): Promise<void> {
    const spares = this.#spares;
    this.#spares = [];
    await Promise.all(spares.map((spare) => spare.close()));
  }

  async #sweep(session: Connection, retention: Retention, committed?: number): Promise<void> {
    const files = (await show(session, `LIST ${this.#path('')}`)).map((file) => ({
      key: (field(file, 'name') ?? '').split('/').slice(-2).join('/'),
      modifiedAt: Date.parse(field(file, 'last_modified') ?? ''),
    }));
    for (const folder of new Set(retention.sweep(files, committed).map(dirname)))
      await session.run(`REMOVE ${this.location(folder)}`);
  }

  async #refresh(session: Connection): Promise<void> {
    if (this.#options.directory) await session.run(`ALTER STAGE ${this.#options.stage} REFRESH`);
  }

  /** Links the files into a folder per connection, as PUT takes a pattern and not a list. */
  async #deal(files: readonly string[], name: string, most: number): Promise<{ folder: string; files: number }[]> {
    const sizes = await Promise.all(files.map(async (file) => (await stat(file)).size));
    const worth = Math.ceil(
      Math.max(files.length / LANE_FILES, sizes.reduce((sum, size) => sum + size, 0) / LANE_BYTES),
    );
    const length = Math.min(worth, files.length, most);
    const lanes = Array.from({ length }, (_, index) => ({
      folder: join(dirname(files[0] ?? ''), `put${index}-${name}`),
      files: 0,
    }));
    for (const [index, file] of files.entries()) {
      const lane = lanes[index % length] as (typeof lanes)[number];
      if (lane.files++ === 0) await mkdir(lane.folder, { recursive: true, mode: 0o700 });
      const path = join(lane.folder, basename(file));
      await link(file, path).catch(() => copyFile(file, path));
    }
    return lanes;
  }

  /** The driver reports most failures of a PUT as a row's status rather than as an error. */
  async #put(connection: Connection, folder: string, lane: { folder: string; files: number }): Promise<void> {
    const { columns, rows } = await connection.run(this.#putSql(lane.folder, folder));
    const statuses = rows.map((row) => row[columns.findIndex((name) => name.toLowerCase() === 'status')]);
    const uploaded = statuses.filter((status) => status === 'UPLOADED').length;
    if (uploaded === lane.files) return;
    const other = statuses.find((status) => status !== 'UPLOADED');
    throw new FirnError(
      'UPLOAD_FAILED',
      `PUT uploaded ${uploaded} files of ${lane.files}${other ? `, and said ${other}` : ''}`,
    );
  }

  #putSql(local: string, folder: string): string {
    const { literal, putThreads } = this.#options;
    const files = literal(`file://${local.replaceAll('\\', '/')}/*.avro`);
    return `PUT ${files} ${this.location(folder)} PARALLEL = ${putThreads} AUTO_COMPRESS = FALSE OVERWRITE = TRUE`;
  }

  #path(rest: string): string {
    return this.#options.literal(`@${this.#options.stage}/${this.#options.prefix}/${rest}`);
  }
}
