import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { keepSecret, scrub } from '../../src/core/secrets.ts';
import { StreamServer } from '../sources/goldengate/datastream/server.ts';
import { type Standin, startStandin } from '../standin/index.ts';
import { firn } from '../support/firn.ts';
import { inLongRun } from '../support/long.ts';
import { HANDLER, Shop } from './service/daemon.ts';

/** Every spelling of it has `sesame`. */
const SECRET = `sesame p@ss/&'"\\é sesame`;
const FROM_ENV = `\${env:SECRET}`;

type Case = [failure: string, code: string, properties: () => string];

let standin: Standin;
let stream: StreamServer;
const rude = createServer((socket) => socket.destroy());
const port = () => (rude.address() as AddressInfo).port;

beforeAll(async () => {
  standin = await startStandin({ password: SECRET });
  await standin.query(
    "CREATE STORAGE INTEGRATION I TYPE = EXTERNAL_STAGE ENABLED = TRUE STORAGE_ALLOWED_LOCATIONS = ('*')",
  );
  stream = await StreamServer.start({ authorization: 'Basic other' });
  await once(rude.listen(0, '127.0.0.1'), 'listening');
});
afterAll(async () => {
  rude.close();
  await Promise.all([standin.close(), stream[Symbol.asyncDispose]()]);
});

const snowflake = (more: string) => `${HANDLER}.connectionURL=${standin.jdbcUrl}&user=ann&${more}`;
const database = (kind: string, more = '') =>
  `gg.target=duckdb\nfirn.source=${kind}\nfirn.source.url=${kind}://ann:${FROM_ENV}@127.0.0.1:${port()}/shop${more}`;

test.for<Case>([
  ['a refused login', 'SNOWFLAKE_LOGIN_REFUSED', () => snowflake(`password=${FROM_ENV}&authenticator=oauth`)],
  [
    'an error in which the server repeats it',
    'SNOWFLAKE_NOT_FOUND',
    () => {
      standin.faults.add({ match: /^COPY/, action: 'fail', code: '002003', message: `no such thing as ${SECRET}` });
      return snowflake(`password=${FROM_ENV}`);
    },
  ],
  ['a PostgreSQL server that hangs up', 'POSTGRES_UNREACHABLE', () => database('postgres')],
  [
    'a Data Stream that refuses it',
    'DATASTREAM_LOGIN',
    () =>
      `gg.target=duckdb\nfirn.source=datastream\nfirn.source.url=${stream.url}\nfirn.datastream.user=ann\nfirn.datastream.password=${FROM_ENV}`,
  ],
  ...inLongRun<Case>(
    [
      'a key that is not one',
      'SNOWFLAKE_',
      () => snowflake(`private_key_base64=${FROM_ENV}&private_key_pwd=${FROM_ENV}`),
    ],
    ['a misspelt parameter', 'CONFIG_INVALID', () => snowflake(`pasword=sesame`)],
    ['a URL that does not parse', 'POSTGRES_URL', () => database('postgres', '?nope=1').replace('127.0.0.1', '[')],
    ['a MySQL server that hangs up', 'MYSQL_', () => database('mysql')],
    [
      'a Kafka broker that hangs up',
      'KAFKA_',
      () =>
        `gg.target=duckdb\nfirn.source=kafka\nfirn.source.url=127.0.0.1:${port()}\nfirn.kafka.topics=t\nfirn.kafka.user=ann\nfirn.kafka.password=${FROM_ENV}`,
    ],
    [
      'a bucket that hangs up',
      'STAGE_',
      () =>
        [
          snowflake(`password=${FROM_ENV}`),
          `gg.stage=s3\n${HANDLER}.storageIntegration=I`,
          ...[
            'bucketMappingTemplate=bucket',
            'region=us-east-1',
            'accessKeyId=id',
            `secretKey=${FROM_ENV}`,
            `url=http://127.0.0.1:${port()}`,
          ].map((line) => `gg.eventhandler.s3.${line}`),
        ].join('\n'),
    ],
  ),
])('the secret is in no output after %s', async ([, code, properties]) => {
  using shop = new Shop(properties(), 'firn.log.level=debug', `${HANDLER}.connectionRetries=0`);
  shop.write('I', [1]);
  const outcomes = [];
  for (const command of [['run', '--once'], ...inLongRun(['check'], ['status'])])
    outcomes.push(await firn([...command, '-c', shop.config], { env: { SECRET }, cwd: shop.folder.root }));
  const failure = outcomes[0]?.logs.at(-1);
  expect(failure).toMatchObject({ level: 'error', code: expect.stringContaining(code) });
  const output = outcomes.map(({ stdout, stderr }) => stdout + stderr).join('');
  for (const spelling of ['sesame', Buffer.from(`ann:${SECRET}`).toString('base64')])
    expect(output).not.toContain(spelling);
});

test('a secret of any length is hidden', () => {
  const secret = randomBytes(100_000).toString('base64');
  keepSecret(secret);
  expect(scrub(`bad key ${secret} or ${encodeURIComponent(secret)}`)).toBe('bad key *** or ***');
});
