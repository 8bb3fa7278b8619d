import { describe, expect, test } from 'vitest';
import { eventually } from '../../../support/firn.ts';
import { item, Shop } from './shop.ts';

const PURGES = ['hang', 'http', 'close', 'message', 'drop', 'earliest'] as const;
/** Long enough for a handshake on a busy machine. */
const IMPATIENT = 'firn.datastream.timeout=2s';
const GAP = { code: 'DATASTREAM_GAP', exit: 3 };

describe.concurrent.for(PURGES)('a server that meets a purged position with "%s"', (purged) => {
  async function readThree(properties = ''): Promise<Shop> {
    const shop = await Shop.open({ purged });
    shop.sell(1, 2, 3);
    await shop.read();
    shop.sell(4, 5);
    return shop.configure(`${purged === 'hang' ? IMPATIENT : ''}\n${properties}`);
  }

  test('stops firn when records are lost', async ({ expect }) => {
    await using shop = await readThree();
    shop.server.first = 4;
    await expect(shop.read()).rejects.toMatchObject(GAP);
  });

  test('loses nothing if it still has the last record read', async ({ expect }) => {
    await using shop = await readThree();
    shop.server.first = 2;
    expect(await shop.read()).toEqual([[4], [5]]);
  });

  test('is followed past the loss, with a warning, if gaps are allowed', async ({ expect }) => {
    await using shop = await readThree('firn.datastream.allowGaps=true');
    shop.server.first = 4;
    expect([await shop.read(), await shop.read()]).toEqual([[[5]], []]);
    expect(shop.warnings).toEqual([expect.stringContaining('changes may be missing')]);
  });
});

test('a quiet source is told from a hung one at once, by its last record', async () => {
  await using shop = await Shop.open();
  shop.sell(1, 2);
  expect([await shop.read(), await shop.read()]).toEqual([[[1], [2]], []]);
  expect(shop.server.begins).toEqual(['earliest', shop.server.trail[0]?.pos]);
});

test('a server that answers pings and has nothing left is a gap; one that does not is an outage', async () => {
  await using shop = await Shop.open({ purged: 'earliest' });
  shop.sell(1);
  await shop.read();
  shop.server.first = 1;
  await expect(shop.configure(IMPATIENT).read()).rejects.toMatchObject(GAP);
  await using deaf = await Shop.open({ deaf: true }, IMPATIENT);
  await expect(deaf.read()).rejects.toMatchObject({ retry: true, message: expect.stringContaining('ping') });
});

test('a loss within one second is found, from the CSN or from what follows', async () => {
  for (const markers of [true, false]) {
    await using shop = await Shop.open({ purged: 'earliest', markers });
    for (const id of [1, 2]) shop.server.commit([item(id)], 0);
    await shop.read();
    shop.sell(3, 4);
    if (!markers) shop.sell(5);
    Object.assign(shop.server, { first: 2, limit: markers ? 3 : 5 });
    await expect(shop.read()).rejects.toMatchObject({ ...GAP, message: expect.stringContaining('is gone') });
  }
});

test('another record at the stored position is a gap', async () => {
  await using shop = await Shop.open();
  shop.sell(1, 2);
  await shop.read();
  Object.assign(shop.server.trail[1]?.record ?? {}, item(9));
  await expect(shop.read()).rejects.toMatchObject({ ...GAP, message: expect.stringContaining('has changed') });
});

test('repeats after a restart are dropped, even where a clock went back', async () => {
  await using shop = await Shop.open({ repeats: () => 100 });
  shop.server.commit([item(1)], 60);
  shop.server.commit([item(2)], -30);
  shop.sell(3);
  expect(await shop.read()).toEqual([[1], [2], [3]]);
  shop.sell(4);
  expect(await shop.read()).toEqual([[4]]);
});

test('a server that steps back within a connection repeats nothing, even from before a restart', async () => {
  await using shop = await Shop.open({ markers: true });
  shop.sell(1, 2, 3);
  await shop.read();
  shop.sell(4, 5);
  await using reading = shop.follow();
  for (const [index, id] of [[3, 6] as const, [0, 7] as const]) {
    await eventually(() => expect(reading.transactions.at(-1)).toEqual([id - 1]));
    shop.server.rewind(index);
    shop.sell(id);
  }
  await eventually(() => expect(reading.transactions.at(-1)).toEqual([7]));
  expect(reading.transactions).toEqual([[4], [5], [6], [7]]);
});

