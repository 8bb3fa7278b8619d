import { isatty } from 'node:tty';
import { isDeepStrictEqual } from 'node:util';
import { loadSettings, type Settings } from '../../config/settings.ts';
import { asFirnError, FirnError } from '../../core/error.ts';
import type { ProcessLog } from '../../monitor/log.ts';
import { openMapping } from '../open.ts';
import { openComparedMapping } from '../verify/open.ts';
import type { OpenPipeline } from './pipeline.ts';
import { catchUp } from './running-daemon.ts';

/** At SIGHUP, takes the log level, the credentials and the list of tables from the file again. */
export function reloadOnHangUp(running: Settings, pipeline: OpenPipeline, log: ProcessLog): void {
  const hadTerminal = isatty(2);
  let reloading = Promise.resolve();
  process.on('SIGHUP', () => {
    // The same signal says that the terminal has been closed, and nobody would know that firn ran on.
    // It ends by the signal, which loses nothing: Node aborts on an ordinary exit when its terminal is gone.
    if (hadTerminal && !isatty(2)) process.removeAllListeners('SIGHUP').kill(process.pid, 'SIGHUP');
    else reloading = reloading.then(() => reload(running, pipeline, log));
  });
}

async function reload(running: Settings, pipeline: OpenPipeline, log: ProcessLog): Promise<void> {
  let loaded: ReturnType<typeof loadSettings>;
  try {
    loaded = loadSettings(running.file);
  } catch (thrown) {
    const { code, place, fix, message } = asFirnError(thrown);
    log.error({ code, place, fix }, `not reloaded, and going on as before: ${message}`);
    return;
  }
  const { settings: fresh, notices } = loaded;
  log.setLevel(fresh.monitor.logLevel);
  for (const { level, place, fix, message } of notices) if (level === 'warning') log.warn({ place, fix }, message);
  const replaced: string[] = [];
  for (const role of ['source', 'target'] as const) {
    const { kind, connector } = running[role];
    if (!connector.reloadLogin) continue;
    const outcome = fresh[role].kind === kind ? connector.reloadLogin(running, fresh) : 'elsewhere';
    if (outcome === 'replaced') replaced.push(kind);
    else if (outcome === 'elsewhere')
      log.warn({ fix: 'Restart firn.' }, `${kind} has another address, so its login stays as it was`);
  }
  log.info({ replaced }, 'reloaded the log level and the credentials; any change but to the tables needs a restart');
  await reloadTables(running, fresh, pipeline, log).catch((thrown) => {
    const { code, place, fix, message } = asFirnError(thrown);
    log.error({ code, place, fix }, `the new list of tables is not in use: ${message}`);
  });
}

async function reloadTables(
  running: Settings,
  fresh: Settings,
  pipeline: OpenPipeline,
  log: ProcessLog,
): Promise<void> {
  const listOf = ({ mapping: { tables, excludeTables } }: Settings) => ({ tables, excludeTables });
  if (isDeepStrictEqual(listOf(running), listOf(fresh))) return;
  // Only a database can give a new table's earlier rows. A target that only appends must replay under the same list.
  // A parameter file would be read again too, with whatever edits await a restart.
  const canChange = running.source.can('queries') && running.target.can('updates') && !running.mapping.params;
  // With no list, the source chooses the tables in another way.
  if (!canChange || !running.mapping.tables?.length !== !fresh.mapping.tables?.length)
    throw new FirnError('USAGE', 'this change of the tables needs a restart', { fix: 'Restart firn.' });
  // A table that is added together with a rule for its columns must never be copied without that rule.
  if (!isDeepStrictEqual({ ...running.mapping, ...listOf(fresh) }, fresh.mapping))
    throw new FirnError('USAGE', 'other rules of the mapping have changed too', { fix: 'Restart firn.' });

  const mapping = await openMapping(fresh, log);
  pipeline.rules.mapping = await openComparedMapping(fresh);
  Object.assign(running.mapping, listOf(fresh));
  pipeline.mapping.replace(mapping);
  await catchUp(pipeline);
  log.info({}, 'following the new list of tables');
}
