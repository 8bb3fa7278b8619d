import { NO_COUNTS } from '../../../checkpoint/table-counts.ts';
import type { DdlStep } from '../../../core/batch.ts';
import type { Clock } from '../../../core/clock.ts';
import { mapConcurrent } from '../../../core/concurrency.ts';
import type { Connection } from '../../../core/connection.ts';
import { FirnError } from '../../../core/error.ts';
import type { Log } from '../../../core/log.ts';
import { displayName, type TargetTable } from '../../../core/target-table.ts';
import { quote } from '../../../sql/engine.ts';
import { logColumnsOf } from '../../../sql/log-columns.ts';
import { snowflakeError } from '../errors.ts';
import type { ChannelAddress, ChannelWriter, IngestClient } from './client.ts';
import type { ChannelOffset } from './offset.ts';
import type { IngestOptions } from './options.ts';

/** Snowflake forgets a channel after 30 days with no rows. */
const EXPIRY_MS = 29 * 86_400_000;
/** How many rows a channel's reservation covers, and how long after its last row it is renewed. */
const RESERVED_ROWS = 100_000_000;
const RESERVED_FOR_MS = 3_600_000;

/** The error to report if the token that a channel shows does not agree with its stored offset. */
export function offsetGap(offset: ChannelOffset, token: ChannelWriter['token'], now: number): FirnError | undefined {
  if (token === undefined) return undefined;
  const name = displayName(offset.table);
  if (token !== null) {
    const message = `the offset token of ${name} is ${token}, behind row ${offset.held} of the checkpoint`;
    return offset.hasToken && token < offset.held ? snowflakeError('CHANNEL_GAP', message) : undefined;
  }
  // An expired token does no harm if the checkpoint accounts for every row that was ever sent.
  const isLost = now - offset.sentAt > EXPIRY_MS ? offset.reach > offset.held : offset.hasToken;
  return isLost ? snowflakeError('CHANNEL_GAP', `the offset token of ${name} has expired or been dropped`) : undefined;
}

interface OpenChannel {
  readonly writer: ChannelWriter;
  readonly fault: FirnError | undefined;
}

/** Each table's offset and open channel, from one claim to the next. It changes the checkpoint file's offsets in place. */
export class ChannelOffsets {
  readonly #offsets: Record<string, ChannelOffset>;
  readonly #client: IngestClient;
  readonly #clock: Clock;
  readonly #engine: IngestOptions['engine'];
  readonly #opened = new Map<ChannelOffset, OpenChannel>();
  /** Channels to drop once their successors' names are stored. */
  #abandoned: ChannelAddress[] = [];

  constructor(offsets: Record<string, ChannelOffset>, { client, clock, engine }: IngestOptions) {
    this.#engine = engine;
    this.#offsets = offsets;
    this.#client = client;
    this.#clock = clock;
  }

