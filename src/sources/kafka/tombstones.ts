import type { State, StateEntry } from '../../core/event.ts';
import type { SourceName, Table } from '../../core/table.ts';
import { type RowSchema, rowSchemaOf } from '../formats/connect-schema.ts';
import { RecordFault } from '../formats/fault.ts';
import { JsonDecoder } from '../formats/json-decoder.ts';
import type { DecodedRecord, DecoderSettings, RecordContext } from '../formats/record.ts';
import type { KeyShape } from './key-parser.ts';

const SKIP_FIX = 'Delete the row in the target, and set the tombstone aside with firn skip.';

/** A table whose changes have come with keys of one shape. */
interface KeyedTable extends SourceName {
  /** A key column's JSON cannot be read without its schema. A date, for example, is a count of days. */
  readonly encoded?: true;
}

/**
 * Turns tombstones into deletes. Compaction keeps only the last message of a key, so a tombstone may be all that is
 * left of a delete. A tombstone names no table, and the changes that did may be gone too. So the tables of each topic
 * are stored in the target, as state entries.
 */
export class TombstoneDecoder {
  readonly #state: State;
  readonly #owners = new Map<string, KeyedTable[]>();
  readonly #learned = new Map<KeyShape, Map<string, Set<SourceName>>>();
  readonly #pendingState: StateEntry[];
  /** Separate from the decoder of changes, because the tables that it sees have only key columns. */
  readonly #decoder: JsonDecoder;
  readonly #schemas = new WeakMap<KeyShape, RowSchema | undefined>();
  readonly #fragments = new WeakMap<Table, Table>();

  /** New state entries are added to `pendingState`, to go with the next commit. */
  constructor(settings: DecoderSettings, pendingState: StateEntry[]) {
    this.#state = settings.state ?? new Map();
    this.#pendingState = pendingState;
    this.#decoder = new JsonDecoder(settings);
  }

  /**
   * Records that a table's changes come with keys of this shape. Tables that are not selected count too, or their
   * tombstones could be taken for those of a selected one.
   */
  learn(topic: string, shape: KeyShape, name: SourceName, table: Table | undefined): void {
    if (this.#learned.get(shape)?.get(topic)?.has(name)) return;
    const topics = this.#learned.get(shape) ?? new Map<string, Set<SourceName>>();
    this.#learned.set(shape, topics.set(topic, (topics.get(topic) ?? new Set<SourceName>()).add(name)));

    const owners = this.#ownersOf(topic, shape);
    const keyColumns = table?.columns.filter((column) => shape.columns.includes(column.name)) ?? [];
    const encoded = keyColumns.some(({ inferred, type }) => !inferred && !/^(integer|text|boolean)$/.test(type.kind));
    const at = owners.findIndex(
      (each) => each.catalog === name.catalog && each.schema === name.schema && each.name === name.name,
    );
    if (at >= 0 && (owners[at]?.encoded || !encoded)) return;
    owners[at < 0 ? owners.length : at] = encoded ? { ...name, encoded } : name;
    this.#pendingState.push({ kind: 'state', key: stateKeyOf(topic, shape), value: JSON.stringify(owners) });
  }

  /** The delete that a tombstone stands for. Undefined if no change of its table has ever come. */
  decode(
    topic: string,
    shape: KeyShape | undefined,
    row: () => Buffer,
    context: RecordContext,
  ): DecodedRecord | undefined {
    if (!shape) throw unusable('names no columns');
    const owner = this.#ownerOf(topic, shape);
    if (!owner) return undefined;
    if (!this.#schemas.has(shape)) {
      this.#schemas.set(
        shape,
        shape.schema && rowSchemaOf({ type: 'struct', fields: [{ ...shape.schema, field: 'before' }] }),
      );
    }
    const source = JSON.stringify({ db: owner.catalog, schema: owner.schema, table: owner.name });
    const record = Buffer.concat([Buffer.from(`{"op":"d","source":${source},"before":`), row(), Buffer.from('}')]);
    const { file, offset } = context;
    const decoded = this.#decoder.decode(record, {
      file,
      offset,
      keys: shape.columns,
      schema: this.#schemas.get(shape),
    });
    decoded.pairing = undefined;
    if (decoded.event?.kind === 'delete')
      decoded.event = { ...decoded.event, table: this.#fragmentOf(decoded.event.table) };
    return decoded;
  }

  /** The table that a tombstone belongs to. It throws if that is ambiguous, or if the key cannot be read. */
  #ownerOf(topic: string, shape: KeyShape): KeyedTable | undefined {
    const [owner, another] = this.#ownersOf(topic, shape);
    if (another) throw unusable('fits several tables of the topic');
    if (owner?.encoded && !shape.schema)
      throw unusable(
        'cannot be read without a schema',
        `${SKIP_FIX} Give keys the converter settings that values have.`,
      );
    return owner;
  }

  #fragmentOf(table: Table): Table {
    if (!this.#fragments.has(table)) this.#fragments.set(table, { ...table, shape: 'fragment' });
    return this.#fragments.get(table) as Table;
  }

  #ownersOf(topic: string, shape: KeyShape): KeyedTable[] {
    const stateKey = stateKeyOf(topic, shape);
    if (!this.#owners.has(stateKey)) this.#owners.set(stateKey, JSON.parse(this.#state.get(stateKey) ?? '[]'));
    return this.#owners.get(stateKey) as KeyedTable[];
  }
}

function unusable(problem: string, fix = SKIP_FIX): RecordFault {
  return new RecordFault(`The tombstone follows no delete, and its key ${problem}`, undefined, fix);
}

function stateKeyOf(topic: string, { signature }: KeyShape): string {
  return `kafka:tables:${topic}:${signature}`;
}
