/** The SQL names that `orderedLog` works with. */
export interface MoveNames {
  /** The log table, and its own names for three columns. */
  readonly table: string;
  readonly own: { readonly operation: string; readonly sequence: string; readonly committedAt: string };
  /** Columns of the relation `"rows"`. */
  readonly key: string;
  readonly seq: string;
  readonly time: string;
}

/**
 * The common table expressions that make `"log"` of `"rows"`: each row once, with `"order"` for its turn on its key.
 *
 * A key change is a `d` and the `c` right after it. In `UPDATE t SET id = id + 1`, a row may move onto a key before the
 * row that has the key moves off it. That `d` is the earlier row's, so it gets its turn before the `c`.
 */
export function orderedLog({ table, own, key, seq, time }: MoveNames): string[] {
  const byKey = `OVER (PARTITION BY ${key} ORDER BY ${seq})`;
  const moves = [
    `SELECT DISTINCT d.${own.sequence} AS "from", c.${own.sequence} AS "to" FROM ${table} AS d`,
    `JOIN ${table} AS c ON c.${own.sequence} = d.${own.sequence} + 1`,
    `WHERE d.${own.operation} = 'd' AND c.${own.operation} = 'c' AND c.${own.committedAt} IS NOT DISTINCT FROM d.${own.committedAt}`,
  ];
  const marked = [
    `SELECT o.*, CASE WHEN f."from" IS NOT NULL THEN -1 WHEN t."to" IS NOT NULL THEN 1 ELSE 0 END AS "step" FROM "once" AS o`,
    `LEFT JOIN "moves" AS f ON f."from" = o.${seq} LEFT JOIN "moves" AS t ON t."to" = o.${seq}`,
  ];
  const meets = (neighbour: 'LAG' | 'LEAD', step: number) =>
    `("step" = ${step} AND ${neighbour}("step") ${byKey} = ${-step} AND ${neighbour}(${time}) ${byKey} IS NOT DISTINCT FROM ${time})`;
  // A move onto a key and a move off it, in one transaction, leave the key as full or as empty as it was.
  const paired = `COALESCE(${meets('LEAD', 1)} OR ${meets('LAG', -1)}, FALSE)`;
  const last = (condition: string) => `MAX(CASE WHEN ${condition} THEN ${seq} END) ${byKey}`;
  const wasTaken = `${last(`NOT "paired" AND "op" <> 'd'`)} = ${last('NOT "paired"')}`;
  const order = `CASE WHEN "paired" AND "step" = -1 AND ${wasTaken} THEN 2 * "previous" - 1 ELSE 2 * ${seq} END`;
  return [
    `"once" AS (SELECT * FROM "rows" QUALIFY ROW_NUMBER() OVER (PARTITION BY ${seq} ORDER BY ${seq}) = 1)`,
    `"moves" AS (${moves.join(' ')})`,
    `"marked" AS (${marked.join(' ')})`,
    `"pairs" AS (SELECT *, ${paired} AS "paired", LAG(${seq}) ${byKey} AS "previous" FROM "marked")`,
    `"log" AS (SELECT *, ${order} AS "order" FROM "pairs")`,
  ];
}
