/**
 * An enum or a reg* value is stored as an oid, and spelled by the name that its object has at the time. So a rename
 * changes rows with no write. firn notes the names that a table's rows have shown, and checks them against the catalog.
 */
import { groupBy } from '../../core/group-by.ts';
import { arrayToJson } from './arrays.ts';
import { precedes, sees } from './position.ts';
import { type PostgresSession, quoteText } from './session.ts';
import { type Format, REFERENCE_TYPES } from './types.ts';
import type { Codec } from './values.ts';

/** The object that a name stands for; or, until the catalog has been asked, the transaction that first showed it. */
type NameUse = { readonly oid: number } | { readonly xid: number };

/** By `type=name`. */
export type NameUses = Readonly<Record<string, NameUse>>;

/** Told of each name that a value holds, as a key of `NameUses`. */
export type NameWatch = (key: string) => void;

/** How a reg* value reads that refers to nothing. */
const NO_OBJECT = /^(\d+|-)$/;
const FIELD = /("(?:[^"]|"")*"|[^,]*),/g;
const BOUND = /"(?:[^"]|"")*"|[^,()[\]]+/g;

/** The same codec, which also tells `watch` of the names in each value. */
export function watchingNames(codec: Codec, format: Format, watch: NameWatch): Codec {
  return (writer, data, start, end) => {
    findNames(format, data.toString('utf8', start, end), watch);
    codec(writer, data, start, end);
  };
}

/** Tells `watch` of the names in a value, which is given as PostgreSQL's text. */
export function findNames(format: Format, text: string, watch: NameWatch): void {
  const { element, fields, bounds } = format;
  if (format.enum || (REFERENCE_TYPES.has(format.type) && !NO_OBJECT.test(text))) {
    watch(`${format.type}=${text}`);
  } else if (element) {
    arrayToJson(text, format.delimiter ?? ',', (each) => {
      findNames(element, each, watch);
      return '';
    });
  } else if (fields) {
    for (const [index, [, field]] of [...`${text.slice(1, -1)},`.matchAll(FIELD)].entries()) {
      if (field && fields[index]) findNames(fields[index], unquote(field), watch);
    }
  } else if (bounds && text !== 'empty') {
    const ranges = text.startsWith('{') ? text.slice(1, -1) : text;
    for (const [bound] of ranges.matchAll(BOUND)) findNames(bounds, unquote(bound), watch);
  }
}

function unquote(part: string): string {
  return part.startsWith('"') ? part.slice(1, -1).replace(/(["\\])\1/g, '$1') : part;
}

/** Names that were read under `snapshot`, which is spelled as by `pg_current_snapshot`. */
export function namesAt(snapshot: string, keys: Iterable<string>): NameUses {
  const xid = Number((BigInt(snapshot.split(':')[1] ?? 0) - 1n) & 0xffffffffn);
  return Object.fromEntries([...keys].map((key) => [key, { xid }]));
}

interface NamedObject {
  readonly key: string;
  readonly oid: number;
  /** The transaction that last changed its catalog row. */
  readonly version: number;
}

/** What some names stand for now. */
export class CurrentNames {
  readonly #snapshot: string;
  readonly #objects: ReadonlyMap<string, NamedObject>;

  private constructor(snapshot: string, objects: readonly NamedObject[]) {
    this.#snapshot = snapshot;
    this.#objects = new Map(objects.map((object) => [object.key, object]));
  }

  static async read(session: PostgresSession, tables: readonly NameUses[]): Promise<CurrentNames> {
    const uses = tables.flatMap((names) => Object.entries(names));
    const byType = groupBy(uses, ([key]) => Number.parseInt(key, 10));
    const queries = [...byType].map(([type, ofType]) => objectsSql(type, ofType));
    const { snapshot, objects } = await session.row<{ snapshot: string; objects: NamedObject[] }>(`
      SELECT pg_current_snapshot()::text AS snapshot, coalesce(json_agg(found), '[]') AS objects
      FROM (${queries.join(' UNION ALL ')}) found`);
    return new CurrentNames(snapshot, objects);
  }

  /** The same names with their objects. Undefined if one of them may not read as it did. */
  confirm(names: NameUses): NameUses | undefined {
    const confirmed = { ...names };
    for (const [key, use] of Object.entries(names)) {
      // The object may have been made by a transaction that other sessions cannot see yet.
      if ('xid' in use && !sees(this.#snapshot, use.xid)) continue;
      const object = this.#objects.get(key);
      if (!object || !this.#isSameObject(use, object)) return undefined;
      confirmed[key] = { oid: object.oid };
    }
    return confirmed;
  }

  /** An object that changed after the name was used may have taken that name from another. */
  #isSameObject(use: NameUse, { oid, version }: NamedObject): boolean {
    return 'oid' in use ? use.oid === oid : !(precedes(use.xid, version) && sees(this.#snapshot, version));
  }
}

function objectsSql(type: number, uses: readonly (readonly [string, NameUse])[]): string {
  const reference = REFERENCE_TYPES.get(type);
  const key = `'${type}=' || ${reference ? `oid::${reference.name}::text` : 'enumlabel'}`;
  const oids = uses.flatMap(([, use]) => ('oid' in use ? use.oid : []));
  const unknown = uses.flatMap(([name, use]) => ('xid' in use ? quoteText(name) : []));
  const byName = unknown.length > 0 ? `OR ${key} IN (${unknown})` : '';
  const version = reference?.catalog === 'pg_roles' ? '0' : 'xmin::text::int8';
  return `SELECT ${key} AS key, oid::int8 AS oid, ${version} AS version FROM ${reference?.catalog ?? 'pg_enum'}
    WHERE ${reference ? 'true' : `enumtypid = ${type}`} AND (oid = ANY('{${oids}}') ${byName})`;
}
