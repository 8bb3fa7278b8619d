import type { ConnectField } from '../formats/connect-types.ts';
import { RecordFault } from '../formats/fault.ts';
import { ByteCache } from '../formats/members.ts';
import { NONE, OBJECT, ROOT, Tape, type Token } from '../formats/tape.ts';

/** Debezium adds it to the keys of tables that share a topic. It is no column. */
const ORIGIN = '__dbz__physicalTableIdentifier';
const OPENING_BRACE = 0x7b;
/** A byte order mark and white space, as Latin-1. */
const LEAD = /^(\xef\xbb\xbf)?[ \t\r\n]*/;

/** What the keys of one table's messages have in common. */
export interface KeyShape {
  readonly columns: readonly string[];
  readonly schema: ConnectField | undefined;
  /** Tells apart the tables of one topic, as far as their keys can. */
  readonly signature: string;
}

/** Reads message keys that are JSON objects of key columns, with or without Kafka Connect's envelope. */
export class KeyParser {
  readonly #tape = new Tape();
  readonly #schemas = new ByteCache(4096, (tape, token): ConnectField => JSON.parse(tape.text(token)));
  readonly #shapes = new Map<ConnectField | undefined, Map<string, KeyShape>>();
  #members: Token[] = [];

  /** Undefined for any other key, such as GoldenGate's, which joins the values into one text. */
  read(key: Buffer, given: ConnectField | undefined): KeyShape | undefined {
    const tape = this.#tape;
    const start = key[0] === OPENING_BRACE ? 0 : (LEAD.exec(key.toString('latin1', 0, 64))?.[0].length ?? 0);
    if (key[start] !== OPENING_BRACE) return undefined;
    try {
      if (tape.space(tape.parse(key, start, key.length)) < key.length) return undefined;
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      // A GoldenGate key may begin with a brace. Only a member name after it shows that JSON was meant.
      if (!/^\{\s*"/.test(key.toString('latin1', start, start + 64))) return undefined;
      throw new RecordFault(fault.message.replace('The record', 'The message key'));
    }
    let [members, schema] = [membersOf(tape, ROOT), given];
    if (!given && members.size === 2 && members.has('schema') && members.has('payload')) {
      const stated = members.get('schema') ?? NONE;
      if (tape.kind(stated) === OBJECT) schema = this.#schemas.get(tape, stated);
      members = membersOf(tape, members.get('payload') ?? NONE);
    }
    const origin = tape.optional(members.get(ORIGIN) ?? NONE);
    members.delete(ORIGIN);
    this.#members = [...members.values()];
    if (members.size === 0) return undefined;

    const columns = [...members.keys()];
    const signature = JSON.stringify(origin === undefined ? columns : [origin, columns]);
    const shapes = this.#shapes.get(schema) ?? new Map<string, KeyShape>();
    let shape = shapes.get(signature);
    if (!shape) {
      const fields = Array.isArray(schema?.fields) ? schema.fields.filter((each) => each?.field !== ORIGIN) : undefined;
      shape = { columns, schema: fields && { type: 'struct', fields }, signature };
      this.#shapes.set(schema, shapes.set(signature, shape));
    }
    return shape;
  }

  /** The columns of the key last read, as a JSON object. */
  row(): Buffer {
    const tape = this.#tape;
    const parts = this.#members.flatMap((member, index) => {
      const quote = tape.isString(member) ? 1 : 0;
      const label = Buffer.from(`${index > 0 ? ',' : '{'}${JSON.stringify(tape.name(member))}:`);
      return [label, tape.bytes.subarray(tape.start(member) - quote, tape.end(member) + quote)];
    });
    return Buffer.concat([...parts, Buffer.from('}')]);
  }
}

function membersOf(tape: Tape, object: Token): Map<string, Token> {
  const members = new Map<string, Token>();
  if (tape.kind(object) !== OBJECT) return members;
  for (let member = tape.first(object); member < tape.next(object); member = tape.next(member)) {
    members.set(tape.name(member), member);
  }
  return members;
}
