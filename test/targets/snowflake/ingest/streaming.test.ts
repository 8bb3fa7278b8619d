import { generateKeyPairSync, randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import { systemClock } from '../../../../src/core/clock.ts';
import type { Table } from '../../../../src/core/table.ts';
import { SnowflakeRestClient } from '../../../../src/targets/snowflake/ingest/rest-client.ts';
import { StreamingService } from '../../../../src/targets/snowflake/streaming/service.ts';
import type { FaultRule } from '../../../standin/index.ts';
import { copied, event, INT, insert, ROLL, ScriptedSource, TEXT } from '../../../support/events.ts';
import { eventually } from '../../../support/firn.ts';
import { play, sorted, steps } from '../../history.ts';
import { ICEBERG, LAKE, VOLUME } from '../stage/iceberg.ts';
import { ingestionSuite, lostCheckpoint, offsetSuite } from './ingestion.ts';
import { DeliveryRig, login, propertiesOf, sharedStandin } from './rig.ts';

const standin = sharedStandin([LAKE]);
const open = (properties = {}) => new DeliveryRig(standin(), { 'firn.delivery': 'streaming', ...properties });
const APPEND = /^POST .*\/rows$/;
const channelOf = (rig: DeliveryRig, table = 'T') =>
  [...standin().streaming.channels].findLast(
    (each) => each.table.name === table && each.name.includes(rig.name.toUpperCase()),
  );
const expire = (rig: DeliveryRig) => expect(standin().streaming.channels.delete(channelOf(rig) as never)).toBe(true);
const counted = (rig: DeliveryRig, count: number) => {
  const table = rig.table('t', { id: INT });
  return Array.from({ length: count }, (_, index) => [insert(table, String(index + 1))]);
};
const ids = (rig: DeliveryRig) => rig.column('SELECT id FROM @.t ORDER BY id');

afterEach(() => {
  standin().faults.clear();
  Object.assign(standin().streaming, { holds: () => false, plainText: false });
  vi.restoreAllMocks();
});

describe('Snowpipe Streaming', () => {
  ingestionSuite(standin, open);
  offsetSuite(standin, open);

  test('any history, crashed anywhere and cut anew, leaves each row once', { timeout: 3_600_000 }, async () => {
    const fault = fc.constantFrom<FaultRule>(
      { match: APPEND, action: 'fail', code: '409' },
      { match: APPEND, action: 'drop', when: 'after' },
      { match: /bulk-channel-status/, action: 'fail', code: '409' },
      { ...lostCheckpoint, when: 'before' },
      { ...lostCheckpoint, when: 'after' },
    );
    const crash = fc.record({ fault, skip: fc.nat(5), memory: fc.constantFrom(2 ** 28, 7000) });
    const property = fc.asyncProperty(
      steps,
      steps,
      fc.array(crash, { minLength: 3, maxLength: 3 }),
      async (one, two, crashes) => {
        // The tables begin empty, which firn cannot find out with no warehouse.
        await using rig = open({ 'firn.current': 'view', 'firn.current.unseenKeysFree': 'true' });
        await using reference = new DeliveryRig(undefined, {});
        const tables = [[0], []].map((key, at) => rig.table(`t${at}`, { id: INT, a: TEXT, b: TEXT }, { key }));
        const histories = tables.map((table, at) => play(table, at ? two : one));
        const length = Math.max(...histories.map(({ script }) => script.length));
        const merged = Array.from({ length }, (_, at) => histories.flatMap(({ script }) => script[at] ?? []));
        const script = [tables.map((table) => event('define', table)), ...merged];
        await rig.run(script.slice(0, 1));
        for (const [attempt, { fault, skip, memory }] of crashes.entries()) {
          standin().faults.add({ ...fault, skip });
          const cut = script.map((events, at) => [
            ...events.filter((each) => each !== ROLL),
            ...((at + attempt) % 3 ? [] : [ROLL]),
          ]);
          await rig.run(cut, { memory }).catch((error) => expect(error.retry, String(error)).toBe(true));
          standin().faults.clear();
        }
        await rig.run(script);
        await reference.run(script);
        for (const [at, history] of histories.entries()) {
          const log = `SELECT _FIRN_OP, id, a, b FROM ${rig.name}.t${at} ORDER BY _FIRN_SEQ`;
          expect(await rig.sql(log)).toEqual(await reference.sql(log));
          expect(await rig.rows(`SELECT id, a, b FROM @.t${at}_current`)).toEqual(sorted(history.states.at(-1)));
        }
      },
    );
    await fc.assert(property, {
      seed: Number(process.env.FIRN_SEED ?? 1),
      numRuns: Number(process.env.FIRN_RUNS ?? 2),
      endOnFailure: true,
    });
  });

  test('the source is acknowledged only when the slowest table has committed', async () => {
    await using rig = open();
    const source = new ScriptedSource([['t', 'slow'].map((name) => insert(rig.table(name, { id: INT }), '1'))]);
    standin().streaming.holds = ({ table }) => table.name === 'SLOW';
    const polled = standin().faults.add({ match: /SLOW-STREAMING:bulk/, action: 'delay', ms: 1, skip: 2 });
    const run = rig.run([], { source });
    await polled.struck;
    await eventually(async () => expect(await ids(rig)).toBe('1'));
    expect(source.acknowledged).toEqual([]);
    standin().streaming.holds = () => false;
    await run;
    expect(source.acknowledged).toEqual([1]);
  });

  test('a large transaction keeps to the limits, and resumes in its middle', async () => {
    await using rig = open();
    const table = rig.table('t', { id: INT, a: TEXT });
    const script = [
      Array.from({ length: 40 }, (_, id) => insert(table, String(id), randomBytes(150_000).toString('base64'))),
    ];
    standin().faults.add({ match: APPEND, action: 'fail', code: '409', skip: 2 });
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'CHANNEL_INVALID' });
    await eventually(() => expect(channelOf(rig)?.token).toBe('18'));
    await rig.run(script, { memory: 100_000 });
    expect(await rig.sql('SELECT COUNT(*) a, COUNT(DISTINCT id) b, MAX(_FIRN_SEQ - id) c FROM @.t')).toEqual([
      ['40', '40', '1'],
    ]);
    expect(standin().streaming.overLimit).toBe(0);
  });

  test('a row that no request can hold stops firn', async () => {
    await using rig = open();
    const run = rig.run([
      [insert(rig.table('t', { id: INT, a: TEXT }), '1', randomBytes(4_500_000).toString('base64'))],
    ]);
    await expect(run).rejects.toMatchObject({ code: 'ROW_TOO_LARGE' });
  });

  test('throttling, outages, an expired scoped token and an invalid channel are ridden out', async () => {
    await using rig = open();
    const { faults, streaming } = standin();
    streaming.plainText = true;
    for (const code of ['429', '503', '408']) faults.add({ match: APPEND, action: 'fail', code });
    streaming.holds = (channel) => {
      if (channel.token !== '1') return false;
      streaming.tokens.clear();
      Object.assign(channel, { code: 'ERR_CHANNEL_MUST_BE_REOPENED' });
      streaming.holds = () => false;
      return true;
    };
    await rig.run(
      counted(rig, 3).map((events) => [...events, ROLL]),
      { retries: 1 },
    );
    expect(await ids(rig)).toBe('1 2 3');
  });

  test('rows that are never committed end in a timeout, and are sent again', async () => {
    await using rig = open({ 'firn.delivery.timeout': '200ms' });
    standin().streaming.holds = () => true;
    await expect(rig.run(counted(rig, 2))).rejects.toMatchObject({ code: 'INGEST_UNAVAILABLE' });
    standin().streaming.holds = ({ buffered }) => buffered[0]?.token === '2';
    rig.set({ 'firn.delivery.timeout': '1m' });
    await rig.run(counted(rig, 3));
    expect(await ids(rig)).toBe('1 2 3');
  });

  test('a lost token is a gap, which a new copy or a forced start ends', async () => {
    await using rig = open({ 'firn.current': 'view' });
    const table = rig.table('t', { id: INT });
    await rig.run(counted(rig, 1));
    expire(rig);
    await expect(rig.run(counted(rig, 2))).rejects.toMatchObject({ code: 'CHANNEL_GAP', exit: 3 });
    const target = await rig.open();
    expect((await target.check().finally(() => target.close())).at(-1)).toMatchObject({
      level: 'error',
      message: expect.stringContaining('expired'),
    });
    await rig.run([[], [event('copyStart', table)], [copied(table, '7'), event('publish', table)]]);
    expect(await rig.column('SELECT id FROM @.t_current')).toBe('7');
    expire(rig);
    await rig.run(counted(rig, 1), { start: { kind: 'earliest' }, force: true });
    expect(await rig.column('SELECT id FROM @.t_current ORDER BY id')).toBe('1 7');
  });

  test('a token that is behind the checkpoint is a gap', async () => {
    await using rig = open();
    await rig.run(counted(rig, 2));
    Object.assign(channelOf(rig) ?? {}, { token: '1' });
    await expect(rig.run(counted(rig, 3))).rejects.toMatchObject({ code: 'CHANNEL_GAP' });
  });

  test('after 30 quiet days an expired token is a gap only if rows were in flight', async () => {
    await using rig = open();
    const age = (days: number) => vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + days * 86_400_000);
    await rig.run(counted(rig, 1));
    expire(rig);
    age(31);
    standin().faults.add(lostCheckpoint);
    await expect(rig.run(counted(rig, 2))).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    expect(await ids(rig)).toBe('1 2');
    expire(rig);
    age(62);
    await expect(rig.run(counted(rig, 2))).rejects.toMatchObject({ code: 'CHANNEL_GAP' });
  });

  test.for([
    ['between batches goes on', 1, undefined],
    ['with rows in flight has a gap', 2, 'CHANNEL_GAP'],
  ] as const)('after 30 days, a process that was killed %s', async ([, sent, code]) => {
    await using rig = open();
    const script = counted(rig, 2).map((events) => [...events, ROLL]);
    const onBatch = () => standin().faults.add({ match: /^PUT/, action: 'kill-session' });
    await rig
      .run(script.slice(0, sent), { onBatch })
      .catch((error) => expect(error.code).toBe('SNOWFLAKE_SESSION_LOST'));
    expire(rig);
    vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + 31 * 86_400_000);
    await expect(rig.run(script)).rejects.toMatchObject({ message: expect.stringContaining('needs a warehouse') });
    rig.set(login(standin(), true));
    expect(
      await rig.run(script).then(
        () => undefined,
        (error) => error.code,
      ),
    ).toBe(code);
    expect(await ids(rig)).toBe('1 2');
  });

  test('a table that is quiet for 30 days while firn runs gets a new channel', async () => {
    await using rig = open();
    const onBatch = vi.fn().mockImplementationOnce(() => {
      expire(rig);
      vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + 31 * 86_400_000);
    });
    await rig.run(
      counted(rig, 2).map((events) => [...events, ROLL]),
      { onBatch, retries: 1 },
    );
    expect(await ids(rig)).toBe('1 2');
  });

  test('a new name for the table does not end a gap', async () => {
    await using rig = open();
    const [before, after] = ['t', 'u'].map((name) => rig.table(name, { id: INT }, { id: '1' })) as [Table, Table];
    const script = [[insert(before, '1')], [insert(before, '2')], [insert(after, '3')]];
    await rig.run(script.slice(0, 1));
    standin().faults.add(lostCheckpoint);
    await expect(rig.run(script.slice(0, 2))).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    expire(rig);
    const outcome = await rig.run(script).catch((error) => error.code);
    expect([await rig.column('SELECT id FROM @.u ORDER BY id'), outcome]).toEqual(['1 2', 'CHANNEL_GAP']);
  });

  test('a row that Snowflake drops stops firn, at every restart', async () => {
    await using rig = open();
    const table = rig.table('t', { id: INT, a: TEXT });
    const source = new ScriptedSource([[insert(table, '1', 'a'), ROLL], [insert(table, '2', null)]]);
    await rig.sql('CREATE SCHEMA @');
    await rig.sql('CREATE TABLE @.t (id NUMBER, a VARCHAR NOT NULL)');
    for (const _ of [1, 2])
      await expect(rig.run([], { source })).rejects.toMatchObject({
        code: 'ROWS_DROPPED',
        message: expect.stringContaining('non-nullable'),
      });
    expect(source.acknowledged).toEqual([1]);
  });

  test('an Iceberg table takes the rows, and a new column', async () => {
    await standin().query(VOLUME);
    await using rig = open(propertiesOf(ICEBERG));
    await rig.run([[...(counted(rig, 1)[0] ?? []), ROLL], [insert(rig.table('t', { id: INT, a: TEXT }), '2', 'b')]]);
    expect(await rig.rows('SELECT id, a FROM @.t')).toEqual(['["1",null]', '["2","b"]']);
    expect(channelOf(rig)?.table.iceberg).toMatchObject({ volume: 'LAKE' });
  });

  test('old versions of the checkpoint are swept', async () => {
    await using rig = open();
    await rig.run(counted(rig, 20).map((events) => [...events, ROLL]));
    expect((await rig.sql('LIST @@_STREAMING_STATE')).length).toBeLessThan(12);
    await rig.run(counted(rig, 21));
    expect(await rig.column('SELECT COUNT(*) FROM @.t')).toBe('21');
  });

  test('a key that the service does not know is refused without retries', async () => {
    const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    await using rig = open();
    const connection = loadSettings(rig.config).settings.snowflake?.connection as never as object;
    const key = { text: privateKey.export({ type: 'pkcs8', format: 'der' }).toString('base64') };
    const rest = new SnowflakeRestClient({ ...connection, credential: { kind: 'keyPair', key } } as never, systemClock);
    await expect(new StreamingService(rest, systemClock).origin()).rejects.toMatchObject({
      code: 'INGEST_REFUSED',
      exit: 2,
    });
  });
});
