import type { ByteReader } from './byte-reader.ts';
import { unknownInput } from './failure.ts';
import { type Json, readJson } from './json.ts';

const [REPLACE, INSERT, REMOVE] = [0, 1, 2];

/** One step of a JSON path: a member, or an element counted from the start or from the end. */
type Leg = { readonly key: string } | { readonly index: number; readonly fromEnd: boolean };

const LEG = /\.("(?:[^"\\]|\\.)*")|\.([^."[]+)|\[(?:(\d+)|last(?: *- *(\d+))?)\]/gy;

/** Applies the differences that MySQL logs for JSON_SET, JSON_REPLACE and JSON_REMOVE. It changes `document`. */
export function patchJson(document: Json, diffs: ByteReader): Json {
  const root = [document];
  while (diffs.remaining > 0) {
    const operation = diffs.uint(1);
    if (operation > REMOVE) throw unknownInput(`a JSON difference of type ${operation}`);
    const legs = legsOf(diffs.text(diffs.lengthEncoded()));
    const value = operation === REMOVE ? '' : readJson(diffs.slice(diffs.lengthEncoded()));
    const { parent, leg } = locate(root, legs);
    applyDiff(operation, parent, leg, value);
  }
  return root[0] ?? mismatch();
}

/** Follows a path to its last leg. `root` holds the document as its only element, so an empty path has a parent too. */
function locate(root: Json[], legs: readonly Leg[]): { parent: Json; leg: Leg } {
  let parent: Json = root;
  let leg: Leg = { index: 0, fromEnd: false };
  for (const next of legs) {
    parent = childOf(parent, leg) ?? mismatch();
    leg = next;
  }
  return { parent, leg };
}

function applyDiff(operation: number, parent: Json, leg: Leg, value: Json): void {
  if (operation !== INSERT && childOf(parent, leg) === undefined) mismatch();
  if ('key' in leg && parent instanceof Map) {
    if (operation === REMOVE) parent.delete(leg.key);
    else setMember(parent, leg.key, value);
  } else if ('index' in leg && Array.isArray(parent)) {
    const index = Math.max(indexOf(parent, leg), 0);
    if (operation === REMOVE) parent.splice(index, 1);
    else parent.splice(index, operation === REPLACE ? 1 : 0, value);
  } else mismatch();
}

function legsOf(path: string): Leg[] {
  const found = [...path.slice(1).matchAll(LEG)];
  if (`$${found.map(([text]) => text).join('')}` !== path) throw unknownInput('a JSON path that firn cannot follow');
  return found.map(([, quoted, plain, index, back]) => {
    const key: string | undefined = quoted ? JSON.parse(quoted) : plain;
    if (key !== undefined) return { key: Buffer.from(key).toString('latin1') };
    return { index: Number(index ?? back ?? 0), fromEnd: index === undefined };
  });
}

function indexOf(array: Json[], leg: Extract<Leg, { index: number }>): number {
  return leg.fromEnd ? array.length - 1 - leg.index : leg.index;
}

function childOf(parent: Json, leg: Leg): Json | undefined {
  if ('key' in leg) return parent instanceof Map ? parent.get(leg.key) : undefined;
  return Array.isArray(parent) ? parent[indexOf(parent, leg)] : undefined;
}

/** The server keeps members in the order of their keys' length, and then of their bytes. */
function setMember(object: Map<string, Json>, key: string, value: Json): void {
  const isLater = (other: string) => other.length > key.length || (other.length === key.length && other > key);
  const later = object.has(key) ? [] : [...object].filter(([other]) => isLater(other));
  for (const [other] of later) object.delete(other);
  object.set(key, value);
  for (const member of later) object.set(...member);
}

function mismatch(): never {
  throw new RangeError('a JSON difference does not fit the value before it');
}
