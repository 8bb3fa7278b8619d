import type { StateEntry } from '../../core/event.ts';
import { usesColumn } from '../../core/source.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';
import { formatError } from './errors.ts';
import { RecordFault } from './fault.ts';
import { type JsonIndex, type JsonToken, OBJECT } from './json-index.ts';
import type { DecoderSettings } from './record.ts';
import type { ColumnBinding } from './row.ts';

/** The base64 of a decimal of 38 digits. */
const LONGEST_DECIMAL = 24;
const BASE64 = /^[A-Za-z\d+/]*={0,2}$/;
const VARIABLE_DECIMAL = /^\{\s*"scale"\s*:\s*-?\d+\s*,\s*"value"\s*:/;

/**
 * Refuses a row with no schema that may hold a decimal in Debezium's default encoding. That is its digits in base64, and
 * only the schema says where the point goes. A word such as `Anna` is base64 too, so a column counts as text only once it
 * has held a string that is not.
 */
export class SchemalessCheck {
  readonly #table: SourceName;
  readonly #settings: DecoderSettings;
  readonly #stateKey: string;
  readonly #textColumns: Set<string>;
  #isStored = true;

  constructor(table: SourceName, settings: DecoderSettings) {
    this.#table = table;
    this.#settings = settings;
    this.#stateKey = `debezium:text:${qualifiedName(table)}`;
    this.#textColumns = new Set(JSON.parse(settings.state?.get(this.#stateKey) ?? '[]'));
  }

  /** Checks the new row that `binding` has loaded. Returns a state entry if more columns are now known to be text. */
  check(json: JsonIndex, { table, ids, after }: ColumnBinding): StateEntry | undefined {
    for (const [at, { name }] of table.columns.entries()) {
      if (this.#textColumns.has(name)) continue;
      const token = after.get(ids[at] as number);
      if (isText(json, token)) {
        this.#textColumns.add(name);
        this.#isStored = false;
      } else if (mayBeDecimal(json, token) && usesColumn(this.#settings.selection, this.#table, name)) {
        const message = `The record has no schema, and its column ${name} may hold a decimal or bytes in base64`;
        throw new RecordFault(message, formatError.kind('DEBEZIUM_SCHEMALESS'));
      }
    }
    if (this.#isStored) return undefined;
    this.#isStored = true;
    const [key, value] = this.entry;
    return { kind: 'state', key, value };
  }

  /** The state entry that lists the columns known to be text. */
  get entry(): readonly [key: string, value: string] {
    return [this.#stateKey, JSON.stringify([...this.#textColumns])];
  }

  get isStored(): boolean {
    return this.#isStored;
  }

  resendStateEntry(): void {
    this.#isStored = this.#textColumns.size === 0;
  }
}

function isText(json: JsonIndex, token: JsonToken): boolean {
  if (!json.isString(token)) return false;
  const text = json.text(token);
  return text.length % 4 !== 0 || !BASE64.test(text);
}

/** Takes a value that is not known to be text. */
function mayBeDecimal(json: JsonIndex, token: JsonToken): boolean {
  if (json.kind(token) === OBJECT) return VARIABLE_DECIMAL.test(json.text(token));
  if (!json.isString(token)) return false;
  const { length } = json.text(token);
  return length > 0 && length <= LONGEST_DECIMAL;
}
