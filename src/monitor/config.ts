import { key, section } from '../config/section.ts';
import { choice, duration, integer, text } from '../config/values.ts';

const LEVELS = { trace: 'debug', debug: 'debug', info: 'info', warn: 'warn', error: 'error', off: 'error' } as const;

const KEYS = {
  level: key('firn.log.level', choice('trace', 'debug', 'info', 'warn', 'error', 'off'), {
    default: 'info',
    aliases: ['gg.log.level'],
    description: 'The least severe messages to log. `trace` means `debug`, and `off` means `error`.',
  }),
  port: key('firn.http.port', integer(0, 65_535), {
    defaultText: 'no server',
    description:
      'The port for the status page, the metrics and the health probes. `0` takes any free port, and logs it.',
  }),
  host: key('firn.http.host', text, {
    default: '127.0.0.1',
    description: 'The address on which that server listens. Use `0.0.0.0` in a container.',
  }),
  stuckAfter: key('firn.http.stuckAfter', duration, {
    default: '10m',
    description: 'How long work may stand still before `/healthz` fails.',
  }),
  retention: key('firn.batch.retention', duration, {
    default: '30d',
    description: 'How long the record of a batch stays in the `_BATCHES` table.',
  }),
};

/** Times are in milliseconds. */
export const monitor = section('Monitoring', KEYS, ({ level, port, host, stuckAfter, retention }, context) => {
  for (const each of [KEYS.host, KEYS.stuckAfter]) {
    if (context.has(each) && !context.has(KEYS.port))
      context.problem(each, 'is for the HTTP server, which has no port', `Set ${KEYS.port.name}, or remove it.`);
  }
  return { logLevel: LEVELS[level], retention, http: port === undefined ? undefined : { host, port, stuckAfter } };
});
