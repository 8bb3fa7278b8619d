import { mavenClasspath } from './maven.ts';

const DEBEZIUM_VERSION = '3.4.3.Final';

/** The Debezium engine with one connector, and Kafka Connect's runtime and JSON converter. */
export function debeziumClasspath(connector: 'postgres' | 'mysql' = 'postgres'): Promise<string> {
  const modules = ['api', 'embedded', `connector-${connector}`];
  return mavenClasspath(...modules.map((module) => `io.debezium:debezium-${module}:${DEBEZIUM_VERSION}`));
}

/** What the PostgreSQL connector needs to follow a database on loopback. */
export function postgresConnector(url: string, name: string): Record<string, string> {
  const { hostname, port, username, pathname } = new URL(url);
  return {
    name,
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'offset.storage': 'org.apache.kafka.connect.storage.MemoryOffsetBackingStore',
    'plugin.name': 'pgoutput',
    'slot.name': name,
    'topic.prefix': name,
    'database.hostname': hostname,
    'database.port': port,
    'database.user': username,
    'database.password': '',
    'database.dbname': pathname.slice(1),
  };
}
