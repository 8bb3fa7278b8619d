import { randomInt } from 'node:crypto';
import { mapConcurrent } from '../../core/concurrency.ts';
import { encodeFile } from './avro.ts';
import {
  ADDED,
  bytesIn,
  DATA,
  DELETED,
  type Entry,
  EXISTING,
  MANIFEST,
  MANIFEST_LIST,
  POSITION_DELETES,
  rowsIn,
  type TableFile,
} from './manifest.ts';
import type { Update } from './metadata.ts';
import type { IcebergTable } from './table.ts';

/** The files that a snapshot gains and loses. Those it gains are in the storage already. */
export interface Edit {
  readonly adds: readonly TableFile[];
  readonly removes: 'all' | readonly TableFile[];
  /** The rows stay the same. */
  readonly replaces?: boolean;
  readonly summary?: Readonly<Record<string, string>>;
  readonly properties?: Readonly<Record<string, string>>;
}

/** A snapshot whose manifests are written, and which can be committed for as long as the table has no other. */
export interface Proposal extends Update {
  readonly table: IcebergTable;
  /** What `IcebergTable.version` will be. */
  readonly version: string;
  /** The URIs of its manifests, and of the files that it adds. */
  readonly uris: readonly string[];
}

type Write = (uri: string, bytes: Buffer) => Promise<void>;

interface DraftSnapshot {
  readonly table: IcebergTable;
  readonly id: number;
  readonly sequence: number;
  readonly entries: readonly Entry[];
}

/** The requirements of a commit that must fail if the table has been replaced, or has a new snapshot. */
export const isUnchanged = (table: IcebergTable): object[] => [
  { type: 'assert-table-uuid', uuid: table.uuid },
  { type: 'assert-ref-snapshot-id', ref: 'main', 'snapshot-id': table.snapshot?.['snapshot-id'] ?? null },
];

export const nextSequence = ({ metadata }: IcebergTable): number => metadata['last-sequence-number'] + 1;

/** Each snapshot gets one manifest of data files and one of delete files, so that manifests never need merging. */
export async function propose(table: IcebergTable, edit: Edit, now: number, write: Write): Promise<Proposal> {
  const { schema, snapshot: parent } = table;
  const id = randomInt(1, 2 ** 48);
  const sequence = nextSequence(table);
  const draft = { table, id, sequence, entries: await entriesAfter(table, edit, id, sequence) };
  const { entries } = draft;
  const contents = [DATA, POSITION_DELETES].filter((each) =>
    entries.some(({ data_file }) => data_file.content === each),
  );
  const manifests = await mapConcurrent(contents, 2, (content) => writeManifest(draft, content, write));
  const list = table.newUri('metadata', (uuid) => `snap-${id}-1-${uuid}.avro`);
  const header = {
    'snapshot-id': String(id),
    'parent-snapshot-id': table.version || 'null',
    'sequence-number': String(sequence),
    'format-version': '2',
  };
  await write(list, await encodeFile(MANIFEST_LIST, header, manifests));
  table.remember(
    list,
    entries.filter(({ status }) => status !== DELETED),
  );

  const snapshot = {
    'snapshot-id': id,
    'parent-snapshot-id': parent?.['snapshot-id'],
    'sequence-number': sequence,
    'timestamp-ms': Math.max(now, (parent?.['timestamp-ms'] ?? 0) + 1),
    'manifest-list': list,
    'schema-id': schema['schema-id'],
    summary: { ...summaryOf(entries, edit.replaces), ...edit.summary },
  };
  return {
    table,
    version: String(id),
    requirements: isUnchanged(table),
    updates: [
      { action: 'add-snapshot', snapshot },
      { action: 'set-snapshot-ref', 'ref-name': 'main', type: 'branch', 'snapshot-id': id },
      ...(edit.properties ? [{ action: 'set-properties', updates: edit.properties }] : []),
    ],
    uris: [list, ...manifests.map((each) => each.manifest_path), ...edit.adds.map((file) => file.file_path)],
  };
}

