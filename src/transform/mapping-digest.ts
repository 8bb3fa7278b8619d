import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { TargetContext } from '../config/connector.ts';
import type { MappingSettings } from './settings.ts';

/**
 * Whether each setting decides which rows are sent, and so goes into the digest. The digest is stored, so the order is
 * fixed, and a new setting that goes in must be undefined while it has its default.
 */
const IS_DIGESTED: Readonly<Record<keyof MappingSettings, boolean>> = {
  tables: true,
  excludeTables: true,
  excludeColumns: true,
  hashColumns: true,
  mode: true,
  targetSchema: true,
  targetTable: true,
  commitTimeColumn: true,
  operationColumn: true,
  conventions: true,
  tableRules: true,
  shard: true,
  // The file's content goes in, and not its path.
  params: false,
  // A secret.
  hashKey: false,
  listedKeys: false,
  exceptions: false,
  marksEveryCopy: false,
  acceptSchemaChange: false,
};

export function mappingDigest({ mapping, pipeline }: Pick<TargetContext, 'mapping' | 'pipeline'>): string {
  const names = (Object.keys(IS_DIGESTED) as (keyof MappingSettings)[]).filter((name) => IS_DIGESTED[name]);
  const digested = Object.fromEntries(names.map((name) => [name, mapping[name]]));
  const spelled = JSON.stringify([digested, pipeline.onBadRecord], (_, value) =>
    value instanceof RegExp ? String(value) : value,
  );
  const hash = createHash('sha256').update(spelled);
  try {
    if (mapping.params) hash.update(readFileSync(mapping.params));
  } catch {
    // The mapping reports a file that cannot be read.
  }
  return hash.digest('hex').slice(0, 16);
}
