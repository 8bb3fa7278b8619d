import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../src/checkpoint/format.ts';
import { loadSettings } from '../../src/config/settings.ts';
import { silentLog } from '../../src/core/log.ts';
import { openPipeline } from '../../src/operations/run/pipeline.ts';
import { line } from '../operations/initial-load/site.ts';
import { integrationFor, type TestBucket } from '../support/cloud.ts';
import { startS3 } from '../support/seaweedfs.ts';
import { FIRST, FORMATS, fixtureAt, migrationLog, migrationsFrom } from './fixture.ts';
import { StoredAccount } from './stored-account.ts';

const TOKENS = 'tokens.jsonl';
const ROWS = 'SELECT _FIRN_SEQ, _FIRN_OP, ID FROM APP.T';

/** Adds to the trail, and runs to its end. Snowpipe is the delivery that has a bucket. */
async function deliver(account: StoredAccount, records: string, bucket?: TestBucket, log = silentLog): Promise<void> {
  appendFileSync(account.folder.path('changes.jsonl'), records);
  if (bucket) await account.standin.query(integrationFor(bucket).sql);
  const delivery = bucket
    ? ['firn.delivery=snowpipe', bucket.properties, integrationFor(bucket).properties]
    : ['firn.delivery=streaming'];
  const { settings } = loadSettings(account.configure('shop', 'firn.mode=append', ...delivery));
  const pipeline = await openPipeline(settings, log, { once: true, start: { kind: 'default' } });
  await pipeline.run(new AbortController().signal);
}

/** The checkpoint is after the second row, and the table has a third. */
async function write(path: string, bucket?: TestBucket): Promise<void> {
  await using original = await StoredAccount.start(bucket && [bucket]);
  await deliver(original, line('I', { ID: 1 }, 1) + line('I', { ID: 2 }, 2), bucket);
  original.standin.faults.add({ match: /^ALTER TABLE .*_AT_/, action: 'fail', code: '003001', skip: 2, times: 99 });
  await expect(deliver(original, line('D', { ID: 1 }, 3), bucket)).rejects.toThrow();
  expect(await original.rows(ROWS)).toEqual([['1|c|1', '2|c|2', '3|d|1']]);

  const tables = await original.dump();
  await original.save(path, (file) => tables.includes(`_AT_${basename(file, '.json.gz')}`));
  writeFileSync(join(path, 'changes.jsonl'), readFileSync(original.folder.path('changes.jsonl')));
  const tokens = Object.fromEntries([...original.standin.streaming.channels].map(({ name, token }) => [name, token]));
  if (!bucket) writeFileSync(join(path, TOKENS), `${JSON.stringify(tokens)}\n`);
}

const LATER = line('U', { ID: 2 }, 4) + line('I', { ID: 3 }, 5);

for (const format of FORMATS)
  describe(`a state file that is behind its table goes on from ${format}`, () => {
    test('with Snowpipe Streaming, which sends no row again', async () => {
      await using account = await StoredAccount.start();
      await account.restore(await fixtureAt(`${format}/streaming`, write));
      // A channel has its offset token back if it is opened under the name that it had.
      const tokens: Record<string, string> = JSON.parse(readFileSync(account.folder.path(TOKENS), 'utf8'));
      const { channels } = account.standin.streaming;
      const add = channels.add.bind(channels);
      channels.add = (channel) => add(Object.assign(channel, { token: channel.token ?? tokens[channel.name] ?? null }));

      // The first start ends between uploading the migrated file and making it count.
      const log = migrationLog();
      account.standin.faults.add({ match: /^ALTER TABLE .*_AT_/, action: 'fail', code: '003001' });
      await expect(deliver(account, '', undefined, log)).rejects.toThrow();
      expect(log.migrations).toEqual([]);

      await deliver(account, LATER, undefined, log);
      await deliver(account, '', undefined, log);
      expect(log.migrations).toEqual(migrationsFrom(format));
      expect(await account.rows(ROWS)).toEqual([['1|c|1', '2|c|2', '3|d|1', '4|u|2', '5|c|3']]);
    });

    test('with Snowpipe, which sends only the unconfirmed row again, under the same number', async () => {
      await using cloud = await startS3();
      const bucket = await cloud.bucket();
      await using account = await StoredAccount.start([bucket]);
      await account.restore(await fixtureAt(`${format}/snowpipe`, (path) => write(path, bucket)));
      await deliver(account, LATER, bucket);
      expect(await account.rows(ROWS)).toEqual([['1|c|1', '2|c|2', '3|d|1', '3|d|1', '4|u|2', '5|c|3']]);
    });
  });

test('a state file in a newer format is refused, and left as it is', async () => {
  await using cloud = await startS3();
  for (const bucket of [undefined, await cloud.bucket()]) {
    await using account = await StoredAccount.start(bucket && [bucket]);
    const path = `${FIRST}/${bucket ? 'snowpipe' : 'streaming'}`;
    await account.restore(path, () => JSON.stringify({ format: FORMAT_VERSION + 1 }));
    await account.standin.query('DROP TABLE _FIRN.SHOP_REJECTS');
    const look = async () => [await account.dump(), account.standin.stagedFiles()];
    const before = await look();
    await expect(deliver(account, LATER, bucket)).rejects.toMatchObject({ code: 'FORMAT_NEWER' });
    expect(await look()).toEqual(before);
  }
});