/** The manifest entries of a new snapshot: the added files, and the current ones marked as existing or deleted. */
async function entriesAfter(table: IcebergTable, edit: Edit, id: number, sequence: number): Promise<Entry[]> {
  const removed = edit.removes === 'all' ? undefined : new Set(edit.removes.map((file) => file.file_path));
  const stays = (entry: Entry) => removed !== undefined && !removed.has(entry.data_file.file_path);
  const added = { status: ADDED, snapshot_id: id, sequence_number: sequence, file_sequence_number: sequence };
  return [
    ...edit.adds.map((file) => ({ ...added, data_file: file })),
    ...(await table.entries()).map((entry) =>
      stays(entry) ? { ...entry, status: EXISTING } : { ...entry, status: DELETED, snapshot_id: id },
    ),
  ];
}

function filesIn(entries: readonly Entry[], content: number, ...statuses: number[]): TableFile[] {
  return entries.flatMap(({ status, data_file: file }) =>
    file.content === content && statuses.includes(status) ? file : [],
  );
}

/** Writes the manifest of a snapshot's data files or of its delete files. Returns its row of the manifest list. */
async function writeManifest({ table, id, sequence, entries }: DraftSnapshot, content: number, write: Write) {
  const { metadata, schema } = table;
  const own = entries.filter((entry) => entry.data_file.content === content);
  const header = {
    schema: JSON.stringify({ type: 'struct', ...schema }),
    'schema-id': String(schema['schema-id']),
    'partition-spec': '[]',
    'partition-spec-id': String(metadata['default-spec-id']),
    'format-version': '2',
    content: content === DATA ? 'data' : 'deletes',
  };
  const uri = table.newUri('metadata', (uuid) => `${uuid}-m0.avro`);
  const bytes = await encodeFile(MANIFEST, header, own);
  await write(uri, bytes);
  const counts = Object.entries({ added: ADDED, existing: EXISTING, deleted: DELETED }).flatMap(([name, status]) => [
    [`${name}_files_count`, filesIn(own, content, status).length],
    [`${name}_rows_count`, rowsIn(filesIn(own, content, status))],
  ]);
  const live = own.filter(({ status }) => status !== DELETED);
  return {
    manifest_path: uri,
    manifest_length: bytes.length,
    partition_spec_id: metadata['default-spec-id'],
    content,
    sequence_number: sequence,
    min_sequence_number: live.reduce((least, entry) => Math.min(least, entry.sequence_number ?? least), sequence),
    added_snapshot_id: id,
    ...(Object.fromEntries(counts) as object),
  };
}

function summaryOf(entries: readonly Entry[], replaces = false) {
  const files = (content: number, ...statuses: number[]) => filesIn(entries, content, ...statuses);
  const [data, deletes] = [files(DATA, ADDED, EXISTING), files(POSITION_DELETES, ADDED, EXISTING)];
  const counts = {
    'added-data-files': files(DATA, ADDED).length,
    'added-records': rowsIn(files(DATA, ADDED)),
    'deleted-data-files': files(DATA, DELETED).length,
    'deleted-records': rowsIn(files(DATA, DELETED)),
    'added-delete-files': files(POSITION_DELETES, ADDED).length,
    'added-position-deletes': rowsIn(files(POSITION_DELETES, ADDED)),
    'removed-delete-files': files(POSITION_DELETES, DELETED).length,
    'total-data-files': data.length,
    'total-records': rowsIn(data),
    'total-delete-files': deletes.length,
    'total-position-deletes': rowsIn(deletes),
    'total-equality-deletes': 0,
    'total-files-size': bytesIn([...data, ...deletes]),
  };
  const removesRows = counts['deleted-data-files'] + counts['added-delete-files'] > 0;
  const changes = counts['added-data-files'] > 0 ? 'overwrite' : 'delete';
  return {
    operation: replaces ? 'replace' : removesRows ? changes : 'append',
    ...Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, String(count)])),
  };
}
