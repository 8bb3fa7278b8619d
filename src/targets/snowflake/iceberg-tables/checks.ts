import type { Connection } from '../../../core/connection.ts';
import { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import { displayName, OWN_SCHEMA, type TableName } from '../../../core/target-table.ts';
import { quote } from '../../../sql/engine.ts';
import { literal } from '../dialect.ts';
import { snowflakeError } from '../errors.ts';
import { type Shown, show, showIfAllowed } from '../show.ts';
import { commentFor, nameLiteral } from './dialect.ts';
import { type IcebergSettings, SNOWFLAKE_STORAGE } from './settings.ts';

const subject = 'iceberg';

/** Refuses target tables that are not what the Iceberg settings describe, and checks the volume. */
export class IcebergTableChecks {
  readonly #settings: IcebergSettings;
  readonly #database: string;
  readonly #pipeline: string;

  constructor(settings: IcebergSettings, database: string, pipeline: string) {
    this.#settings = settings;
    this.#database = database;
    this.#pipeline = pipeline;
  }

  /** Throws if a table that this pipeline created is stored elsewhere than the settings say. */
  async assertAllInPlace(session: Connection): Promise<void> {
    const tables = await showIfAllowed(session, `SHOW ICEBERG TABLES IN DATABASE ${quote(this.#database)}`);
    for (const table of tables ?? []) this.#assertInPlace(table);
  }

  /** Throws unless the table, which exists, is an Iceberg table in its place. firn's own tables are native. */
  async assertIceberg(session: Connection, name: TableName): Promise<void> {
    if (name.schema === OWN_SCHEMA) return;
    const schema = `${quote(name.database ?? this.#database)}.${quote(name.schema)}`;
    const like = literal(name.name.replaceAll('\\', '_'));
    const tables = await show(session, `SHOW ICEBERG TABLES LIKE ${like} IN SCHEMA ${schema}`);
    const table = tables.find((each) => each.name === name.name);
    if (!table)
      throw snowflakeError('ICEBERG_MISMATCH', 'the table is not an Iceberg table', { place: displayName(name) });
    this.#assertInPlace(table);
  }

  async check(session: Connection): Promise<Finding[]> {
    const { volume, catalogSync } = this.#settings;
    const findings = await checkVolume(session, volume);
    if (catalogSync) findings.push(await checkCatalog(session, catalogSync));
    await this.assertAllInPlace(session).catch((error) => {
      if (!(error instanceof FirnError) || error.code !== 'ICEBERG_MISMATCH') throw error;
      findings.push({ level: 'error', subject, message: `${error.place}: ${error.message}`, fix: error.fix });
    });
    return findings;
  }

  /** A table that somebody else created may be anywhere. */
  #assertInPlace(table: Shown): void {
    const settings = this.#settings;
    if (table.comment !== commentFor(this.#pipeline)) return;
    const volume = table.external_volume_name?.replace(/^"(.*)"$/, '$1');
    // The last folder is the table's own, to which Snowflake adds a random suffix.
    const base = (table.base_location ?? '').split('/').filter(Boolean).slice(0, -1).join('/');
    if (volume === settings.volume && (volume === SNOWFLAKE_STORAGE || base === settings.baseLocation)) return;
    const wanted = `${settings.volume}/${settings.baseLocation ?? ''}`;
    const message = `the table is stored in ${volume}/${base}, and the settings say ${wanted}`;
    const place = `${table.database_name}.${table.schema_name}.${table.name}`;
    throw snowflakeError('ICEBERG_MISMATCH', message, { place });
  }
}

async function checkVolume(session: Connection, name: string): Promise<Finding[]> {
  if (name === SNOWFLAKE_STORAGE) return [];
  const finding = (level: Finding['level'], message: string, fix?: string): Finding[] => [
    { level, subject, message: `external volume ${name} ${message}`, fix },
  ];
  const volume = (await show(session, 'SHOW EXTERNAL VOLUMES')).find((each) => each.name === name);
  if (!volume) {
    const fix = `Create it, and GRANT USAGE ON EXTERNAL VOLUME ${quote(name)} to the role.`;
    return finding('error', 'does not exist, or the role cannot use it', fix);
  }
  if (volume.allow_writes?.toLowerCase() === 'false')
    return finding('error', 'is read-only', `ALTER EXTERNAL VOLUME ${quote(name)} SET ALLOW_WRITES = TRUE;`);
  const verify = `SELECT SYSTEM$VERIFY_EXTERNAL_VOLUME(${nameLiteral(name)})`;
  const [row] = (await showIfAllowed(session, verify)) ?? [];
  if (!row) return finding('warning', 'exists, but only its owner can test it', `As its owner, run ${verify};`);
  const report: Record<string, unknown> = JSON.parse(Object.values(row)[0] ?? '{}');
  if (report.success === true) return finding('ok', 'can be written, read and listed');
  const failures = Object.entries(report)
    .filter(([step, outcome]) => step.endsWith('Result') && outcome !== 'PASSED' && outcome !== 'SKIPPED')
    .map(([step, outcome]) => `${step}: ${outcome}`);
  const fix = `Give the identity in DESCRIBE EXTERNAL VOLUME ${quote(name)} access to the storage.`;
  return finding('error', `fails Snowflake's test: ${failures.join('; ')}`, fix);
}

async function checkCatalog(session: Connection, name: string): Promise<Finding> {
  if (await showIfAllowed(session, `DESCRIBE INTEGRATION ${quote(name)}`))
    return { level: 'ok', subject, message: `new tables sync through the catalog integration ${name}` };
  const fix = `Create it, and GRANT USAGE ON INTEGRATION ${quote(name)} to the role.`;
  return {
    level: 'error',
    subject,
    message: `catalog integration ${name} does not exist, or the role cannot use it`,
    fix,
  };
}
