import { join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { Target } from '../../core/target.ts';
import type { CatalogSettings } from './settings.ts';
import { IcebergTarget } from './target.ts';

export function openIceberg({ pipeline, duckdb }: Settings, catalog: CatalogSettings, log: Log): Target {
  const { name, dir, number } = pipeline;
  const scratch = join(dir, `${name}.iceberg`);
  return new IcebergTarget({ name, settings: catalog, scratch, memory: duckdb.memory, number, clock, log });
}
