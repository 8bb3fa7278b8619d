import { createHash } from 'node:crypto';
import { ARRAY, type JsonIndex, type JsonToken, OBJECT, STRING, UNAVAILABLE } from './json-index.ts';

/** What Debezium writes for a large value that an update left unchanged, in the form it takes for each column type. */
export class Placeholder {
  readonly #strings: Set<string>;
  readonly #lengths: Set<number>;
  readonly #nested: Set<string>;
  readonly #longest: number;

  constructor(setting = '__debezium_unavailable_value') {
    const bytes = setting.startsWith('hex:') ? Buffer.from(setting.slice(4), 'hex') : Buffer.from(setting);
    const text = bytes.toString();
    const scalars = [text, bytes.toString('base64'), bytes.toString('hex')];
    const hstore = JSON.stringify({ [text]: text });
    const arrays = [...scalars.map((form) => [form]), [uuidOf(bytes)], [...new Int8Array(bytes)]];
    this.#strings = new Set([...scalars, hstore]);
    this.#lengths = new Set([...this.#strings].map((form) => Buffer.byteLength(form)));
    this.#nested = new Set([hstore, ...arrays.map((form) => JSON.stringify(form))].map(compact));
    // Room for an indented line for each byte.
    this.#longest = bytes.length * 40 + 200;
  }

  /** Marks each placeholder in a row as `UNAVAILABLE`, and says whether there was one. */
  mark(json: JsonIndex, row: JsonToken): boolean {
    if (json.kind(row) !== OBJECT) return false;
    let found = false;
    for (let member = json.first(row); member < json.next(row); member = json.next(member)) {
      if (!this.#matches(json, member)) continue;
      json.setKind(member, UNAVAILABLE);
      found = true;
    }
    return found;
  }

  #matches(json: JsonIndex, token: JsonToken): boolean {
    const kind = json.kind(token);
    const length = json.end(token) - json.start(token);
    if (length > this.#longest || (kind === STRING && !this.#lengths.has(length))) return false;
    if (json.isString(token)) return this.#strings.has(json.text(token));
    return (kind === ARRAY || kind === OBJECT) && this.#nested.has(compact(json.text(token)));
  }
}

function compact(json: string): string {
  return json.replace(/\s/g, '');
}

/** Java's `UUID.nameUUIDFromBytes`. */
function uuidOf(name: Buffer): string {
  const hash = createHash('md5').update(name).digest();
  hash[6] = (hash.readUInt8(6) & 0x0f) | 0x30;
  hash[8] = (hash.readUInt8(8) & 0x3f) | 0x80;
  return hash.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}
