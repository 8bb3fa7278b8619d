import { formatError } from './errors.ts';
import { RecordFault } from './fault.ts';
import { type JsonIndex, type JsonToken, OBJECT, STRING } from './json-index.ts';

/** The base64 of a decimal of 38 digits. */
const LONGEST_DECIMAL = 24;
const BASE64 = /^[A-Za-z\d+/]+={0,2}$/;
/** Text that is base64 only by chance: a word, a number or a code, with all its letters in one case but the first. */
const ORDINARY_TEXT = /^([A-Z]?[a-z\d]*|[A-Z\d]+)$/;
const VARIABLE_DECIMAL = /^\{\s*"scale"\s*:\s*-?\d+\s*,\s*"value"\s*:/;

/**
 * Throws if a row that came with no schema seems to hold a decimal in Debezium's default encoding. That is its digits in
 * base64, and only the schema says where the point goes.
 */
export function refuseEncodedValues(json: JsonIndex, row: JsonToken): void {
  if (json.kind(row) !== OBJECT) return;
  for (let member = json.first(row); member < json.next(row); member = json.next(member)) {
    if (!seemsEncoded(json, member)) continue;
    const message = `The record has no schema, and its column ${json.name(member)} seems to hold a decimal or bytes in base64`;
    throw new RecordFault(message, formatError.kind('DEBEZIUM_SCHEMALESS'));
  }
}

function seemsEncoded(json: JsonIndex, member: JsonToken): boolean {
  const kind = json.kind(member);
  if (kind === OBJECT) return VARIABLE_DECIMAL.test(json.text(member));
  const length = json.end(member) - json.start(member);
  if (kind !== STRING || length % 4 !== 0 || length > LONGEST_DECIMAL) return false;
  const text = json.text(member);
  return BASE64.test(text) && !ORDINARY_TEXT.test(text);
}
