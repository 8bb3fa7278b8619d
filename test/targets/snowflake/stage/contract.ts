import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import { openObjectStore } from '../../../../src/storage/open.ts';
import { openBucket } from '../../../../src/targets/snowflake/stage/open.ts';
import { type Standin, startStandin } from '../../../standin/index.ts';
import { expectRoundTrip } from '../../../storage/contract.ts';
import { type Cloud, integrationFor, type TestBucket } from '../../../support/cloud.ts';
import { INT, insert, ROLL, TEXT, update } from '../../../support/events.ts';
import { eventually } from '../../../support/firn.ts';
import { Folder } from '../../../support/folder.ts';
import { IS_LONG_RUN } from '../../../support/long.ts';
import { PostgresServer } from '../../../support/postgres.ts';
import { Relay } from '../../../support/relay.ts';
import { Rig, snowflakeProperties } from '../../../support/rig.ts';
import { batchesOf, Shop } from './shop.ts';

const MB = 1024 * 1024;

/** A stand-in that can read a new bucket, and the properties that lead firn to both. */
export async function staged(cloud: Cloud, more = '') {
  const bucket = await cloud.bucket();
  const standin: Standin = await startStandin({ buckets: [bucket] });
  const integration = integrationFor(bucket);
  await standin.query(integration.sql);
  const path = `gg.eventhandler.${cloud.kind}.pathMappingTemplate=cdc/\${fullyQualifiedTableName}\n`;
  const properties = snowflakeProperties(standin.jdbcUrl) + bucket.properties + integration.properties + path + more;
  return { bucket, standin, properties, [Symbol.asyncDispose]: () => standin.close() };
}

/** firn's own client for a bucket, speaking through a relay. `edit` changes the properties. */
export async function relayed(cloud: Cloud, edit: (properties: string) => string = (same) => same) {
  const [folder, relay] = [new Folder(), await Relay.start(cloud.endpoint)];
  const bucket: TestBucket = await cloud.bucket();
  const target = snowflakeProperties('jdbc:snowflake://127.0.0.1:1/?db=DB') + integrationFor(bucket).properties;
  const properties = edit(bucket.properties.replace(cloud.endpoint, relay.url));
  const file = folder.write('a.properties', `firn.source=trail\nfirn.source.path=.\n${target}${properties}`);
  const { external } = loadSettings(file).settings.stage;
  if (!external) throw new Error('the stage is not external');
  const client = await openBucket(external);
  return {
    bucket,
    relay,
    client,
    settings: external.bucket,
    put: (key: string, content: Buffer | string) => client.put(key, folder.write('upload', content)),
    async [Symbol.asyncDispose]() {
      client.close();
      await relay[Symbol.asyncDispose]();
      folder[Symbol.dispose]();
    },
  };
}

