import { expect, test } from 'vitest';
import { eventually } from '../../../support/firn.ts';
import type { KafkaCluster } from '../../../support/kafka.ts';
import { freePort } from '../../../support/postgres.ts';
import { item, Shop } from '../shop.ts';

/** The code with which a dry read fails, or how many rows it brings. */
async function attempt(shop: Shop, port: number, ...settings: string[]): Promise<string | number> {
  shop.configure([`firn.source.url=127.0.0.1:${port}`, ...settings.map((each) => `firn.kafka.${each}`)].join('\n'));
  await using source = await shop.source();
  const request = { position: null, start: { kind: 'default' }, state: new Map(), once: true, dryRun: true } as const;
  let rows = 0;
  try {
    for await (const events of source.read({ ...request, signal: new AbortController().signal })) {
      rows += events.filter(({ kind }) => kind === 'insert').length;
    }
  } catch (error) {
    return (error as { code: string }).code;
  }
  return rows;
}

export function loginCases(kafka: () => KafkaCluster): void {
  const file = (name: string, pem: string) => `${name}=${kafka().folder.path(`${pem}.pem`)}`;

  test('TLS needs a trusted broker, and gives a client certificate', async () => {
    await using shop = await Shop.open(kafka());
    await shop.send([item(1)]);
    const [{ ssl, plain }, ca] = [kafka().ports, file('caFile', 'cert')];
    expect(await attempt(shop, ssl, ca, file('certFile', 'cert'), file('keyFile', 'key'))).toBe(1);
    expect(await attempt(shop, ssl, 'tls=true')).toBe('KAFKA_TLS');
    expect(await attempt(shop, ssl, ca)).toBe('KAFKA_LOGIN');
    expect(await attempt(shop, ssl, ca, file('certFile', 'cert'), file('keyFile', 'absent'))).toBe('KAFKA_LOGIN');
    expect(await attempt(shop, ssl, `caFile=${shop.folder.write('trust.jks', 'not PEM')}`)).toBe('KAFKA_LOGIN');
    expect(await attempt(shop, ssl)).toBe('KAFKA_UNAVAILABLE');
    expect(await attempt(shop, plain, ca)).toBe('KAFKA_UNAVAILABLE');
    expect(await attempt(shop, await freePort())).toBe('KAFKA_UNAVAILABLE');
  });

  test('SASL logs in by each mechanism, and a wrong secret is no outage', async () => {
    await using shop = await Shop.open(kafka());
    await shop.send([item(1)]);
    await kafka().ask('addScramUser', 'firn', { settings: { password: 'correct-horse' } });
    const [{ sasl, plain }, ca] = [kafka().ports, file('caFile', 'cert')];
    for (const mechanism of ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']) {
      const login = [ca, `saslMechanism=${mechanism}`, 'user=firn'];
      await eventually(async () => expect(await attempt(shop, sasl, ...login, 'password=correct-horse')).toBe(1));
      expect(await attempt(shop, sasl, ...login, 'password=wrong-horse')).toBe('KAFKA_LOGIN');
    }
    expect(await attempt(shop, plain, 'user=firn', 'password=correct-horse')).toBe('KAFKA_LOGIN');

    const part = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
    const token = (exp: number) => `${part({ alg: 'none' })}.${part({ sub: 'firn', exp })}.`;
    const tokenFile = shop.folder.write('token', `${token(Date.now() / 1000 + 3600)}\n`);
    expect(await attempt(shop, sasl, ca, `tokenFile=${tokenFile}`)).toBe(1);
    shop.folder.write('token', '\n');
    expect(await shop.check()).toMatchObject([{ message: expect.stringContaining('it is empty') }]);
    expect(await attempt(shop, sasl, ca, `token=${token(1)}`)).toBe('KAFKA_LOGIN');
  });

  test('a bootstrap broker that is down is passed over', async () => {
    await using shop = await Shop.open(kafka(), 1, `firn.source.url=127.0.0.1:${await freePort()}, ${kafka().url}`);
    expect(await shop.check()).toMatchObject([{ level: 'ok' }]);
  });
}
