import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import { isDatabase } from '../../core/database.ts';
import { digestOf } from '../../core/digest.ts';
import { asFirnError } from '../../core/error.ts';
import type { SourceEvent } from '../../core/event.ts';
import { type Log, silentLog } from '../../core/log.ts';
import { storedTableStates } from '../../core/table-state.ts';
import type { Checkpoint, CheckpointCopies, CheckpointCopy, Target } from '../../core/target.ts';
import { chain } from '../../core/transform.ts';
import { startPointOf } from '../../pipeline/start.ts';
import { ddlFollower } from '../../transform/ddl-follower.ts';
import { mappingDigest } from '../../transform/mapping-digest.ts';
import { openMapping, openSource } from '../open.ts';
import type { RunChoices } from './choices.ts';

/** How long a trail or a topic may move on, with nothing for the target, before its position is stored. */
const UNSTORED_POSITION_MS = 3_600_000;
/** A table in one of these states has work to come, or must be reported. */
const UNSETTLED = ['blocked', 'waiting', 'copying'];

/**
 * Spares the target a `firn run --once` that has nothing to apply. Each such run leaves a copy of its checkpoint, and
 * the next reads the source from there, acknowledging nothing. At the first sign of work or doubt, it runs as usual.
 */
export class IdleCheck {
  readonly #settings: Settings;
  readonly #choices: RunChoices;
  readonly #copies: CheckpointCopies;
  readonly #log: Log;

  /** Undefined for any other kind of run, and for a target whose checkpoint is free to read. */
  static of(settings: Settings, choices: RunChoices, { checkpointCopies }: Target, log: Log): IdleCheck | undefined {
    const isOnce = choices.start !== undefined && choices.once && !choices.dryRun && !settings.instantiation;
    return isOnce && checkpointCopies ? new IdleCheck(settings, choices, checkpointCopies, log) : undefined;
  }

  private constructor(settings: Settings, choices: RunChoices, copies: CheckpointCopies, log: Log) {
    this.#settings = settings;
    this.#choices = choices;
    this.#copies = copies;
    this.#log = log;
  }

  /** The checkpoint, if nothing comes after it. A failure gives none: the usual run then meets it, and retries or reports it. */
  async idleCheckpoint(stop: AbortSignal): Promise<Checkpoint | undefined> {
    const { force, acceptSchemaChange, eraseProtected } = this.#choices;
    if (force || acceptSchemaChange || eraseProtected) return undefined;
    try {
      const copy = await this.#copies.find();
      if (copy?.settings !== this.#digest()) return undefined;
      const states = [...storedTableStates(copy.checkpoint.state).values()];
      if (states.some(({ state }) => UNSETTLED.includes(state)) || (await this.#hasWork(copy, stop))) return undefined;
      this.#log.info({}, 'there is nothing to apply, so the warehouse is left alone');
      return copy.checkpoint;
    } catch (error) {
      this.#log.debug({ code: asFirnError(error).code }, 'could not tell whether there is anything to apply');
      return undefined;
    }
  }

  /** After a run that has ended well. Without the copy, the next one only costs more. */
  async prepareNextRun(): Promise<void> {
    await this.#copies.leave(this.#digest()).catch((thrown) => {
      const { code, message } = asFirnError(thrown);
      this.#log.warn({ code }, `${message}; the next run wakes the warehouse even if it has nothing to apply`);
    });
  }

  async #hasWork({ checkpoint, leftAt }: CheckpointCopy, stop: AbortSignal): Promise<boolean> {
    const start = startPointOf(checkpoint, this.#choices.start ?? { kind: 'default' }, false);
    if (start.newState.size > 0) return true;
    const mapping = await openMapping(this.#settings, silentLog);
    const source = await openSource(this.#settings, mapping.selection, silentLog);
    // A database says when its position is due, by an urgent commit.
    const isPositionDue = !isDatabase(source) && clock.now() - leftAt > UNSTORED_POSITION_MS;
    const isWork = (event: SourceEvent) => {
      if (event.kind === 'state') return event.value !== (checkpoint.state.get(event.key) ?? null);
      if (event.kind !== 'commit') return event.kind !== 'abort' && event.kind !== 'ddl';
      const hasMoved = event.position !== null && event.position !== checkpoint.position;
      return hasMoved && (event.urgent === true || isPositionDue);
    };
    let hasWork = false;
    const transform = chain([ddlFollower(mapping.selection, silentLog), mapping]).open(checkpoint.state, (event) => {
      hasWork ||= isWork(event);
    });
    const reading = new AbortController();
    const signal = AbortSignal.any([stop, reading.signal]);
    try {
      for await (const events of source.read({ ...start, once: true, dryRun: true, isProbe: true, signal })) {
        for (const event of events) transform(event);
        if (hasWork) break;
      }
      return hasWork || stop.aborted;
    } finally {
      reading.abort();
      await source.close();
    }
  }

  /** Of the settings that a run acts on even if the source has nothing new. */
  #digest(): string {
    const { live, current } = this.#settings;
    return digestOf(JSON.stringify([mappingDigest(this.#settings), live, current]), 16);
  }
}
