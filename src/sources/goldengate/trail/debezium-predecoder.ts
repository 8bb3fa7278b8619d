import { silentLog } from '../../../core/log.ts';
import { DeclaredColumns, type RowSchema } from '../../formats/connect-schema.ts';
import type { DebeziumTable, SettledDebeziumTable } from '../../formats/debezium.ts';
import { digest } from '../../formats/digest.ts';
import { RecordFault } from '../../formats/fault.ts';
import { JsonDecoder } from '../../formats/json-decoder.ts';
import type { ColumnBinder } from '../../formats/row.ts';
import { SettledColumns } from '../../formats/settled-columns.ts';
import { isSameName } from '../../formats/table-name.ts';
import type { DebeziumChanges, DebeziumInput, PredecodedChange } from './debezium-predecoded.ts';
import { forEachLine } from './lines.ts';
import { ImagePacker } from './packed-images.ts';
import { TAIL_BYTES } from './read-buffer.ts';

const NO_CONTEXT = { file: '', offset: null };

/**
 * Decodes the lines of a chunk that are Debezium changes within what is known of their tables. It uses the same decoder
 * as the main thread, with tables that refuse to learn. Every other line is left out, for the main thread.
 */
export function predecodeDebezium(bytes: Buffer, { tables, placeholder, schemaless }: DebeziumInput): DebeziumChanges {
  const selection = { table: () => false, column: () => true };
  const state = new Map(tables.flatMap(({ textColumns }) => (textColumns ? [textColumns] : [])));
  const decoder = new JsonDecoder({ selection, log: silentLog, state, placeholder, schemaless }, (name) => {
    const settled = tables.find(({ columns }) => isSameName(columns.name, name));
    return settled && fixedTable(settled);
  });
  const changes: PredecodedChange[] = [];
  const packer = new ImagePacker();
  let hasLearned = false;

  forEachLine(bytes, (start, lineEnd) => {
    const end = decoder.json.parse(bytes, start, lineEnd);
    const { event, table: name, schema, stateEntry, ...envelope } = decoder.decodeParsed(NO_CONTEXT);
    hasLearned ||= stateEntry !== undefined;
    // The second half of a key change needs the record before it.
    if (hasLearned || !event || !('after' in event) || envelope.orphaned) return;
    const table = tables.findIndex(({ columns }) => columns.name === name);
    if (table < 0 || event.invalidValues || event.invalidBefore) return;
    const tailDigest = digest(decoder.json.view, end - TAIL_BYTES, end);
    changes.push({ length: end - start, tailDigest, table, envelope });
    packer.add(start, event);
  });
  return { changes, images: packer.finish() };
}

function fixedTable({ columns: settled, schemaText, declaredKeys }: SettledDebeziumTable): DebeziumTable {
  let binder: ColumnBinder | undefined;
  return {
    name: settled.name,
    wanted: true,
    keys: declaredKeys,
    forgetColumns() {},
    settled: () => undefined,
    binder(schema) {
      if (schema?.text !== schemaText) throw unsettling();
      binder ??= schema ? declaredBinder(settled, schema) : inferredBinder(settled);
      return binder;
    },
  };
}

const unsettling = () => new RecordFault('The record changes what is known of its table');

function declaredBinder({ name }: SettledDebeziumTable['columns'], schema: RowSchema): ColumnBinder {
  const columns = new DeclaredColumns(name, schema, { wholeRows: true });
  return {
    load(json, rows) {
      const binding = columns.load(json, rows);
      if (binding.ids.length > schema.columns.length) throw unsettling();
      return binding;
    },
  };
}

function inferredBinder(settled: SettledDebeziumTable['columns']): ColumnBinder {
  const columns = new SettledColumns(settled, true);
  return {
    load(json, rows) {
      if (!columns.load(json, rows)) throw unsettling();
      return columns.binding;
    },
  };
}
