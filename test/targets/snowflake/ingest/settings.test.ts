import { expect, test } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import { Folder } from '../../../support/folder.ts';

const url = (rest: string) =>
  `gg.eventhandler.snowflake.connectionURL=jdbc:snowflake://127.0.0.1:1/?db=DB&user=u&${rest}`;
const KEYED = url('private_key_file=k.p8');
const HANDLER =
  'gg.handlerlist=snow;~type=SnowflakeStreaming;~account=org-acct;~user=u;~database=db;~privateKeyFile=k&1.p8';
const PIPE = `${KEYED};firn.delivery=snowpipe;gg.stage=gcs;gg.eventhandler.gcs.bucketMappingTemplate=acme;gg.eventhandler.snowflake.storageIntegration=i`;

/** `;` separates lines, and `~` stands for the start of a handler's key. */
function load(lines: string) {
  using folder = new Folder();
  const text = `firn.source=trail;firn.source.path=.;${lines}`
    .replaceAll(';', '\n')
    .replaceAll('~', 'gg.handler.snow.');
  return loadSettings(folder.write('a.properties', text)).settings;
}

test("GoldenGate's streaming handler is a whole configuration", () => {
  expect(load(`${HANDLER};~role=loader;~createTable=false`)).toMatchObject({
    delivery: { kind: 'streaming' },
    target: { kind: 'snowflake' },
    apply: { rollInterval: 1000, createTable: false },
    snowflake: {
      connection: {
        accessUrl: 'https://org-acct.snowflakecomputing.com',
        database: 'DB',
        role: 'LOADER',
        credential: { kind: 'keyPair', key: { file: expect.stringMatching(/k&1\.p8$/) } },
      },
    },
  });
  expect(load(`${HANDLER};gg.handler.snowflake.fileRollInterval=5s`).apply.rollInterval).toBe(5000);
});

test('streaming from Kafka needs each table in one partition', () => {
  using folder = new Folder();
  const text = `firn.source=kafka\nfirn.source.url=127.0.0.1:1\nfirn.kafka.topics=shop\n${KEYED}\nfirn.delivery=streaming\n`;
  const loading = (more: string) => () => loadSettings(folder.write('a.properties', text + more));
  expect(loading('')).toThrow(/cannot be used with firn.kafka.partitionedBy=key/);
  expect(loading('firn.kafka.partitionedBy=table')).not.toThrow();
});

test.each([
  ['firn.delivery=streaming', /is for firn.target=snowflake/],
  [`${url('password=secret-word')};firn.delivery=streaming`, /needs a key pair/],
  ['~type=snowflakestreaming;~user=u', /gg.handler.snow.account is required/],
  [`${HANDLER};${KEYED}`, /beside a connection URL/],
  [`${HANDLER};firn.delivery=merge`, /asks for streaming/],
  [`${HANDLER};firn.schema.dropColumns=true`, /dropColumns cannot be used/],
  [`${HANDLER};firn.failover.holdBack=1h`, /holdBack cannot be used/],
  [`${KEYED};firn.delivery=streaming;firn.table.a.b.mode=history`, /is history, which streaming cannot/],
  [`${KEYED};firn.delivery=snowpipe`, /firn.stage is required/],
  [`${KEYED};firn.snowpipe.autoIngest=true`, /is for Snowpipe/],
  [`${PIPE};firn.snowpipe.snsTopic=files`, /snsTopic cannot be/],
  [`${PIPE};firn.snowpipe.autoIngest=true`, /integration is required/],
  [`${PIPE};firn.snowpipe.snsTopic=arn:aws:sns:us-west-2:1:t`, /is for S3/],
  ['firn.current=task', /firn.current cannot be used with firn.target=duckdb/],
  [`${KEYED};firn.current=dynamicTable`, /firn.current.warehouse is required/],
  [`${KEYED}&warehouse=w;firn.current=task;firn.current.lag=30s`, /whole number of minutes/],
])('%s is refused', (lines, message) => {
  expect(() => load(lines)).toThrow(message);
});