/** What every external stage must do. */
export function stageContract(cloud: () => Cloud, withKills = IS_LONG_RUN): void {
  test('a large file goes up in parts and arrives whole', async () => {
    await using it = await relayed(cloud());
    const content = randomBytes(17 * MB);
    await it.put('big/1.avro', content);
    expect((await it.bucket.read('big/1.avro')).equals(content)).toBe(true);
    expect(it.relay.seen.filter(({ size }) => size > MB / 2).length).toBe(3);
  });

  test('its object store reads back what it wrote, and knows a missing object', async () => {
    await using it = await relayed(cloud());
    const store = await openObjectStore(it.settings);
    await expectRoundTrip(store).finally(() => store.close?.());
  });

  test.each([
    ['small', MB],
    ['large', 9 * MB],
  ])('a %s file that is damaged on the way is refused, and can be sent again', async (_, size) => {
    await using it = await relayed(cloud());
    const { handle } = it.relay;
    it.relay.handle = (request, pass) => {
      if (request.body.length > MB / 2) request.body.writeUInt8(request.body.readUInt8(5000) ^ 1, 5000);
      return pass(request);
    };
    const content = randomBytes(size);
    await expect(it.put('a/1.avro', content)).rejects.toMatchObject({ code: 'STAGE_UNREACHABLE', retry: true });
    expect(await it.bucket.keys('')).toEqual([]);
    it.relay.handle = handle;
    await it.put('a/1.avro', content);
    expect((await it.bucket.read('a/1.avro')).equals(content)).toBe(true);
  });

  test('a service that never answers is an outage, after the deadline', async () => {
    await using it = await relayed(cloud(), (properties) => `${properties}firn.stage.timeout=300ms`);
    it.relay.handle = () => new Promise(() => {});
    await expect(it.put('a/1.avro', 'x')).rejects.toMatchObject({ code: 'STAGE_UNREACHABLE', retry: true });
  });

  test('a missing bucket and a refused request are faults of the configuration', async () => {
    await using it = await relayed(cloud(), (properties) => properties.replace(/=bucket\d+/, '=absent'));
    await expect(it.client.list('a/')).rejects.toMatchObject({ code: 'STAGE_NOT_FOUND', exit: 2 });
    it.relay.handle = async () => ({ status: 403 });
    await expect(it.put('a/1.avro', 'x')).rejects.toMatchObject({ code: 'STAGE_ACCESS_DENIED', exit: 2 });
  });

  test("a start removes this pipeline's orphans and nobody else's files", async () => {
    await using it = await staged(cloud());
    await using rig = new Rig(it.properties);
    const file = '0000000007-abcdef/1.avro';
    const others = [
      `cdc/DB/${rig.name}2/${file}`,
      `cdc/DB2/${rig.name}/${file}`,
      `cdc/DB/${rig.name}/notes/1.avro`,
      file,
    ];
    for (const key of [...others, `cdc/DB/${rig.name}/${file}`]) await it.bucket.write(key, 'x');
    await rig.run([[insert(rig.table('t', { id: INT, a: TEXT }), '1', 'one')]]);
    expect(await rig.sql('SELECT id, a FROM @.t')).toEqual([['1', 'one']]);
    expect(await it.bucket.keys('')).toEqual(others.sort());
    expect(it.standin.statements.filter(({ sql }) => sql.startsWith('PUT'))).toEqual([]);
  });

  test('a retention keeps the files of exactly the batches that committed', async () => {
    await using it = await staged(cloud(), 'firn.stage.retention=1d');
    await using rig = new Rig(it.properties);
    const table = rig.table('t', { id: INT, a: TEXT });
    it.standin.faults.add({ match: /^INSERT INTO \S+_BATCHES/, skip: 1, action: 'kill-session' });
    await rig.run(
      [
        [insert(table, '1', 'one'), ROLL],
        [update(table, null, ['1', 'two']), ROLL],
      ],
      { retries: 1 },
    );
    await rig.run([]);
    expect(await rig.sql('SELECT id, a FROM @.t')).toEqual([['1', 'two']]);
    expect(it.standin.statements.filter(({ sql }) => sql.startsWith('COPY')).length).toBe(3);
    const numbers = (await it.bucket.keys('')).map((key) => String(Number.parseInt(key.split('/')[3] ?? '', 10)));
    expect(numbers).toEqual((await rig.sql('SELECT BATCH FROM @_BATCHES ORDER BY 1')).flat());
  });

  // What a kill leaves behind does not depend on the cloud, so CI tries one.
  if (!withKills) return;

  test('PostgreSQL under load replicates equal through kills, and leaves no file', { timeout: 600_000 }, async () => {
    await using server = await PostgresServer.start(15);
    await using it = await staged(cloud());
    await using shop = await Shop.open(server, it.properties);
    shop.startLoad();
    // Before the load, inside the transaction, and wherever the next batch happens to be.
    for (const match of [/^COPY INTO/, /^INSERT INTO \S+_BATCHES/, null]) {
      await using running = shop.start();
      await eventually(() => expect(batchesOf(running), running.stderr).toBeGreaterThan(0), 180_000);
      if (!match) continue;
      await it.standin.faults.add({ match, action: 'hang' }).struck;
      expect(await it.bucket.keys('')).not.toEqual([]);
    }
    await shop.stopLoad();
    await shop.once();
    await shop.expectEqual(it.standin);
    expect(await it.bucket.keys('')).toEqual([]);
  });
}
