import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Clock } from '../../../src/core/clock.ts';
import type { Connection, SqlResult } from '../../../src/core/connection.ts';
import { asFirnError, type FirnError } from '../../../src/core/error.ts';
import type { SourceEvent } from '../../../src/core/event.ts';
import { type Log, silentLog } from '../../../src/core/log.ts';
import type { ReadRequest, Source } from '../../../src/core/source.ts';
import { DelayedAcknowledger } from '../../../src/pipeline/delayed-acknowledger.ts';
import { Pipeline } from '../../../src/pipeline/pipeline.ts';
import { DatabaseKernel } from '../../../src/sources/database/source.ts';
import { SqlTarget } from '../../../src/sql/sql-target.ts';
import { duckdbEngine } from '../../../src/targets/duckdb/engine.ts';
import { snowflakeError } from '../../../src/targets/snowflake/errors.ts';
import { Dice } from '../dice.ts';
import { StoryDriver } from './database.ts';
import { staging } from './stage.ts';
import type { Story } from './story.ts';
import type { Session } from './warehouse.ts';
import type { Fault, World } from './world.ts';

export const PIPELINE = 'sim';
const ANYWHERE: Fault[] = ['crash', 'delay', 'stall', 'failover', 'lost scratch'];
const AT_A_STATEMENT: Fault[] = [...ANYWHERE, 'lost request', 'lost reply', 'late request', 'crash after', 'abort'];
const AT_A_READ: Fault[] = [...ANYWHERE, 'lost request', 'repeat', 'repeat', 'repeat'];
const NEVER = new Promise<never>(() => {});

const cut = () => snowflakeError('SNOWFLAKE_UNREACHABLE', 'the connection was cut');

/** One firn process: the real loop and the real target, whose every exchange with the outside is a step that may go wrong. */
export class Daemon {
  readonly name: string;
  /** The part of the source that it believes to be its own, whoever else does. */
  readonly part: number;
  readonly stop = new AbortController();
  /** It has been told that it is the writer. */
  claimed = false;
  readonly #world: World;
  readonly #scratch: string;
  readonly #dice = new Map<string, Dice>();
  #connections = 0;
  readonly #sessions: Session[] = [];

  constructor(world: World, name: string, part: number) {
    this.#world = world;
    this.name = name;
    this.#scratch = join(world.folder, name);
    this.part = part;
  }

  /** Resolves with the error that ended it, if one did. After a crash it never resolves. */
  async run(): Promise<FirnError | undefined> {
    const { scheduler, secondary, variant, folder } = this.#world;
    const dice = this.#diceOf('settings');
    let ids = 0;
    const clock: Clock = {
      now: () => scheduler.now,
      sleep: (ms, signal) => scheduler.wait(`${this.name} clock`, this, ms, signal),
      uniqueId: () => `${this.name}x${ids++}x`,
    };
    const log = { ...silentLog, warn: (_: unknown, message: string) => this.#world.note(this, message) };
    const number = { precision: 38, scale: 18 };
    const duckdb = duckdbEngine({ path: '', spill: '', memory: 0, number, log });
    const target = new SqlTarget(
      {
        ...duckdb,
        dialect: { ...duckdb.dialect, begin: (name) => [`BEGIN ${name}`] },
        loader:
          variant === 'lanes'
            ? staging(duckdb.loader, join(folder, 'stage'), `${this.#scratch}-loaded`)
            : duckdb.loader,
        exclusive: false,
        connect: () => this.#connect(),
        abortTransactions: async (session, name) => void (await session.run(`ABORT ${name}`)),
        sessions: {
          idOf: async (session) => (await session.run('SESSION')).rows[0]?.[0] ?? '',
          abort: async (session, id) => void (await session.run(`END ${id}`)),
        },
      },
      {
        name: PIPELINE,
        log,
        deleteInsert: dice.oneIn(4),
        shared: variant === 'group',
        connections: variant === 'lanes' ? 3 : 1,
        clock,
      },
    );
    const source = this.#world.hasDatabase ? this.#database(clock, log) : this.#source();
    const holdback = { accounts: secondary ? [secondary] : [], pollInterval: 300, history: async () => [], clock, log };
    const pipeline = new Pipeline({
      source,
      acknowledger: secondary && new DelayedAcknowledger(source, holdback),
      mapping: { open: (_, emit) => emit },
      target,
      clock,
      log,
      scratch: this.#scratch,
      codec: 'null',
      // The smallest seals segments in mid-transaction.
      memory: dice.pick([2 ** 28, 2 ** 28, 2 ** 28, 7000]),
      rollInterval: dice.pick([100, 300, 600]),
      maxBatchSize: 2 ** 30,
      retries: 100,
      retryInterval: 200,
      onBadValue: 'stop',
      onBadRecord: 'stop',
      onSchemaChange: 'evolve',
      createsTables: true,
      dropsColumns: true,
      dropsTables: false,
      wholeImages: false,
      stopsOnMissingRow: false,
      foldsInSql: dice.oneIn(6),
      start: { kind: 'default' },
      force: false,
      once: false,
    });
    const failure = await pipeline.run(this.stop.signal).then(() => undefined, asFirnError);
    await target.close();
    return failure;
  }

  #diceOf(lane: string): Dice {
    const dice = this.#dice.get(lane) ?? new Dice(this.#world.seed, this.name, lane);
    this.#dice.set(lane, dice);
    return dice;
  }

