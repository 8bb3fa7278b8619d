import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { FirnError, messageOf } from '../../core/error.ts';
import type { ExistingTable, TableName, TargetColumn } from '../../core/target-table.ts';
import type { AvroReader } from './avro.ts';
import { damaged, REQUESTS_AT_ONCE, unfit } from './failure.ts';
import { DATA, DELETED, type Entry, type Manifest, POSITION_DELETES, type TableFile } from './manifest.ts';
import type { Metadata, Schema, Snapshot } from './metadata.ts';
import type { TableStorage } from './storage.ts';
import { columnTypeOf } from './types.ts';

/** Format 2 has no defaults, so a table property keeps each: this, and then the column's id. */
export const DEFAULT_PROPERTY = 'firn.default.';
/** The only defaults that are taken from a table's properties, since they are run as SQL. */
export const CONSTANT = /^(true|false|-?\d+(\.\d+)?|'([^']|'')*')$/i;

export interface Column extends TargetColumn {
  readonly id: number;
  readonly required: boolean;
  /** What it is called in firn's own queries, where no user's name can get in the way. */
  readonly alias: string;
}

export interface Files {
  readonly data: readonly TableFile[];
  readonly deletes: readonly TableFile[];
}

/** By table, the files of the snapshot that was last read or written. A snapshot never changes. */
type Listings = Map<string, { readonly list: string; readonly entries: readonly Entry[] }>;

/** What the tables of one catalog share. */
export interface TableCaches {
  readonly listings: Listings;
  readonly avro: AvroReader;
}

/** An Iceberg table as it was at one moment. */
export class IcebergTable {
  readonly name: TableName;
  readonly metadata: Metadata;
  readonly storage: TableStorage;
  readonly schema: Schema;
  readonly columns: readonly Column[];
  readonly snapshot: Snapshot | undefined;
  readonly #caches: TableCaches;

  constructor(name: TableName, metadata: Metadata, storage: TableStorage, caches: TableCaches) {
    this.name = name;
    this.metadata = metadata;
    this.storage = storage;
    this.#caches = caches;
    const { 'format-version': version, 'current-snapshot-id': current = null } = metadata;
    if (version !== 2) throw unfit(name, `has Iceberg's format ${version}, and firn writes format 2`);
    this.#requireUnpartitioned(metadata['default-spec-id']);
    const schema = metadata.schemas.find((each) => each['schema-id'] === metadata['current-schema-id']);
    this.snapshot = metadata.snapshots.find((each) => each['snapshot-id'] === current);
    if (!schema || (!this.snapshot && current !== null && current !== -1))
      throw damaged(metadata.location, 'lacks its current schema or snapshot');
    this.schema = schema;
    this.columns = schema.fields.map((field) => {
      const { id, required } = field;
      const type = columnTypeOf(field);
      const kind = typeof field.type === 'string' ? field.type : 'a nested type';
      if (!type) throw unfit(name, `has the column ${field.name}, of ${kind}, which firn cannot write`);
      const fallback = metadata.properties[DEFAULT_PROPERTY + id];
      const constant = CONSTANT.test(fallback ?? '') ? fallback : undefined;
      return { id, required, alias: `f${id}`, name: field.name, type, default: constant };
    });
  }

  get uuid(): string {
    return this.metadata['table-uuid'];
  }

  /** The current snapshot's id, as text. Empty if there is none. */
  get version(): string {
    return String(this.snapshot?.['snapshot-id'] ?? '');
  }

  /** Whether it has the snapshot with that id, current or not. */
  has(version: string | undefined): boolean {
    return this.metadata.snapshots.some((each) => String(each['snapshot-id']) === version);
  }

  /**
   * Whether the current snapshot is known not to descend from the one with that sequence number, which may have
   * expired.
   */
  lacks(sequence: number): boolean {
    const byId = new Map(this.metadata.snapshots.map((each) => [each['snapshot-id'], each]));
    // Parents have lower numbers.
    for (let each = this.snapshot, limit = Number.POSITIVE_INFINITY; each; ) {
      const number = each['sequence-number'] ?? 0;
      if (number <= sequence) return number < sequence;
      if (number >= limit) break;
      [each, limit] = [byId.get(each['parent-snapshot-id'] ?? -1), number];
    }
    return !this.snapshot;
  }

