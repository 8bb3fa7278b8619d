import type { Connection } from '../../../core/connection.ts';
import { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import { displayName, OWN_SCHEMA } from '../../../core/target-table.ts';
import { type Engine, quote } from '../../../sql/engine.ts';
import { literal } from '../dialect.ts';
import { snowflakeError } from '../errors.ts';
import { type Shown, show, showIfAllowed } from '../show.ts';
import { commentFor, nameLiteral } from './dialect.ts';
import { type IcebergSettings, SNOWFLAKE_STORAGE } from './settings.ts';

const subject = 'iceberg';

/** Refuses target tables that are not what the Iceberg settings describe, and checks the volume. */
export function guardIceberg(engine: Engine, settings: IcebergSettings, pipeline: string): Engine {
  const database = engine.dialect.rules.database ?? '';

  /** A table that somebody else created may be anywhere. */
  function requirePlace(table: Shown): void {
    if (table.comment !== commentFor(pipeline)) return;
    const volume = table.external_volume_name?.replace(/^"(.*)"$/, '$1');
    // The last folder is the table's own, to which Snowflake adds a random suffix.
    const base = (table.base_location ?? '').split('/').filter(Boolean).slice(0, -1).join('/');
    if (volume === settings.volume && (volume === SNOWFLAKE_STORAGE || base === settings.baseLocation)) return;
    const wanted = `${settings.volume}/${settings.baseLocation ?? ''}`;
    throw snowflakeError(
      'ICEBERG_MISMATCH',
      `the table is stored in ${volume}/${base}, and the settings say ${wanted}`,
      {
        place: `${table.database_name}.${table.schema_name}.${table.name}`,
      },
    );
  }

  async function admit(session: Connection): Promise<void> {
    for (const table of (await showIfAllowed(session, `SHOW ICEBERG TABLES IN DATABASE ${quote(database)}`)) ?? [])
      requirePlace(table);
  }

  return {
    ...engine,
    admit,

    async describe(session, name) {
      const existing = await engine.describe(session, name);
      if (!existing || name.schema === OWN_SCHEMA) return existing;
      const schema = `${quote(name.database ?? database)}.${quote(name.schema)}`;
      const like = literal(name.name.replaceAll('\\', '_'));
      const tables = await show(session, `SHOW ICEBERG TABLES LIKE ${like} IN SCHEMA ${schema}`);
      const table = tables.find((each) => each.name === name.name);
      if (!table)
        throw snowflakeError('ICEBERG_MISMATCH', 'the table is not an Iceberg table', { place: displayName(name) });
      requirePlace(table);
      return existing;
    },

    async check(session) {
      const findings = [...(await engine.check(session)), ...(await checkVolume(session, settings.volume))];
      if (settings.catalogSync) findings.push(await checkCatalog(session, settings.catalogSync));
      await admit(session).catch((error) => {
        if (!(error instanceof FirnError) || error.code !== 'ICEBERG_MISMATCH') throw error;
        findings.push({ level: 'error', subject, message: `${error.place}: ${error.message}`, fix: error.fix });
      });
      return findings;
    },
  };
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
