import type { Engine } from '../../../sql/engine.ts';
import { IcebergTableChecks } from './checks.ts';
import type { IcebergSettings } from './settings.ts';

/** Adds the checks of Iceberg tables to an engine that was made without the option `icebergTables`. */
export function guardIceberg(engine: Engine, settings: IcebergSettings, pipeline: string): Engine {
  const checks = new IcebergTableChecks(settings, engine.dialect.rules.database ?? '', pipeline);
  return {
    ...engine,
    assertCompatible: (session) => checks.assertAllInPlace(session),
    async describe(session, name) {
      const existing = await engine.describe(session, name);
      if (existing) await checks.assertIceberg(session, name);
      return existing;
    },
    check: async (session) => [...(await engine.check(session)), ...(await checks.check(session))],
  };
}
