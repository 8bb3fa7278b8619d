import { key, section } from '../config/section.ts';
import { choice, duration, integer, parsed, text } from '../config/values.ts';

const LEVELS = { trace: 'debug', debug: 'debug', info: 'info', warn: 'warn', error: 'error', off: 'error' } as const;

const webUrl = parsed('an http or https URL', (given) =>
  /^https?:$/.test(URL.parse(given)?.protocol ?? '') ? given : undefined,
);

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
  webhook: key('firn.alert.webhook', webUrl, {
    secret: true,
    defaultText: 'no alerts',
    description: 'Gets a JSON POST with a `text` member when something needs a person, and again when that is over.',
  }),
  maxLag: key('firn.alert.maxLag', duration, {
    defaultText: 'twice the batch interval, plus `10m`',
    description: 'How far the pipeline may fall behind before the webhook is told.',
  }),
  retention: key('firn.batch.retention', duration, {
    default: '30d',
    description: 'How long the record of a batch stays in the `_BATCHES` table.',
  }),
};

/** Times are in milliseconds. */
export const monitor = section('Monitoring', KEYS, (values, context) => {
  const { level, port, host, stuckAfter, webhook, maxLag, retention } = values;
  for (const each of [KEYS.host, KEYS.stuckAfter]) {
    if (context.has(each) && !context.has(KEYS.port))
      context.problem(each, 'is for the HTTP server, which has no port', `Set ${KEYS.port.name}, or remove it.`);
  }
  if (context.has(KEYS.maxLag) && !context.has(KEYS.webhook))
    context.problem(KEYS.maxLag, 'is for alerts, which have no webhook', `Set ${KEYS.webhook.name}, or remove it.`);
  return {
    logLevel: LEVELS[level],
    retention,
    http: port === undefined ? undefined : { host, port },
    stuckAfter,
    alerts: webhook === undefined ? undefined : { webhook, maxLag },
  };
});
