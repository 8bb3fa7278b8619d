import type { Settings } from '../../config/settings.ts';
import { systemClock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import type { PipelineStatus } from '../../core/status.ts';
import { askDaemon, controlPath, type Handlers } from '../../monitor/control.ts';
import { Watchdog } from '../../monitor/health.ts';
import { assertNoTableIs } from '../trouble.ts';
import type { RunChoices } from './choices.ts';
import { stuckLimitsOf } from './http.ts';
import type { OpenPipeline } from './pipeline.ts';

/** A daemon that does not answer within this time counts as hung. */
const ANSWER_MS = 10_000;
const COPY_POLL_MS = 500;

/**
 * Keeps `firn run` from taking the pipeline away from a healthy daemon on this host. With `--once` the daemon is asked
 * to catch up, and the answer is true: there is nothing left for this process to do. Otherwise it is refused.
 */
export async function leaveToRunningDaemon(settings: Settings, log: Log, choices: RunChoices): Promise<boolean> {
  // The members of a group do not replace each other, and a dry run claims nothing.
  if (choices.force || choices.dryRun || settings.scale.shared || !(await hasHealthyDaemon(settings))) return false;
  if (!choices.once || choices.acceptSchemaChange)
    throw new FirnError('ALREADY_RUNNING', `the pipeline ${settings.pipeline.name} is running on this host`);
  log.info({}, 'firn is running already, and has been asked to catch up');
  const status = (await askDaemon(controlPath(settings.pipeline), 'runOnce')) as PipelineStatus | null;
  if (!status) return false;
  log.info({ position: status.position ?? undefined }, 'the running firn has caught up');
  assertNoTableIs('blocked', status.tables);
  return true;
}

/** The daemon's side of that. */
export function runOnceHandler(pipeline: OpenPipeline): Handlers {
  return { runOnce: () => catchUp(pipeline).then(pipeline.status) };
}

/** Has the loop begin a new read, and resolves once that has applied all that the source holds. */
export async function catchUp({ source, commands }: OpenPipeline): Promise<void> {
  // To end the open read would cut a copy short.
  while (source.status().copies?.length) await systemClock.sleep(COPY_POLL_MS);
  await commands.catchUps.request();
}

async function hasHealthyDaemon(settings: Settings): Promise<boolean> {
  const answer = askDaemon(controlPath(settings.pipeline), 'status', null, ANSWER_MS).catch(() => null);
  const status = (await answer) as PipelineStatus | null;
  if (!status || status.state === 'stopping' || status.state === 'stopped') return false;
  return new Watchdog(stuckLimitsOf(settings)).judge(status, systemClock.now()).stuck === null;
}
