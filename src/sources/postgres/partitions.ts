import { groupBy } from '../../core/group-by.ts';
import { joined, outside, type Part } from '../database/partitions.ts';
import type { LiveTable } from './catalog.ts';
import type { PostgresDefinition } from './definition.ts';
import { type Period, readPeriod, rowsOfPeriod, rowsOfPeriods } from './partition-periods.ts';
import type { PostgresSession } from './session.ts';
import { OID } from './types.ts';

/** A column of a partition key. */
interface KeyColumn {
  readonly name: string;
  /** It is a text that sorts by its bytes, in the key and by itself. */
  readonly bytewise: boolean;
}

/** A partitioned table, or a partition at any level. */
interface TreeNode {
  readonly id: number;
  readonly parent: number;
  /** As in its definition, from `FOR VALUES` or `DEFAULT` on. */
  readonly bound: string | null;
  /** By which it is partitioned. Null stands for an expression, or a text whose collation makes two texts equal. */
  readonly columns: readonly (KeyColumn | null)[] | null;
  readonly hasExpression: boolean | null;
}

/** A node with the period of a time by which it is partitioned, if it is. */
type Level = TreeNode & { readonly period?: Period };

/** A constant's text, or one of the words MINVALUE, MAXVALUE and NULL. */
type Datum = string | { readonly word: string };

