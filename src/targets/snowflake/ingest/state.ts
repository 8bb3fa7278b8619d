import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { assertReadable, FORMAT_VERSION } from '../../../checkpoint/format.ts';
import type { StateChanges } from '../../../core/batch.ts';
import type { Clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import { asScratchError, FirnError } from '../../../core/error.ts';
import type { Checkpoint } from '../../../core/target.ts';
import { OWN_SCHEMA } from '../../../core/target-table.ts';
import type { Progress } from '../../../sql/checkpoint/checkpoint-table.ts';
import type { Engine } from '../../../sql/engine.ts';
import { perform, recordsOf, type Script } from '../../../sql/script.ts';
import { snowflakeError } from '../errors.ts';
import type { Lane } from './lane.ts';

/** What the pointer names before the first claim. */
const NOTHING = '0'.repeat(16);
const FILES_BETWEEN_SWEEPS = 20;
const READ_ATTEMPTS = 5;

export interface State extends Progress {
  readonly format: number;
  readonly epoch: number;
  readonly owner: string;
  /** The state entries, under the name that they are stored with. */
  readonly notes: Readonly<Record<string, string>>;
  /** By layout id. Whatever they hold at the next write is stored with it. */
  readonly lanes: Record<string, Lane>;
}

const FIRST: Omit<State, 'lanes'> = {
  format: FORMAT_VERSION,
  epoch: 0,
  owner: '',
  position: null,
  sourceTime: null,
  committedAt: null,
  batches: 0,
  notes: {},
};

export function checkpointOf({ position, sourceTime, committedAt, batches, epoch, notes }: State): Checkpoint {
  return { position, sourceTime, committedAt, batches, epoch, state: new Map(Object.entries(notes)) };
}

/**
 * A checkpoint that needs no warehouse. Each version is a file on a stage, and the name of an empty table says which
 * one counts. Renaming that table is the commit and the fence at once: of two writers, only one finds the old name.
 */
export class StateStore {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #prefix: string;
  readonly #scratch: string;
  readonly #owner: string;
  readonly #stage: string;
  #file = NOTHING;
  #state: State | null = null;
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

  /** As this process last wrote it, but for changes to its lanes. */
  get state(): State {
    if (!this.#state) throw new Error('the pipeline has not been claimed');
    return this.#state;
  }

  /** Null before the first claim. */
  async read(session: Connection): Promise<State | null> {
    return (await this.#load(session)).state;
  }

  /** The schema must exist. */
  async claim(session: Connection): Promise<State> {
    await session.run(`CREATE STAGE IF NOT EXISTS ${this.#stage}`);
    if ((await this.#pointers(session)).length === 0)
      await session.run(`CREATE TABLE IF NOT EXISTS ${this.#pointer(NOTHING)} ("UNUSED" BOOLEAN)`);
    const { file, state, pointers } = await this.#load(session);
    if (pointers > 1) await session.run(`DROP TABLE IF EXISTS ${this.#pointer(NOTHING)}`);
    const epoch = this.#state?.epoch ?? 0;
    if (state && this.#state && state.owner !== this.#owner && state.epoch >= epoch)
      throw new FirnError('REPLACED', 'another process has claimed this pipeline', { place: this.#place });

    // Listed before the rename, so that none of them can be a successor's.
    const listed = recordsOf(await session.run(`LIST ${this.#path('')}`));
    this.#outdated = listed.flatMap(({ name }) => /([\dA-F]{16})\.json\.gz$/.exec(name ?? '')?.[1] ?? []);
    this.#file = file;
    const claimed = { ...(state ?? { ...FIRST, lanes: {} }), owner: this.#owner };
    await perform(session, this.#write({ ...claimed, epoch: Math.max(claimed.epoch, epoch) + 1 }));
    return this.state;
  }

  /** Stores the notes, the progress and the lanes together, unless another process has written since this one. */
  *fenced(changes: StateChanges, progress?: Progress): Script {
    const notes = { ...this.state.notes };
    for (const [key, value] of changes) {
      if (value === null) delete notes[key];
      else notes[key] = value;
    }
    yield* this.#write({ ...this.state, ...progress, notes });
  }

  commit(session: Connection, changes: StateChanges = new Map(), progress?: Progress): Promise<void> {
    return perform(session, this.fenced(changes, progress));
  }

  /** What a failure of the session means. Call it with each, since a script does not see its statements fail. */
  interpret(error: unknown): unknown {
    const isBeaten = this.#renaming && error instanceof FirnError && error.code === 'SNOWFLAKE_NOT_FOUND';
    this.#renaming = false;
    if (!isBeaten) return asScratchError(error, this.#scratch);
    return new FirnError('CHECKPOINT_MOVED', 'the checkpoint is not as this process left it', { cause: error });
  }

  async teardown(session: Connection): Promise<string[]> {
    const pointers = (await this.#pointers(session)).map((file) => this.#pointer(file));
    for (const pointer of pointers) await session.run(`DROP TABLE IF EXISTS ${pointer}`);
    if (pointers.length === 0) return [];
    await session.run(`DROP STAGE IF EXISTS ${this.#stage}`);
    return [...pointers, this.#stage].map((name) => name.replaceAll('"', ''));
  }

  *#write(state: State): Script {
    const file = this.#clock.uniqueId().slice(-16).padStart(16, '1').toUpperCase();
    const folder = this.#folder();
    try {
      const local = join(folder, `${file}.json.gz`);
      writeFileSync(local, gzipSync(JSON.stringify(state), { level: 1 }));
      const put = yield `PUT ${this.#local(local)} ${this.#path('')} AUTO_COMPRESS = FALSE OVERWRITE = TRUE`;
      const status = put && recordsOf(put)[0]?.status;
      if (status !== 'UPLOADED') throw new FirnError('UPLOAD_FAILED', `PUT of the checkpoint said ${status}`);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
    this.#renaming = true;
    yield `ALTER TABLE ${this.#pointer(this.#file)} RENAME TO ${this.#pointer(file)}`;
    this.#renaming = false;
    this.#outdated.push(this.#file);
    [this.#file, this.#state] = [file, state];
    if (this.#outdated.length < FILES_BETWEEN_SWEEPS) return;
    yield `REMOVE ${this.#path('')} PATTERN = '.*(${this.#outdated.splice(0, 100).join('|')})[.]json[.]gz'`;
  }

  /** A writer may move on, and sweep, between the look at the pointer and the download. */
  async #load(session: Connection): Promise<{ file: string; state: State | null; pointers: number }> {
    for (let attempt = 1; ; attempt++) {
      const pointers = await this.#pointers(session);
      // Of two first starts, the slower may have made a second, empty pointer.
      const [file, rival] = pointers.filter((each) => each !== NOTHING);
      if (rival) throw this.#damaged('has two pointers');
      if (!file) return { file: NOTHING, state: null, pointers: pointers.length };
      const state = await this.#download(session, file);
      if (state) return { file, state, pointers: pointers.length };
      if (attempt === READ_ATTEMPTS) throw this.#damaged(`has lost its file ${file}.json.gz`);
    }
  }

  async #download(session: Connection, file: string): Promise<State | null> {
    const path = this.#path(`${file}.json.gz`);
    if ((await session.run(`LIST ${path}`)).rows.length === 0) return null;
    const folder = this.#folder();
    try {
      const [{ status } = {}] = recordsOf(await session.run(`GET ${path} ${this.#local(`${folder}/`)}`));
      if (status !== 'DOWNLOADED')
        throw snowflakeError('SNOWFLAKE_TRANSFER_FAILED', `GET of the checkpoint said ${status}`);
      return this.#parse(join(folder, `${file}.json.gz`));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  #parse(path: string): State {
    let state: State;
    try {
      state = JSON.parse(gunzipSync(readFileSync(path)).toString());
    } catch {
      throw this.#damaged('cannot be read');
    }
    assertReadable(state.format);
    return state;
  }

  async #pointers(session: Connection): Promise<string[]> {
    const start = `${this.#prefix}_AT_`;
    const tables = (await this.#engine.listTables(session, { schema: OWN_SCHEMA })) ?? [];
    const rests = tables.filter((name) => name.startsWith(start)).map((name) => name.slice(start.length));
    return rests.filter((rest) => /^[\dA-F]{16}$/.test(rest));
  }

  #folder(): string {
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

  #path(rest: string): string {
    return this.#engine.dialect.literal(`@${this.#stage}/${rest}`);
  }

  #local(path: string): string {
    return this.#engine.dialect.literal(`file://${path.replaceAll('\\', '/')}`);
  }
}
