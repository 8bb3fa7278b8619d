export interface StarterChoice {
  readonly source: keyof typeof SOURCES;
  readonly target: keyof typeof TARGETS;
}

const HEAD = `\
# firn: docs/reference/properties.md describes every key. A key that is commented out shows its default or an example.
# \${env:NAME} and \${file:PATH} fill in values. Relative paths start at this file's folder.

# Names the checkpoint in the target. By default it is this file's name: set it before you rename the file.
#firn.name=shop
`;

export const SOURCES = {
  trail: `\
# A GoldenGate trail (binary or JSON) or Debezium JSON: a file, a folder, or a prefix such as dirdat/tr.
firn.source=trail
firn.source.path=dirdat

# Key columns, for a table whose records name none.
#firn.table.shop.orders.keys=id
`,
  postgres: `\
# firn copies the tables, then follows the log. firn check prints the SQL for any setting or grant that is missing.
firn.source=postgres
firn.source.url=postgres://<user>:\${env:PGPASSWORD}@<host>:5432/<database>
`,
  mysql: `\
# MySQL or MariaDB. firn copies the tables, then follows the binlog. firn check names any setting or grant that is missing.
firn.source=mysql
firn.source.url=mysql://<user>:\${env:MYSQL_PWD}@<host>:3306/<database>
`,
  datastream: `\
# A GoldenGate Data Stream, by its whole URL. docs/sources/datastream.md has the other ways to log in.
firn.source=datastream
firn.source.url=wss://<user>:\${env:OGG_PASSWORD}@<host>:443/services/v2/stream/<name>
`,
  kafka: `\
# Debezium's or GoldenGate's records. Processes that run this file share the partitions.
firn.source=kafka
firn.source.url=<host>:9092
firn.kafka.topics=<prefix>.*

# TLS and a SASL login.
#firn.kafka.tls=true
#firn.kafka.saslMechanism=SCRAM-SHA-512
#firn.kafka.user=firn
#firn.kafka.password=\${env:KAFKA_PASSWORD}

# For Avro records.
#firn.kafka.registry.url=https://registry.example.com:8081
`,
};

export const TARGETS = {
  duckdb: `\
# A local file, which you can query with firn sql.
gg.target=duckdb
#firn.duckdb.path=shop.duckdb

# How long changes gather before they are applied together.
gg.handler.snowflake.fileRollInterval=5s
`,
  snowflake: `\
# Logs in with a key pair. For an encrypted key add &private_key_file_pwd=\${env:SNOWFLAKE_KEY_PASSPHRASE}
# For an access token put token_file_path=PATH in the place of private_key_file.
gg.target=snowflake
gg.eventhandler.snowflake.connectionURL=jdbc:snowflake://<account>.snowflakecomputing.com/?warehouse=<warehouse>&db=<database>&role=<role>&private_key_file=rsa_key.p8
gg.eventhandler.snowflake.UserName=<user>

# How long changes gather before they are applied together. A longer window costs less warehouse time.
gg.handler.snowflake.fileRollInterval=3m
`,
  iceberg: `\
# An Iceberg REST catalog. The second file holds warehouse=NAME and credential=CLIENT:SECRET; see docs/targets/iceberg.md.
gg.target=iceberg
gg.eventhandler.iceberg.restCatalogUri=https://catalog.example.com/api/catalog
gg.eventhandler.iceberg.restCatalogProperties=catalog.properties

# How long changes gather before they are applied together.
gg.handler.snowflake.fileRollInterval=1m
`,
};

const TAIL = `\
# The tables to replicate. By default, all.
#firn.source.tables=shop.*

# A value that the target's column cannot hold: record it in the rejects table, or stop.
#firn.onBadValue=record

# A change to a table's definition: evolve the target, or stop.
#firn.schema=evolve

# The budget for changes held in memory. Past it they go to files under firn.dir.
#firn.memory=256m
`;

/** The text of a first properties file. The examples in `config/` are written from it too. */
export function starter({ source, target }: StarterChoice): string {
  return [HEAD, SOURCES[source], TARGETS[target], TAIL].join('\n');
}
