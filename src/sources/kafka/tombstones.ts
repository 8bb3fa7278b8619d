import type { State, StateEntry } from '../../core/event.ts';
import type { SourceName, Table } from '../../core/table.ts';
import { type RowSchema, rowSchemaOf } from '../formats/connect-schema.ts';
import { RecordFault } from '../formats/fault.ts';
import { JsonDecoder } from '../formats/json-decoder.ts';
import type { Decoded, DecoderSettings, RecordContext } from '../formats/record.ts';
import type { KeyShape } from './keys.ts';

const SKIP_FIX = 'Delete the row in the target, and set the tombstone aside with firn skip.';

/** A table whose changes have come with keys of one shape. */
interface Owner extends SourceName {
  /** A key column's JSON, such as a count of days, means nothing without its schema. */
  readonly encoded?: true;
}

/**
 * Compaction keeps only the last message of a key, so a delete may survive as its tombstone alone. That names no
 * table, and the changes that did may be gone too. So the tables of each topic are kept in the target.
 */
export class Tombstones {
  readonly #state: State;
  readonly #owners = new Map<string, Owner[]>();
  readonly #met = new Map<KeyShape, Map<string, Set<SourceName>>>();
  readonly #unsent: StateEntry[];
  /** Its tables have only key columns, so it is not the decoder of the changes. */
  readonly #decoder: JsonDecoder;
  readonly #schemas = new WeakMap<KeyShape, RowSchema | undefined>();
  readonly #fragments = new WeakMap<Table, Table>();

  /** Notes are added to `unsent`, to go with the next commit. */
  constructor(settings: DecoderSettings, unsent: StateEntry[]) {
    this.#state = settings.state ?? new Map();
    this.#unsent = unsent;
    this.#decoder = new JsonDecoder(settings);
  }

  /** Unwanted tables count too, or their tombstones could pass for those of a wanted one. */
  learn(topic: string, shape: KeyShape, name: SourceName, table: Table | undefined): void {
    if (this.#met.get(shape)?.get(topic)?.has(name)) return;
    const topics = this.#met.get(shape) ?? new Map<string, Set<SourceName>>();
    this.#met.set(shape, topics.set(topic, (topics.get(topic) ?? new Set<SourceName>()).add(name)));

    const owners = this.#ownersOf(topic, shape);
    const keyColumns = table?.columns.filter((column) => shape.columns.includes(column.name)) ?? [];
    const encoded = keyColumns.some(({ inferred, type }) => !inferred && !/^(integer|text|boolean)$/.test(type.kind));
    const at = owners.findIndex(
      (each) => each.catalog === name.catalog && each.schema === name.schema && each.name === name.name,
    );
    if (at >= 0 && (owners[at]?.encoded || !encoded)) return;
    owners[at < 0 ? owners.length : at] = encoded ? { ...name, encoded } : name;
    this.#unsent.push({ kind: 'state', key: noteOf(topic, shape), value: JSON.stringify(owners) });
  }

  /** The delete that a tombstone stands for. Undefined if no change of its table has ever come. */
  decode(topic: string, shape: KeyShape | undefined, row: () => Buffer, context: RecordContext): Decoded | undefined {
    if (!shape)
      throw new RecordFault('The tombstone follows no delete, and its key names no columns', undefined, SKIP_FIX);
    const [owner, another] = this.#ownersOf(topic, shape);
    if (!owner) return undefined;
    if (another)
      throw new RecordFault(
        'The tombstone follows no delete, and its key fits several tables of the topic',
        undefined,
        SKIP_FIX,
      );
    if (owner.encoded && !shape.schema) {
      const fix = `${SKIP_FIX} Give keys the converter settings that values have.`;
      throw new RecordFault(
        'The tombstone follows no delete, and its key cannot be read without a schema',
        undefined,
        fix,
      );
    }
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

  #fragmentOf(table: Table): Table {
    if (!this.#fragments.has(table)) this.#fragments.set(table, { ...table, shape: 'fragment' });
    return this.#fragments.get(table) as Table;
  }

  #ownersOf(topic: string, shape: KeyShape): Owner[] {
    const note = noteOf(topic, shape);
    if (!this.#owners.has(note)) this.#owners.set(note, JSON.parse(this.#state.get(note) ?? '[]'));
    return this.#owners.get(note) as Owner[];
  }
}

function noteOf(topic: string, { signature }: KeyShape): string {
  return `kafka:tables:${topic}:${signature}`;
}
