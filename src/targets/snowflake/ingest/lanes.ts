import type { DdlStep } from '../../../core/batch.ts';
import type { Clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import { FirnError } from '../../../core/error.ts';
import type { Log } from '../../../core/log.ts';
import { displayName, type TargetTable } from '../../../core/target-table.ts';
import { snowflakeError } from '../errors.ts';
import type { Lane } from './lane.ts';
import type { Address, Outlet, Writer } from './outlet.ts';

/** Snowflake forgets a channel after 30 days with no rows. */
const EXPIRY_MS = 29 * 86_400_000;

/** What is wrong with the offset token that a lane's channel shows, if anything. */
export function gapOf(lane: Lane, token: Writer['token'], now: number): FirnError | undefined {
  if (token === undefined) return undefined;
  const name = displayName(lane.table);
  if (token !== null) {
    const message = `the offset token of ${name} is ${token}, behind row ${lane.held} of the checkpoint`;
    return lane.hasToken && token < lane.held ? snowflakeError('CHANNEL_GAP', message) : undefined;
  }
  // The token of a quiet table is not missed if the checkpoint accounts for every row that was ever sent.
  const isLost = now - lane.sentAt > EXPIRY_MS ? lane.reach > lane.held : lane.hasToken;
  return isLost ? snowflakeError('CHANNEL_GAP', `the offset token of ${name} has expired or been dropped`) : undefined;
}

/** Runs a few at a time. After a failure it begins no more, and throws once the rest have ended. */
export async function inParallel<T>(
  items: readonly T[],
  width: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const queue = [...items];
  const failures: unknown[] = [];
  const worker = async () => {
    while (queue.length > 0 && failures.length === 0)
      await work(queue.shift() as T).catch((error) => failures.push(error));
  };
  await Promise.all(Array.from({ length: width }, worker));
  if (failures.length > 0) throw failures[0];
}

interface Opened {
  readonly writer: Writer;
  readonly invalidValue: FirnError | undefined;
}

/** The lanes of one claim, and their open channels. It changes the stored lanes in place. */
export class Lanes {
  readonly #lanes: Record<string, Lane>;
  readonly #outlet: Outlet;
  readonly #clock: Clock;
  readonly #opened = new Map<Lane, Opened>();
  /** Channels to drop once their successors' names are stored. */
  #abandoned: Address[] = [];

  constructor(lanes: Record<string, Lane>, outlet: Outlet, clock: Clock) {
    this.#lanes = lanes;
    this.#outlet = outlet;
    this.#clock = clock;
  }

  /** Shuts out an earlier process from every table that it was sending to, and learns how far it got. */
  async recover(session: Connection, log: Log): Promise<boolean> {
    const unsettled = Object.values(this.#lanes).filter((lane) => lane.reach > lane.held);
    await inParallel(unsettled, this.#outlet.lanes, async (lane) => {
      // A table that is gone may be about to be copied again. If not, its next row reports this.
      const invalidValue = await this.#open(session, lane).then(
        (opened) => opened.invalidValue,
        (error) => (error instanceof FirnError && error.exit === 2 ? error : Promise.reject(error)),
      );
      if (invalidValue) log.warn({ code: invalidValue.code, fix: invalidValue.fix }, invalidValue.message);
    });
    return unsettled.length > 0;
  }

  has(id: string): boolean {
    return id in this.#lanes;
  }

  /** In a table that has rows already, numbers start from the clock, above any that an earlier pipeline gave. */
  add({ id, name }: TargetTable, hasRows: boolean): void {
    const start = hasRows ? this.#clock.now() * 1000 : 0;
    this.#lanes[id] = {
      table: name,
      channel: this.#channel(),
      rows: start,
      held: start,
      reach: start,
      hasToken: false,
      phase: hasRows ? 'following' : 'empty',
      mapping: '',
      sentAt: this.#clock.now(),
      counts: { inserts: 0, updates: 0, deletes: 0, truncates: 0, copied: 0, rejects: 0 },
      changedAt: null,
    };
  }

  /** `startsAfresh`: what comes next does not depend on what the table has, so a flawed channel is just replaced. */
  async open(session: Connection, { id, name }: TargetTable, startsAfresh: boolean): Promise<[Lane, Writer]> {
    const lane = this.#lanes[id] as Lane;
    lane.table = name;
    const { writer, invalidValue } = await this.#open(session, lane);
    if (!invalidValue) return [lane, writer];
    if (!startsAfresh) throw invalidValue;
    this.#restart(lane);
    return [lane, (await this.#open(session, lane)).writer];
  }

  /** Call it before the steps run. A channel does not follow its table to another name, or outlive it. */
  expect(steps: readonly DdlStep[]): void {
    const byName = new Map(Object.values(this.#lanes).map((lane) => [displayName(lane.table), lane]));
    for (const step of steps) {
      const lane = byName.get(displayName(step.table));
      if (!lane) continue;
      this.#opened.delete(lane);
      if (step.kind === 'renameTable') {
        this.#rechannel(lane);
        // If the old channel could not say how far it got, the new one's want of a token must be a gap too.
        lane.hasToken = lane.reach > Math.max(lane.rows, lane.held);
        byName.delete(displayName(step.table));
        byName.set(displayName(step.to), Object.assign(lane, { table: step.to }));
      } else if (step.kind === 'createTable' || step.kind === 'dropTable') {
        this.#restart(lane);
        lane.phase = 'empty';
      }
    }
  }

  /** The source is read from a new start, so no row that comes is one that was sent before. */
  restartAll(): void {
    for (const lane of Object.values(this.#lanes)) {
      this.#restart(lane);
      if (lane.phase === 'copying') lane.phase = 'following';
    }
  }

  async releaseAbandoned(session: Connection): Promise<void> {
    for (const address of this.#abandoned.splice(0)) await this.#outlet.release(session, address);
  }

  async #open(session: Connection, lane: Lane): Promise<Opened> {
    const known = this.#opened.get(lane);
    // An expired channel must be found before rows are noted as on their way, or it could not be told from a lost one.
    if (known && this.#clock.now() - lane.sentAt <= EXPIRY_MS) return known;
    const writer = await this.#outlet.open(session, lane);
    const { token } = writer;
    const invalidValue = writer.invalidValue ?? gapOf(lane, token, this.#clock.now());
    if (!invalidValue && token !== undefined) {
      lane.hasToken = token !== null;
      lane.held = lane.reach = Math.max(lane.held, token ?? 0);
    }
    this.#opened.set(lane, { writer, invalidValue });
    return { writer, invalidValue };
  }

  #restart(lane: Lane): void {
    lane.rows = lane.held = lane.reach = Math.max(lane.rows, lane.reach);
    this.#rechannel(lane);
  }

  #rechannel(lane: Lane): void {
    this.#abandoned.push({ table: lane.table, channel: lane.channel });
    this.#opened.delete(lane);
    Object.assign(lane, { channel: this.#channel(), hasToken: false });
  }

  #channel(): string {
    return this.#clock.uniqueId().toUpperCase();
  }
}