test('a server that steps back before any new record has come repeats nothing', async () => {
  await using shop = await Shop.open({ markers: true });
  shop.sell(1, 2, 3);
  await shop.read();
  await using reading = shop.follow();
  await eventually(() => expect(shop.server.begins).toHaveLength(2));
  shop.server.rewind(0);
  shop.sell(4);
  await eventually(() => expect(reading.transactions.at(-1)).toEqual([4]));
  expect(reading.transactions).toEqual([[4]]);
});

test('a clock that went back across a restart loses nothing', async () => {
  await using shop = await Shop.open();
  shop.server.commit([item(1)], -30);
  await shop.read();
  shop.sell(2, 3);
  expect(await shop.read()).toEqual([[2], [3]]);
});

test('records that a failed resume passed over are applied when they come in their place', async () => {
  await using shop = await Shop.open();
  for (const id of [1, 2]) shop.server.commit([item(id)], 0);
  await shop.run();
  shop.sell(3, 4);
  // Asked by position, the server begins one record too late.
  shop.server.behaviour.repeats = () => -1;
  await shop.run();
  expect(await shop.rows('SELECT ID FROM APP.ITEMS')).toEqual([['1', '2', '3', '4']]);
});

test("another source's checkpoint is refused", async () => {
  await using shop = await Shop.open();
  shop.position = '{"file":"tr000001"}';
  await expect(shop.read()).rejects.toMatchObject({ code: 'DATASTREAM_CHECKPOINT' });
});

describe('a start', () => {
  test('at now keeps what arrives while firn is stopped, though no record had come', async () => {
    await using shop = await Shop.open();
    shop.sell(1);
    expect(await shop.read({ kind: 'now' })).toEqual([]);
    shop.server.time = Date.now();
    shop.sell(2);
    expect(await shop.read({ kind: 'now' })).toEqual([[2]]);
  });

  test('at now leaves out the rest of a transaction that is under way', async () => {
    await using shop = await Shop.open({ markers: true });
    shop.server.limit = 1;
    shop.server.commit([item(1), item(2)]);
    await using reading = shop.configure(`firn.source.url=${shop.server.url}?begin=now`).follow();
    await eventually(() => expect(reading.position).toBeDefined());
    shop.server.limit = 3;
    shop.sell(3);
    await eventually(() => expect(reading.transactions).toEqual([[3]]));
  });

  test('at a time takes the transactions from then on', async () => {
    await using shop = await Shop.open();
    const time = (shop.server.time + 1500) * 1000;
    shop.sell(1, 2, 3);
    expect(await shop.read({ kind: 'time', time })).toEqual([[3]]);
  });

  test('at a position goes on after it, and is what status shows', async () => {
    await using shop = await Shop.open();
    shop.sell(1, 2, 3);
    expect(await shop.read({ kind: 'position', text: shop.server.trail[0]?.pos ?? '' })).toEqual([[2], [3]]);
    expect((await shop.source()).describe(shop.position ?? '')).toBe(shop.server.trail[2]?.pos);
  });

  test.for(['http', 'close', 'earliest'] as const)('at a purged position is a gap (%s)', async (purged) => {
    await using shop = await Shop.open({ purged });
    shop.sell(1, 2, 3);
    shop.server.first = 2;
    await expect(shop.read({ kind: 'position', text: shop.server.trail[0]?.pos ?? '' })).rejects.toMatchObject(GAP);
  });

  test('is spelled with underscores for a server that wants them', async () => {
    await using shop = await Shop.open({ underscores: true });
    shop.sell(1);
    expect(await shop.read()).toEqual([[1]]);
    shop.position = null;
    shop.configure(`firn.source.url=${shop.server.url.replace('services/v2', 'ggs/v1')}`);
    expect(await shop.read({ kind: 'now' })).toEqual([]);
    expect(shop.server.begins).toEqual(['earliest', '_earliest_', '_now_']);
  });

  test('at a CSN is refused', async () => {
    await using shop = await Shop.open();
    await expect(shop.read({ kind: 'afterCsn', csn: '1' })).rejects.toMatchObject({
      code: 'DATASTREAM_START',
      exit: 2,
    });
  });
});
