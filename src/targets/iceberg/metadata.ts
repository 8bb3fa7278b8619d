import { z } from 'zod';

const id = z.union([z.number(), z.bigint()]);
const properties = z
  .record(z.string(), z.string())
  .nullish()
  .transform((given) => given ?? {});
const listOf = <T extends z.ZodType>(item: T) =>
  z
    .array(item)
    .nullish()
    .transform((given) => given ?? []);

// Loose, since a changed schema is sent back whole.
const field = z.looseObject({
  id: z.number(),
  name: z.string(),
  required: z.boolean(),
  type: z.unknown(),
  doc: z.string().nullish(),
});
const schema = z.object({
  'schema-id': z.number(),
  fields: z.array(field),
  'identifier-field-ids': listOf(z.number()),
});
const snapshot = z.object({
  'snapshot-id': id,
  'parent-snapshot-id': id.nullish(),
  'sequence-number': z.number().nullish(),
  'timestamp-ms': z.number(),
  'manifest-list': z.string(),
  summary: properties,
});

/** As much of a table's metadata as firn reads. */
const metadata = z.object({
  'format-version': z.number(),
  'table-uuid': z.string(),
  location: z.string(),
  'last-sequence-number': z.number().default(0),
  'last-column-id': z.number(),
  schemas: z.array(schema),
  'current-schema-id': z.number(),
  'partition-specs': z.array(z.object({ 'spec-id': z.number(), fields: listOf(z.unknown()) })),
  'default-spec-id': z.number(),
  properties,
  'current-snapshot-id': id.nullish(),
  snapshots: listOf(snapshot),
  refs: z
    .record(
      z.string(),
      z.object({
        'snapshot-id': id,
        'min-snapshots-to-keep': z.number().nullish(),
        'max-snapshot-age-ms': id.nullish(),
      }),
    )
    .nullish(),
  'metadata-log': listOf(z.object({ 'metadata-file': z.string() })),
});

export const LOADED_TABLE = z.object({
  metadata,
  config: properties,
  'storage-credentials': listOf(z.object({ prefix: z.string(), config: properties })),
});
export const CONFIG = z.object({
  defaults: properties,
  overrides: properties,
  endpoints: z.array(z.string()).nullish(),
});

export type SnapshotId = z.infer<typeof id>;
export type Field = z.infer<typeof field>;
export type Schema = z.infer<typeof schema>;
export type Snapshot = z.infer<typeof snapshot>;
export type Metadata = z.infer<typeof metadata>;
export type LoadedTable = z.infer<typeof LOADED_TABLE>;

/** One table's part of a commit, in the REST protocol's terms. */
export interface Update {
  readonly requirements: readonly object[];
  readonly updates: readonly object[];
  /** The id of the snapshot that it adds, if it adds one. */
  readonly version?: string;
}
