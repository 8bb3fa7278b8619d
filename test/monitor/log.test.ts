import { expect, test } from 'vitest';
import { FirnError } from '../../src/core/error.ts';
import { createLog, type LogLevel } from '../../src/monitor/log.ts';
import { load, TRAIL } from '../config/load.ts';

function capture(level: LogLevel = 'info') {
  const lines: Record<string, unknown>[] = [];
  return { lines, log: createLog(level, { write: (line) => void lines.push(JSON.parse(line)) }) };
}

const withPassword = (password: string) =>
  load([
    ...TRAIL,
    'gg.eventhandler.snowflake.connectionURL=jdbc:snowflake://h/?db=d&user=u&proxyPassword=pr0xy%21pass',
    `gg.eventhandler.snowflake.Password=${password}`,
  ]);

test('a line is JSON with its level as a word, and the level can change', () => {
  const { log, lines } = capture('warn');
  log.info({}, 'unheard');
  log.setLevel('info');
  log.info({ rows: 3, error: new FirnError('USAGE', 'no') }, '100%s done');
  expect(lines).toMatchObject([{ level: 'info', rows: 3, msg: '100%s done', error: { code: 'USAGE', message: 'no' } }]);
});

test('no spelling of a loaded secret reaches a message, a field or an error', () => {
  const secret = 'Zq9 "p@ss/w\'rd"';
  withPassword(secret);
  const { log, lines } = capture();
  const spellings = [
    secret,
    encodeURIComponent(secret),
    `${new URLSearchParams({ p: secret })}`,
    JSON.stringify(secret),
  ];
  for (const text of [...spellings, 'pr0xy!pass', 'pr0xy%21pass']) {
    const error = Object.assign(new Error(text), { request: { authorization: 'Zq9-session' } });
    log.error({ deep: [{ text }], map: new Map([['k', text]]), error }, `failed with ${text}`);
  }
  expect(lines).toHaveLength(6);
  expect(lines[0]).toMatchObject({ msg: 'failed with ***', deep: [{ text: '***' }] });
  expect(JSON.stringify(lines)).not.toMatch(/Zq9|pr0xy/);
});

test('the password of a URL that no setting named is hidden too', () => {
  const { log, lines } = capture();
  log.warn({}, 'postgres://ann:o@dd@db:5432/shop and https://h/x?a=1&token=abc&b=2');
  expect(lines[0]?.msg).toBe('postgres://ann:***@db:5432/shop and https://h/x?a=1&token=***&b=2');
});

test('a one-letter password leaves the words around it readable', () => {
  withPassword('p');
  const { log, lines } = capture();
  log.info({}, 'pipeline stopped: password p refused');
  expect(lines[0]?.msg).toBe('pipeline stopped: password *** refused');
});