const EVERY_ROW: Part = [];
const QUOTED = "'(?:[^']|'')*'";
const LIST = `((?:${QUOTED}|[^')])*)`;
const RANGE_BOUND = new RegExp(`^FOR VALUES FROM \\(${LIST}\\) TO \\(${LIST}\\)$`);
const LIST_BOUND = new RegExp(`^FOR VALUES IN \\(${LIST}\\)$`);
const HASH_BOUND = /^FOR VALUES WITH \(modulus (\d+)/;

/** Whether the collation with the alias `c` is C or POSIX, or is the database's and that is. */
const IS_BYTEWISE = `(c.collname IN ('C', 'POSIX', 'ucs_basic', 'pg_c_utf8') AND c.collnamespace = 'pg_catalog'::regnamespace
  OR c.collprovider = 'd' AND (SELECT datcollate IN ('C', 'POSIX') AND coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') = 'c'
    FROM pg_database d WHERE datname = current_database()))`;

/**
 * The rows that upkeep leaves in doubt, given the leaves that it has not touched. Those of the partitions that are gone
 * are a part of their own, as the source then has none of them, and writes none.
 */
export async function partsInDoubt(
  session: PostgresSession,
  known: PostgresDefinition,
  table: LiveTable,
  untouched: ReadonlySet<number>,
): Promise<Part[]> {
  const levels = await readLevels(session, table);
  const present = new Set(table.leaves.map(({ id }) => id));
  const [all, gone] = [rowsOutside(levels, untouched), rowsOutside(levels, present)];
  const isAnyGone = Object.keys(known.marks.storage).some((id) => !present.has(Number(id)));
  if (!isAnyGone || gone.length === 0 || untouched.size === present.size) return [all];
  return [gone, [...all, { kind: 'outside', part: gone }]];
}

async function readLevels(session: PostgresSession, table: LiveTable): Promise<Level[]> {
  // With no table given, `pg_get_expr` takes no lock.
  const nodes = await session.query<TreeNode>(`
    WITH RECURSIVE tree(id, parent) AS (
      SELECT ${table.id}::oid, 0::oid UNION ALL SELECT inhrelid, inhparent FROM tree JOIN pg_inherits ON inhparent = id)
    SELECT id, parent, pg_get_expr(relpartbound, 0) AS bound, partexprs IS NOT NULL AND partnatts = 1 AS "hasExpression",
      (SELECT json_agg(CASE WHEN attname IS NOT NULL AND deterministic IS NOT FALSE
          THEN json_build_object('name', attname, 'bytewise', atttypid IN (${OID.text}, ${OID.varchar}) AND bytewise)
          END ORDER BY place)
        FROM unnest(partattrs::int2[], partcollation::oid[]) WITH ORDINALITY key(num, ordering, place)
        LEFT JOIN pg_attribute ON attrelid = id AND attnum = num,
        LATERAL (SELECT bool_and(collisdeterministic) AS deterministic, bool_and(${IS_BYTEWISE}) AS bytewise
          FROM pg_collation c WHERE c.oid IN (ordering, attcollation)) collations) AS columns
    FROM tree JOIN pg_class r ON r.oid = id LEFT JOIN pg_partitioned_table ON partrelid = id`);
  const levels: Level[] = [];
  for (const node of nodes)
    levels.push(node.hasExpression ? { ...node, period: await readPeriod(session, node.id, table) } : node);
  return levels;
}

/** The rows of a partitioned table that may lie outside these leaves. */
function rowsOutside(levels: readonly Level[], leaves: ReadonlySet<number>): Part {
  const childrenOf = groupBy(levels, ({ parent }) => parent);

  /** Of the rows that reach a node, some that are certain to go to one of `leaves`. */
  const partsOf = ({ id, columns, period }: Level): Part[] => {
    if (!columns) return leaves.has(id) ? [EVERY_ROW] : [];
    const children = (childrenOf.get(id) ?? []).map((child) => ({ bound: child.bound ?? '', parts: partsOf(child) }));
    // No target can compute the server's hash, so hash partitions count only all together.
    const whole = children.filter(({ parts }) => parts.includes(EVERY_ROW));
    if (coversEveryHash(whole.map(({ bound }) => bound))) return [EVERY_ROW];
    return joined(
      children.flatMap(({ bound, parts }) =>
        rowsWithin(bound, columns, period).flatMap((own) => parts.map((part) => [...own, ...part])),
      ),
    );
  };
  return outside(childrenOf.get(0)?.flatMap(partsOf) ?? []);
}

/** Each modulus is a factor of the largest. */
function coversEveryHash(bounds: readonly string[]): boolean {
  const moduli = bounds.flatMap((bound) => Number(HASH_BOUND.exec(bound)?.[1]) || []);
  const largest = Math.max(...moduli);
  return moduli.reduce((sum, modulus) => sum + largest / modulus, 0) === largest;
}

/** Rows that are certain to be within a bound, which may be fewer than all. */
function rowsWithin(bound: string, columns: readonly (KeyColumn | null)[], period: Period | undefined): Part[] {
  const [, from, to] = RANGE_BOUND.exec(bound) ?? [];
  if (from && to) {
    const [lower, upper] = [datumsIn(from), datumsIn(to)];
    const rows = period
      ? rowsOfPeriods(period, textOf(lower[0]), textOf(upper[0]))
      : rowsBetween(columns, lower, upper);
    return rows ? [rows] : [];
  }
  const [[, list], [column]] = [LIST_BOUND.exec(bound) ?? [], columns];
  const values = datumsIn(list ?? '').flatMap((datum) => textOf(datum) ?? []);
  if (period) return values.map((value) => rowsOfPeriod(period, value)).filter((rows) => rows !== undefined);
  if (!list || !column) return [];
  return [[{ kind: 'values', columns: [column.name], values: values.map((value) => [value]) }]];
}

const textOf = (datum: Datum | undefined) => (typeof datum === 'string' ? datum : undefined);

/** The bounds of a range over several columns compare as rows. */
function rowsBetween(
  [key, ...columns]: readonly (KeyColumn | null)[],
  [least, ...lower]: readonly Datum[],
  [limit, ...upper]: readonly Datum[],
): Part | undefined {
  if (!key) return undefined;
  const [column, from, to] = [key.name, textOf(least), textOf(limit)];
  const range = { kind: 'range', column, from, to, bytewise: key.bytewise || undefined } as const;
  if (from === undefined) return [range];
  const atLeast = { kind: 'values', columns: [column], values: [[from]] } as const;
  const holdsAllAtLeast = lower.every((datum) => typeof datum !== 'string' && datum.word === 'MINVALUE');
  if (from !== to) return holdsAllAtLeast ? [range] : [range, { kind: 'outside', part: [atLeast] }];
  const rest = rowsBetween(columns, lower, upper);
  return rest && [atLeast, ...rest];
}

function datumsIn(list: string): Datum[] {
  return (list.match(new RegExp(`${QUOTED}|[^, ]+`, 'g')) ?? []).map((token) => {
    if (token.startsWith("'")) return token.slice(1, -1).replaceAll("''", "'");
    return /^(MINVALUE|MAXVALUE|NULL)$/.test(token) ? { word: token } : token;
  });
}