  /** The columns that the table itself declares to identify a row. */
  get key(): Column[] {
    return this.schema['identifier-field-ids'].flatMap((id) => this.columns.filter((each) => each.id === id));
  }

  describe(): ExistingTable {
    const columns = this.columns.map(({ name, type, default: fallback }) => ({ name, type, default: fallback }));
    return { name: this.name, columns, primaryKey: this.key.map(({ name }) => name) };
  }

  /** The same table under other metadata. */
  with(metadata: Partial<Metadata>): IcebergTable {
    return new IcebergTable(this.name, { ...this.metadata, ...metadata }, this.storage, this.#caches);
  }

  /** Where a new file goes. Some catalogs take only the names that Iceberg's own library gives. */
  newUri(folder: 'data' | 'metadata', name: (uuid: string) => string): string {
    const { location, properties } = this.metadata;
    const base = properties[`write.${folder}.path`] ?? `${location.replace(/\/+$/, '')}/${folder}`;
    return `${base.replace(/\/+$/, '')}/${name(randomUUID())}`;
  }

  async files(): Promise<Files> {
    const files = (await this.entries()).map((entry) => entry.data_file);
    const of = (content: number) => files.filter((file) => file.content === content);
    return { data: of(DATA), deletes: of(POSITION_DELETES) };
  }

  /** The live entries of the current snapshot. */
  async entries(): Promise<readonly Entry[]> {
    if (!this.snapshot) return [];
    const [list, known] = [this.snapshot['manifest-list'], this.#caches.listings.get(this.uuid)];
    if (known?.list === list) return known.entries;
    const { manifests, entries } = await this.read(this.snapshot);
    for (const manifest of manifests) this.#requireUnpartitioned(manifest.partition_spec_id);
    for (const { data_file: file } of entries) {
      if (file.content > POSITION_DELETES) throw unfit(this.name, 'has equality deletes from another writer');
      if (file.file_format.toUpperCase() !== 'PARQUET') throw unfit(this.name, `has ${file.file_format} files`);
    }
    this.remember(list, entries);
    return entries;
  }

  remember(list: string, entries: readonly Entry[]): void {
    this.#caches.listings.set(this.uuid, { list, entries });
  }

  /** A snapshot's manifests, and their live entries with all that they inherit. */
  async read(snapshot: Snapshot): Promise<{ manifests: Manifest[]; entries: Entry[] }> {
    const manifests = await this.#decode<Manifest>(snapshot['manifest-list'], 'manifest_path');
    const liveEntriesOf = async (manifest: Manifest) => {
      const { manifest_path: path, manifest_length: length, sequence_number: sequence = 0 } = manifest;
      const live = (await this.#decode<Entry>(path, 'data_file', length)).filter(({ status }) => status !== DELETED);
      return live.map((entry) => ({
        status: entry.status,
        snapshot_id: entry.snapshot_id ?? manifest.added_snapshot_id,
        sequence_number: entry.sequence_number ?? sequence,
        file_sequence_number: entry.file_sequence_number ?? sequence,
        data_file: { ...entry.data_file, content: entry.data_file.content ?? DATA },
      }));
    };
    const entries = await pMap(manifests, liveEntriesOf, { concurrency: REQUESTS_AT_ONCE });
    // A list that is cut after its header is still Avro, and would pass for an empty table.
    if (manifests.length === 0 && Number(snapshot.summary['total-data-files']) > 0)
      throw damaged(snapshot['manifest-list'], 'is cut short');
    return { manifests, entries: entries.flat() };
  }

  async #decode<T extends object>(uri: string, mark: keyof T, length?: number): Promise<T[]> {
    const bytes = await this.storage.read(uri);
    try {
      if (length !== undefined && bytes.length !== length) throw new Error(`it should have ${length} bytes`);
      const records = await this.#caches.avro.decodeFile<T>(bytes);
      if (records.some((record) => !record[mark])) throw new Error(`it has no ${String(mark)}`);
      return records;
    } catch (error) {
      throw error instanceof FirnError ? error : damaged(uri, `cannot be read: ${messageOf(error).slice(0, 200)}`);
    }
  }

  #requireUnpartitioned(id: number): void {
    if (this.metadata['partition-specs'].some((spec) => spec['spec-id'] === id && spec.fields.length > 0))
      throw unfit(this.name, 'is partitioned, and firn writes only tables that are not');
  }
}
