import { isatty } from 'node:tty';
import { isDeepStrictEqual } from 'node:util';
import { loadSettings, type Settings } from '../config/settings.ts';
import { asFirnError } from '../core/error.ts';
import type { ProcessLog } from '../monitor/log.ts';

type Adopt = (running: Settings, fresh: Settings) => 'same' | 'replaced' | 'elsewhere';

/** Credentials are replaced inside the settings, which each part reads again whenever it connects. */
const LOGINS: Readonly<Record<string, Adopt>> = {
  snowflake: login(
    (settings) => settings.snowflake?.connection,
    ['user', 'credential', 'proxy'],
    ({ accessUrl, account }) => [accessUrl, account],
  ),
  datastream: login(
    (settings) => settings.datastream,
    ['login'],
    ({ url }) => url,
  ),
  catalog: login(
    (settings) => settings.catalog,
    ['login'],
    ({ uri, tokenUri }) => [uri, tokenUri],
  ),
  kafka: login(
    (settings) => settings.kafka,
    ['login', 'registryLogin'],
    ({ brokers, registry }) => [brokers, registry?.url],
  ),
  mysql: login(
    (settings) => settings.mysql,
    ['url'],
    ({ url }) => withoutLogin(url),
  ),
  postgres: login(
    (settings) => settings.postgres,
    ['url'],
    ({ url }) => withoutLogin(url),
  ),
};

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
  const replaced = Object.entries(LOGINS).flatMap(([name, adopt]) => {
    const outcome = adopt(running, fresh);
    if (outcome === 'elsewhere')
      log.warn({ fix: 'Restart firn.' }, `${name} has another address, so its login stays as it was`);
    return outcome === 'replaced' ? name : [];
  });
  log.info({ replaced }, 'reloaded the log level and the credentials; any other change needs a restart');
}

/** Credentials that were meant for another server are never sent to the one in use. */
function login<T extends object>(
  holderOf: (settings: Settings) => T | undefined,
  fields: readonly (keyof T)[],
  addressOf: (holder: T) => unknown,
): Adopt {
  return (running, fresh) => {
    const [old, next] = [holderOf(running), holderOf(fresh)];
    if (!old) return 'same';
    if (!next || !isDeepStrictEqual(addressOf(old), addressOf(next))) return 'elsewhere';
    if (fields.every((field) => isDeepStrictEqual(old[field], next[field]))) return 'same';
    for (const field of fields) old[field] = next[field];
    return 'replaced';
  };
}

function withoutLogin(url: string): string[] {
  const [address = '', ...parameters] = url.replace(/\/\/[^/?]*@/, '//').split(/[?&]/);
  return [
    address,
    ...parameters.filter((parameter) => !/^(user|password|sslpassword|sslcert|sslkey)=/.test(parameter)),
  ];
}
