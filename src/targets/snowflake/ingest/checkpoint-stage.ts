import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import pRetry from 'p-retry';
import { BEFORE_FIRST_BATCH, type CommitPoint, checkpointOf } from '../../../checkpoint/checkpoint.ts';
import { assertReadable, FORMAT_VERSION, logMigration } from '../../../checkpoint/format.ts';
import { withChanges } from '../../../checkpoint/state.ts';
import { checkpointMovedError, Takeover } from '../../../checkpoint/takeover.ts';
import type { StateChanges } from '../../../core/batch.ts';
import type { Clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import { asScratchError, FirnError } from '../../../core/error.ts';
import type { Log } from '../../../core/log.ts';
import type { Checkpoint } from '../../../core/target.ts';
import { OWN_SCHEMA } from '../../../core/target-table.ts';
import type { OwnObject } from '../../../core/teardown.ts';
import type { Engine } from '../../../sql/engine.ts';
import { perform, recordsOf, type Script } from '../../../sql/script.ts';
import { snowflakeError } from '../errors.ts';
import type { ChannelOffset } from './offset.ts';

/** What the pointer names before the first claim. */
const NOTHING = '0'.repeat(16);
const FILES_BETWEEN_SWEEPS = 20;
const READ_ATTEMPTS = 5;

/** The JSON of a checkpoint file. */
export interface CheckpointFile extends CommitPoint {
  readonly format: number;
  readonly epoch: number;
  readonly owner: string;
  /** The state entries, under the name that they are stored with. */
  readonly notes: Readonly<Record<string, string>>;
  /** The offsets by target table id, under the name that they are stored with. Each write stores them as they then are. */
  readonly lanes: Record<string, ChannelOffset>;
}

export function checkpointIn(file: CheckpointFile): Checkpoint {
  return checkpointOf({ ...file, state: new Map(Object.entries(file.notes)) });
}

function unclaimed(): CheckpointFile {
  return { format: FORMAT_VERSION, epoch: 0, owner: '', ...BEFORE_FIRST_BATCH, notes: {}, lanes: {} };
}

/** The file that the pointer named is not on the stage. */
class MissingFile extends Error {
  readonly fileId: string;

  constructor(fileId: string) {
    super('the checkpoint file is not on the stage');
    this.fileId = fileId;
  }
}

interface LoadedCheckpoint {
  readonly file: string;
  readonly content: CheckpointFile | null;
  /** How many pointers there are. */
  readonly pointers: number;
}

/**
 * A checkpoint that needs no warehouse. Each version is a file on a stage, and the name of an empty table, the pointer,
 * says which one counts. Renaming the pointer is the commit and the fence at once:
 * of two writers, only one finds the old name.
 */
export class CheckpointStage {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #prefix: string;
  readonly #scratch: string;
  readonly #owner: string;
  readonly #stage: string;
  /** The file that the pointer named when this process last moved it, and that file's content. */
  #fileId = NOTHING;
  #content: CheckpointFile | null = null;
  /** Files that no pointer names any more, to be removed. */
  #outdated: string[] = [];
  #renaming = false;

  /** `prefix` begins the names of its objects. `scratch` is a local folder. */
  constructor(engine: Engine, prefix: string, scratch: string, clock: Clock) {
    this.#engine = engine;
    this.#clock = clock;
    this.#prefix = prefix;
    this.#scratch = scratch;
    this.#owner = clock.uniqueId();
    this.#stage = engine.dialect.table({ schema: OWN_SCHEMA, name: `${prefix}_STATE` });
  }

  /** As this process last wrote it, but for changes to its offsets. */
  get content(): CheckpointFile {
    if (!this.#content) throw new Error('the pipeline has not been claimed');
    return this.#content;
  }

  /** Null before the first claim. */
  async read(session: Connection): Promise<CheckpointFile | null> {
    return (await this.#load(session)).content;
  }

  /** The schema must exist. */
  async claim(session: Connection, log: Log): Promise<CheckpointFile> {
    await session.run(`CREATE STAGE IF NOT EXISTS ${this.#stage}`);
    if ((await this.#pointers(session)).length === 0)
      await session.run(`CREATE TABLE IF NOT EXISTS ${this.#pointer(NOTHING)} ("UNUSED" BOOLEAN)`);
    const { file, content, pointers } = await this.#load(session);
    if (pointers > 1) await session.run(`DROP TABLE IF EXISTS ${this.#pointer(NOTHING)}`);
    const found = content ?? unclaimed();
    const takeover = new Takeover(this.#content?.epoch);
    takeover.assertAllowed({ isOurs: found.owner === this.#owner, epoch: found.epoch }, this.#place);

    // Listed before the rename, so that none of them can be a successor's.
    const listed = recordsOf(await session.run(`LIST ${this.#path('')}`));
    this.#outdated = listed.flatMap(({ name }) => /([\dA-F]{16})\.json\.gz$/.exec(name ?? '')?.[1] ?? []);
    this.#fileId = file;
    const claimed = { ...found, format: FORMAT_VERSION, owner: this.#owner, epoch: takeover.nextEpoch(found.epoch) };
    await perform(session, this.#write(claimed));
    logMigration(log, found.format);
    return this.content;
  }

  /** Stores the state entries, the commit point and the offsets together, unless another process has written since. */
  *commitState(changes: StateChanges, point?: CommitPoint): Script {
    const notes = Object.fromEntries(withChanges(checkpointIn(this.content).state, changes));
    yield* this.#write({ ...this.content, ...point, notes });
  }

  commit(session: Connection, changes: StateChanges = new Map(), point?: CommitPoint): Promise<void> {
    return perform(session, this.commitState(changes, point));
  }

  /** The error to report for a failure of the session. Call it for each, since a script does not see its statements fail. */
  translateError(error: unknown): unknown {
    const hasPointerMoved = this.#renaming && error instanceof FirnError && error.code === 'SNOWFLAKE_NOT_FOUND';
    this.#renaming = false;
    if (!hasPointerMoved) return asScratchError(error, this.#scratch);
    return checkpointMovedError(error);
  }

  /** None if the pipeline has never run. */
  async ownObjects(session: Connection): Promise<OwnObject[]> {
    const object = (kind: 'TABLE' | 'STAGE', name: string) => ({
      name: name.replaceAll('"', ''),
      drop: () => session.run(`DROP ${kind} IF EXISTS ${name}`),
    });
    const pointers = (await this.#pointers(session)).map((file) => object('TABLE', this.#pointer(file)));
    return pointers.length === 0 ? [] : [...pointers, object('STAGE', this.#stage)];
  }

  *#write(content: CheckpointFile): Script {
    const file = this.#clock.uniqueId().slice(-16).padStart(16, '1').toUpperCase();
    const folder = this.#newLocalFolder();
    try {
      const local = join(folder, `${file}.json.gz`);
      writeFileSync(local, gzipSync(JSON.stringify(content), { level: 1 }));
      const put = yield `PUT ${this.#local(local)} ${this.#path('')} AUTO_COMPRESS = FALSE OVERWRITE = TRUE`;
      const status = put && recordsOf(put)[0]?.status;
      if (status !== 'UPLOADED') throw new FirnError('UPLOAD_FAILED', `PUT of the checkpoint said ${status}`);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
    this.#renaming = true;
    yield `ALTER TABLE ${this.#pointer(this.#fileId)} RENAME TO ${this.#pointer(file)}`;
    this.#renaming = false;
    this.#outdated.push(this.#fileId);
    this.#fileId = file;
    this.#content = content;
    if (this.#outdated.length < FILES_BETWEEN_SWEEPS) return;
    yield `REMOVE ${this.#path('')} PATTERN = '.*(${this.#outdated.splice(0, 100).join('|')})[.]json[.]gz'`;
  }

  /** Tries again if the file is gone: a writer may move the pointer, and remove the file, just before the download. */
  async #load(session: Connection): Promise<LoadedCheckpoint> {
    try {
      return await pRetry(() => this.#loadOnce(session), {
        retries: READ_ATTEMPTS - 1,
        minTimeout: 0,
        shouldRetry: ({ error }) => error instanceof MissingFile,
      });
    } catch (error) {
      throw error instanceof MissingFile ? this.#damaged(`has lost its file ${error.fileId}.json.gz`) : error;
    }
  }

  async #loadOnce(session: Connection): Promise<LoadedCheckpoint> {
    const pointers = await this.#pointers(session);
    // Of two first starts, the slower may have made a second, empty pointer.
    const [file, rival] = pointers.filter((each) => each !== NOTHING);
    if (rival) throw this.#damaged('has two pointers');
    const content = file ? await this.#download(session, file) : null;
    return { file: file ?? NOTHING, content, pointers: pointers.length };
  }

  async #download(session: Connection, file: string): Promise<CheckpointFile> {
    const path = this.#path(`${file}.json.gz`);
    if ((await session.run(`LIST ${path}`)).rows.length === 0) throw new MissingFile(file);
    const folder = this.#newLocalFolder();
    try {
      const [{ status } = {}] = recordsOf(await session.run(`GET ${path} ${this.#local(`${folder}/`)}`));
      if (status !== 'DOWNLOADED')
        throw snowflakeError('SNOWFLAKE_TRANSFER_FAILED', `GET of the checkpoint said ${status}`);
      return this.#parse(join(folder, `${file}.json.gz`));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  #parse(path: string): CheckpointFile {
    let content: CheckpointFile;
    try {
      content = JSON.parse(gunzipSync(readFileSync(path)).toString());
    } catch {
      throw this.#damaged('cannot be read');
    }
    assertReadable(content.format);
    return content;
  }

  async #pointers(session: Connection): Promise<string[]> {
    const start = `${this.#prefix}_AT_`;
    const tables = (await this.#engine.listTables(session, { schema: OWN_SCHEMA })) ?? [];
    const suffixes = tables.filter((name) => name.startsWith(start)).map((name) => name.slice(start.length));
    return suffixes.filter((suffix) => /^[\dA-F]{16}$/.test(suffix));
  }

  #newLocalFolder(): string {
    try {
      mkdirSync(this.#scratch, { recursive: true, mode: 0o700 });
      return mkdtempSync(join(this.#scratch, 'state-'));
    } catch (error) {
      throw asScratchError(error, this.#scratch);
    }
  }

  get #place(): string {
    return this.#stage.replaceAll('"', '');
  }

  #damaged(how: string): FirnError {
    const fix = 'Restore the stage and its pointer, or run firn teardown and start the pipeline again.';
    return new FirnError('CHECKPOINT_DAMAGED', `the checkpoint ${how}`, { place: this.#place, fix });
  }

  #pointer(file: string): string {
    return this.#engine.dialect.table({ schema: OWN_SCHEMA, name: `${this.#prefix}_AT_${file}` });
  }

  #path(file: string): string {
    return this.#engine.dialect.literal(`@${this.#stage}/${file}`);
  }

  #local(path: string): string {
    return this.#engine.dialect.literal(`file://${path.replaceAll('\\', '/')}`);
  }
}
