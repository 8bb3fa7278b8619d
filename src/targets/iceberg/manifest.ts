import { compile } from './avro.ts';
import type { SnapshotId } from './metadata.ts';

export const [DATA, POSITION_DELETES] = [0, 1];
export const [EXISTING, ADDED, DELETED] = [0, 1, 2];

type ByField<T> = readonly { readonly key: number; readonly value: T }[] | null;

/** A data or delete file, under the names of Iceberg's specification. Another writer's has more, which is kept. */
export interface TableFile {
  readonly content: number;
  readonly file_path: string;
  readonly file_format: string;
  readonly partition: object;
  readonly record_count: number;
  readonly file_size_in_bytes: number;
  readonly value_counts?: ByField<number>;
  readonly null_value_counts?: ByField<number>;
  readonly lower_bounds?: ByField<Buffer>;
  readonly upper_bounds?: ByField<Buffer>;
}

export interface Entry {
  readonly status: number;
  readonly snapshot_id: SnapshotId | null;
  readonly sequence_number: number | null;
  readonly file_sequence_number: number | null;
  readonly data_file: TableFile;
}

/** What firn reads of a row of a manifest list. */
export interface Manifest {
  readonly manifest_path: string;
  readonly manifest_length: number;
  readonly partition_spec_id: number;
  readonly added_snapshot_id: SnapshotId;
  /** Absent from a manifest that was written in format 1. */
  readonly sequence_number?: number;
}

export const statisticOf = <T>(all: ByField<T> | undefined, id: number): T | undefined =>
  all?.find(({ key }) => key === id)?.value;

export const rowsIn = (files: readonly TableFile[]): number => files.reduce((sum, file) => sum + file.record_count, 0);
export const bytesIn = (files: readonly TableFile[]): number =>
  files.reduce((sum, file) => sum + file.file_size_in_bytes, 0);

const must = (id: number, name: string, type: unknown) => ({ name, type, 'field-id': id });
const may = (id: number, name: string, type: unknown) => ({ ...must(id, name, ['null', type]), default: null });
const record = (name: string, ...fields: object[]) => ({ type: 'record', name, fields });
const array = (id: number, items: string) => ({ type: 'array', items, 'element-id': id });
const map = (key: number, type: string) => ({
  type: 'array',
  logicalType: 'map',
  items: record(`k${key}_v${key + 1}`, must(key, 'key', 'int'), must(key + 1, 'value', type)),
});

const FILE = record(
  'r2',
  must(134, 'content', 'int'),
  must(100, 'file_path', 'string'),
  must(101, 'file_format', 'string'),
  must(102, 'partition', record('r102')),
  must(103, 'record_count', 'long'),
  must(104, 'file_size_in_bytes', 'long'),
  may(108, 'column_sizes', map(117, 'long')),
  may(109, 'value_counts', map(119, 'long')),
  may(110, 'null_value_counts', map(121, 'long')),
  may(137, 'nan_value_counts', map(138, 'long')),
  may(125, 'lower_bounds', map(126, 'bytes')),
  may(128, 'upper_bounds', map(129, 'bytes')),
  may(131, 'key_metadata', 'bytes'),
  may(132, 'split_offsets', array(133, 'long')),
  may(135, 'equality_ids', array(136, 'int')),
  may(140, 'sort_order_id', 'int'),
  may(143, 'referenced_data_file', 'string'),
);

const schemaOf = (definition: object) => compile(JSON.stringify(definition));

export const MANIFEST = schemaOf(
  record(
    'manifest_entry',
    must(0, 'status', 'int'),
    may(1, 'snapshot_id', 'long'),
    may(3, 'sequence_number', 'long'),
    may(4, 'file_sequence_number', 'long'),
    must(2, 'data_file', FILE),
  ),
);

export const MANIFEST_LIST = schemaOf(
  record(
    'manifest_file',
    must(500, 'manifest_path', 'string'),
    must(501, 'manifest_length', 'long'),
    must(502, 'partition_spec_id', 'int'),
    must(517, 'content', 'int'),
    must(515, 'sequence_number', 'long'),
    must(516, 'min_sequence_number', 'long'),
    must(503, 'added_snapshot_id', 'long'),
    must(504, 'added_files_count', 'int'),
    must(505, 'existing_files_count', 'int'),
    must(506, 'deleted_files_count', 'int'),
    must(512, 'added_rows_count', 'long'),
    must(513, 'existing_rows_count', 'long'),
    must(514, 'deleted_rows_count', 'long'),
  ),
);

const FILE_TYPE = schemaOf(FILE).type;

/** As the checkpoint stores it. The text has no schema, so another field in `FILE` means another format there. */
export const fileToText = (file: TableFile): string => FILE_TYPE.toBuffer(file).toString('base64');
export const fileFromText = (text: string): TableFile => FILE_TYPE.fromBuffer(Buffer.from(text, 'base64'));