  /** Waits for the lane's next step, and has it struck by a fault or not. Returns the fault if it is the caller's to act out. */
  async #step(lane: string, faults: Fault[], odds: number, signal?: AbortSignal) {
    const [world, dice] = [this.#world, this.#diceOf(lane)];
    const wait = (ms: number) => world.scheduler.wait(`${this.name} ${lane}`, this, ms, signal);
    await wait(1 + dice.below(10));
    const fault = dice.oneIn(odds) && !signal?.aborted ? world.allow(this, dice.pick(faults)) : undefined;
    const long = 100 + dice.below(1500);
    if (fault === 'crash') return this.#crash();
    if (fault === 'lost scratch') rmSync(this.#scratch, { recursive: true, force: true });
    if (fault === 'failover') world.failOver();
    if (fault === 'stall') {
      world.scheduler.freeze(this, long);
      world.start(this.part, 20);
    }
    if (fault === 'stall' || fault === 'delay') await wait(long);
    return fault;
  }

  #crash(): Promise<never> {
    this.#world.scheduler.freeze(this, Number.POSITIVE_INFINITY);
    this.#world.ended(this);
    this.#world.abandon(this.#sessions);
    return NEVER;
  }

  async #connect(): Promise<Connection> {
    const world = this.#world;
    const lane = `${this.name} session ${++this.#connections}`;
    // The server's work is a step too, so that nothing else happens meanwhile.
    const served = <T>(work: () => Promise<T>, ms = 0) =>
      new Promise<T>((resolve, reject) => {
        world.scheduler.post({ lane, due: world.scheduler.now + ms, run: () => work().then(resolve, reject) });
      });
    const session: Session = await served(() => world.warehouse.connect());
    this.#sessions.push(session);
    let reachable = true;
    let storesLastKey = false;

    const run = async (sql: string): Promise<SqlResult> => {
      const drawn = await this.#step(lane, AT_A_STATEMENT, /^(COMMIT|ALTER|DROP)/.test(sql) ? 6 : 70);
      // Chance alone would seldom crash a process between two slices, so the first one does that in every other seed.
      storesLastKey ||= world.variant === 'copies' && sql.includes('"last":');
      const isCrashDue = storesLastKey && sql === 'COMMIT' && this.name === 'p1' && world.seed % 2 === 1;
      const fault = drawn ?? (isCrashDue ? world.allow(this, 'crash after') : undefined);
      for (let polls = 0; polls < 10 && world.warehouse.blocks(session, sql); polls++)
        await world.scheduler.wait(lane, this, 30);
      const execute = async () => {
        // Only Snowflake ends a transaction in silence, and only on DuckDB does one rename a shadow table.
        if (fault === 'abort' && !/_COPY_\w+" RENAME TO/.test(sql)) await world.warehouse.abort(session);
        return world.execute(this, session, sql);
      };
      reachable = !fault?.endsWith('request') && fault !== 'lost reply';
      if (fault === 'late request') served(execute, this.#diceOf(lane).below(400)).catch(() => {});
      if (fault?.endsWith('request')) throw cut();
      const result = await served(execute);
      if (fault === 'crash after') return this.#crash();
      if (fault === 'lost reply') throw cut();
      return result;
    };
    return { run, close: async () => void (reachable && (await served(() => world.warehouse.end(session)))) };
  }

  #database(clock: Clock, log: Log): Source {
    const world = this.#world;
    const story = world.stories[0] as Story;
    const driver = new StoryDriver({
      story,
      scratch: this.#scratch,
      head: () => story.transactions.filter((_, index) => world.writtenAt(index) <= clock.now()).length,
      exchange: async (lane, signal) => {
        this.claimed = true;
        if ((await this.#step(lane, [...ANYWHERE, 'lost request'], 30, signal)) === 'lost request') throw cut();
        signal.throwIfAborted();
      },
      copyAdvanced: () => {
        world.hasCopyAdvanced = true;
      },
      meet: (hardCase) => world.hardCases.add(hardCase),
      acknowledge: (position) => world.acknowledge(this, position),
    });
    return new DatabaseKernel(driver, { clock, log });
  }

  #source(): Source {
    return {
      read: (request) => this.#read(request),
      acknowledge: async (position) => {
        if ((await this.#step('acknowledge', [...ANYWHERE, 'lost request'], 10)) !== 'lost request')
          this.#world.acknowledge(this, Number(JSON.parse(position)[this.part] ?? 0));
      },
      describe: (position) => position,
      check: async () => [],
      status: () => ({}),
      close: async () => {},
    };
  }

  async *#read({ position, signal }: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    const { stories, scheduler } = this.#world;
    const [story, parts] = [stories[this.part] as Story, JSON.parse(position ?? '{}')];
    const wait = (ms: number) => scheduler.wait(`${this.name} source`, this, ms, signal);
    const from = Number(parts[this.part] ?? 0);
    this.claimed = true;
    for (const [index, events] of story.transactions.entries()) {
      if (index < from) continue;
      await wait(Math.max(0, this.#world.writtenAt(index) - scheduler.now));
      const copying = story.copying(from, index);
      if (copying.length > 0) yield [...copying, { kind: 'commit', position: null, time: null }];
      const half = 1 + this.#diceOf('source').below(events.length);
      yield events.slice(0, half);
      const fault = await this.#step('source', AT_A_READ, 12, signal);
      if (signal.aborted) return;
      if (fault === 'lost request') throw cut();
      // As after a restart of Extract, which writes its open transaction again.
      const repeats = fault === 'repeat' && events.slice(0, half).every((each) => 'after' in each);
      if (repeats) yield [{ kind: 'abort' }, ...events.slice(0, half)];
      yield [
        ...events.slice(half),
        { kind: 'commit', position: JSON.stringify({ ...parts, [this.part]: String(index + 1) }), time: null },
      ];
    }
    await wait(Number.POSITIVE_INFINITY);
  }
}
