import { isatty } from 'node:tty';
import { loadSettings, type Settings } from '../../config/settings.ts';
import { asFirnError } from '../../core/error.ts';
import type { ProcessLog } from '../../monitor/log.ts';

/** At SIGHUP, takes the log level and the credentials from the file again. Open sessions go on as they are. */
export function reloadOnHangUp(running: Settings, log: ProcessLog): void {
  const hadTerminal = isatty(2);
  process.on('SIGHUP', () => {
    // The same signal says that the terminal has been closed, and nobody would know that firn ran on.
    // It ends by the signal, which loses nothing: Node aborts on an ordinary exit when its terminal is gone.
    if (hadTerminal && !isatty(2)) process.removeAllListeners('SIGHUP').kill(process.pid, 'SIGHUP');
    else reload(running, log);
  });
}

function reload(running: Settings, log: ProcessLog): void {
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
  log.info({ replaced }, 'reloaded the log level and the credentials; any other change needs a restart');
}
