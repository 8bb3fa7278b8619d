import { expect } from 'vitest';
import { postgresConnector } from '../../support/debezium.ts';
import { eventually } from '../../support/firn.ts';
import type { JavaSettings } from '../../support/kafka.ts';
import { type PostgresServer, Sql } from '../../support/postgres.ts';
import type { Shop } from './shop.ts';

/** A database, and a connector that writes its changes to the shop's topics. */
export async function database(server: PostgresServer, shop: Shop, ...statements: string[]) {
  const url = server.url(await server.createDatabase());
  const sql = await Sql.open(url);
  await sql.run('CREATE SCHEMA app', ...statements);
  const usual = {
    ...postgresConnector(url, shop.name),
    'poll.interval.ms': 50,
    'replace.null.with.default': false,
    'skipped.operations': 'none',
  };
  const stop = () => shop.kafka.ask('stopDebezium', shop.name);
  return {
    sql,
    stop,
    async start(settings: JavaSettings = {}) {
      await shop.kafka.ask('startDebezium', shop.name, { settings: { ...usual, ...settings } });
      const streaming = `SELECT count(*) FROM pg_replication_slots s JOIN pg_stat_replication r ON r.pid = active_pid WHERE slot_name = '${shop.name}' AND state = 'streaming'`;
      await eventually(async () => expect(await sql.value(streaming), shop.kafka.log).toBe('1'));
    },
    async expectEqual(...queries: string[]) {
      for (const query of queries) {
        const rows = (await sql.run(query)).map((row) => Object.values(row).map(String).join('|'));
        expect(await shop.rows(query)).toEqual(rows);
      }
    },
    async [Symbol.asyncDispose]() {
      await stop();
      await sql[Symbol.asyncDispose]();
    },
  };
}
