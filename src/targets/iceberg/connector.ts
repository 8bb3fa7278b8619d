import { join } from 'node:path';
import type { TargetConnector } from '../../config/connector.ts';
import { replaceLogin } from '../../config/login.ts';
import { systemClock as clock } from '../../core/clock.ts';
import { duckdbDialect } from '../duckdb/dialect.ts';
import { catalog, HANDLER } from './config.ts';
import { ICEBERG_ERRORS } from './errors.ts';

const sections = { catalog };

const starter = `\
# An Iceberg REST catalog. The second file holds warehouse=NAME and credential=CLIENT:SECRET; see docs/targets/iceberg.md.
firn.target=iceberg
firn.iceberg.catalogUri=https://catalog.example.com/api/catalog
firn.iceberg.catalogProperties=catalog.properties

# How long changes gather before they are applied together.
firn.batch.interval=1m
`;

export const icebergConnector: TargetConnector<typeof sections> = {
  name: 'iceberg',
  sections,
  errors: ICEBERG_ERRORS,
  starter,
  isImplied: (context) => context.has('firn.iceberg.catalogUri') || context.keysOf(`${HANDLER}*`).length > 0,
  capabilities: () => ({ updates: true }),
  traits: ({ catalog }) => ({ id: [catalog.uri, catalog.properties.warehouse ?? ''], codec: 'null' }),
  reloadLogin: (running, fresh) =>
    replaceLogin(running.catalog, fresh.catalog, ['login'], ({ uri, tokenUri }) => [uri, tokenUri]),
  // Queries run in the embedded DuckDB.
  dialect: (_, { number }) => duckdbDialect(number),
  async open({ catalog }, { pipeline: { name, dir, number }, log }) {
    const { IcebergTarget } = await import('./target.ts');
    const scratch = join(dir, `${name}.iceberg`);
    return new IcebergTarget({ name, settings: catalog, scratch, memory: catalog.memory, number, clock, log });
  },
};
