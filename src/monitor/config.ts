import { key, section } from '../config/section.ts';
import { choice, duration, integer, text } from '../config/values.ts';

const LEVELS = { trace: 'debug', debug: 'debug', info: 'info', warn: 'warn', error: 'error', off: 'error' } as const;

const KEYS = {
  level: key('firn.log.level', choice('trace', 'debug', 'info', 'warn', 'error', 'off'), {
    default: 'info',
    aliases: ['gg.log.level'],
  }),
  port: key('firn.http.port', integer(0, 65_535)),
  host: key('firn.http.host', text, { default: '127.0.0.1' }),
  stuckAfter: key('firn.http.stuckAfter', duration, { default: '10m' }),
  retention: key('firn.batch.retention', duration, { default: '30d' }),
};

/** Times are in milliseconds. */
export const monitor = section(KEYS, ({ level, port, host, stuckAfter, retention }, context) => {
  if (port === undefined && context.has(KEYS.host)) {
    context.warn(KEYS.host, 'has no effect without a port', `Set ${KEYS.port.name}.`);
  }
  return { logLevel: LEVELS[level], retention, http: port === undefined ? undefined : { host, port, stuckAfter } };
});