  /**
   * Shuts an earlier process out of every table that it was sending to, and learns how far it got. Returns whether
   * there was such a table, in which case the offsets need storing.
   */
  async recover(session: Connection, log: Log): Promise<boolean> {
    for (const offset of Object.values(this.#offsets)) {
      if (offset.reserved !== undefined && !(await this.#isUnusedAndOld(session, offset)))
        offset.reach = Math.max(offset.reach, offset.reserved);
      offset.reserved = undefined;
    }
    const unsettled = Object.values(this.#offsets).filter((offset) => offset.reach > offset.held);
    await mapConcurrent(unsettled, this.#client.concurrency, async (offset) => {
      // A table that is gone may be about to be copied again. If not, its next row reports this.
      const fault = await this.#open(session, offset).then(
        (opened) => opened.fault,
        (error) => (error instanceof FirnError && error.exit === 2 ? error : Promise.reject(error)),
      );
      if (fault) log.warn({ code: fault.code, fix: fault.fix }, fault.message);
    });
    return unsettled.length > 0;
  }

  /**
   * Call it just before the offsets are stored. It reserves numbers for each busy channel that keeps count, so that its
   * next rows need no write before them: a successor reopens every such channel, and learns from it how far it got.
   * Only a change log gets them, since its rows can tell the same once the channel has expired.
   */
  reserve(): void {
    for (const offset of Object.values(this.#offsets)) {
      const isBusy = this.#opened.has(offset) && this.#clock.now() - offset.sentAt < RESERVED_FOR_MS;
      const isSteady = isBusy && offset.hasToken && offset.phase === 'following';
      offset.reserved = isSteady && offset.sequence ? offset.reach + RESERVED_ROWS : undefined;
    }
  }

  /** Returns whether there were any, in which case the offsets need storing. */
  endReservations(): boolean {
    const reserving = Object.values(this.#offsets).filter(({ reserved }) => reserved !== undefined);
    for (const offset of reserving) offset.reserved = undefined;
    return reserving.length > 0;
  }

  has(id: string): boolean {
    return id in this.#offsets;
  }

  /** In a table that has rows already, numbers start from the clock, above any that an earlier pipeline gave. */
  add({ id, name }: TargetTable, hasRows: boolean): void {
    const start = hasRows ? this.#clock.now() * 1000 : 0;
    this.#offsets[id] = {
      table: name,
      channel: this.#newChannelName(),
      rows: start,
      held: start,
      reach: start,
      hasToken: false,
      phase: hasRows ? 'following' : 'empty',
      mapping: '',
      sentAt: this.#clock.now(),
      counts: NO_COUNTS,
      changedAt: null,
    };
  }

  /** `startsAfresh`: what comes next does not depend on what the table has, so a channel with a fault is just replaced. */
  async open(session: Connection, table: TargetTable, startsAfresh: boolean): Promise<[ChannelOffset, ChannelWriter]> {
    const offset = this.#offsets[table.id] as ChannelOffset;
    const log = logColumnsOf(table);
    offset.table = table.name;
    offset.sequence = log && table.mappedColumns[log.sequence]?.name;
    const { writer, fault } = await this.#open(session, offset);
    if (!fault) return [offset, writer];
    if (!startsAfresh) throw fault;
    this.#restart(offset);
    return [offset, (await this.#open(session, offset)).writer];
  }

  /** Call it before the steps run. A channel does not follow its table to another name, or outlive it. */
  beforeDdl(steps: readonly DdlStep[]): void {
    const byName = new Map(Object.values(this.#offsets).map((offset) => [displayName(offset.table), offset]));
    for (const step of steps) {
      const offset = byName.get(displayName(step.table));
      if (!offset) continue;
      this.#opened.delete(offset);
      if (step.kind === 'renameTable') {
        this.#replaceChannel(offset);
        // If the old channel could not say how far it got, the new one's lack of a token must count as a gap too.
        offset.hasToken = offset.reach > Math.max(offset.rows, offset.held);
        byName.delete(displayName(step.table));
        offset.table = step.to;
        byName.set(displayName(step.to), offset);
      } else if (step.kind === 'createTable' || step.kind === 'dropTable') {
        this.#restart(offset);
        offset.phase = 'empty';
      }
    }
  }

  /** The source is read from a new start, so no row that comes is one that was sent before. */
  restartAll(): void {
    for (const offset of Object.values(this.#offsets)) {
      this.#restart(offset);
      if (offset.phase === 'copying') offset.phase = 'following';
    }
  }

  async releaseAbandoned(session: Connection): Promise<void> {
    for (const address of this.#abandoned.splice(0)) await this.#client.release(session, address);
  }

  async #open(session: Connection, offset: ChannelOffset): Promise<OpenChannel> {
    const known = this.#opened.get(offset);
    // An expired channel must be found before `reach` is raised, or it could not be told from a lost one.
    if (known && this.#clock.now() - offset.sentAt <= EXPIRY_MS) return known;
    // Only a write of the offsets after this proves that the pipeline's owner has opened it.
    offset.reserved = undefined;
    const writer = await this.#client.open(session, offset);
    const { token } = writer;
    const fault = writer.fault ?? offsetGap(offset, token, this.#clock.now());
    if (!fault && token !== undefined) {
      offset.hasToken = token !== null;
      offset.held = offset.reach = Math.max(offset.held, token ?? 0);
    }
    this.#opened.set(offset, { writer, fault });
    return { writer, fault };
  }

  /** Whether no row went out under a reservation so old that its channel may have expired, and can no longer tell. */
  async #isUnusedAndOld(session: Connection, offset: ChannelOffset): Promise<boolean> {
    const { table, sequence, held, sentAt } = offset;
    const isOld = this.#clock.now() - sentAt > EXPIRY_MS;
    if (!sequence || !isOld || !(await this.#engine.describe(session, table))) return false;
    const [last] = (await session.run(`SELECT MAX(${quote(sequence)}) FROM ${this.#engine.dialect.table(table)}`)).rows;
    return Number(last?.[0]) <= held;
  }

  /** Goes on in a new channel, with numbers above all that have been used. */
  #restart(offset: ChannelOffset): void {
    offset.rows = offset.held = offset.reach = Math.max(offset.rows, offset.reach);
    this.#replaceChannel(offset);
  }

  #replaceChannel(offset: ChannelOffset): void {
    this.#abandoned.push({ table: offset.table, channel: offset.channel });
    this.#opened.delete(offset);
    offset.channel = this.#newChannelName();
    offset.hasToken = false;
  }

  #newChannelName(): string {
    return this.#clock.uniqueId().toUpperCase();
  }
}
