import type { LiveColumn } from './catalog.ts';
import type { PostgresDefinition } from './definition.ts';
import type { RelationColumn } from './pgoutput.ts';
import { precedes } from './position.ts';

const MOST_DROPPED = 12;

/**
 * Works out the column numbers of a Relation message that was sent in transaction `xid`, some time between `known` and
 * the `live` catalog. Undefined if more than one history fits.
 *
 * Columns come in number order, are only ever added at the end, and never return once dropped. So the one open question
 * is which of those that are dropped by now still existed.
 */
export function attnumsOf(
  sent: readonly RelationColumn[],
  xid: number,
  known: Pick<PostgresDefinition, 'columns' | 'width'>,
  live: { readonly published: readonly LiveColumn[]; readonly all: readonly LiveColumn[] },
): number[] | undefined {
  const before = new Map(known.columns.map((column) => [column.num, column]));
  const dropped = live.all.filter((column) => column.dropped && (before.has(column.num) || column.num > known.width));
  if (dropped.length > MOST_DROPPED) return undefined;

  const fitting: LiveColumn[][] = [];
  for (let choice = 0; choice < 2 ** dropped.length; choice++) {
    const columns = [...live.published, ...dropped.filter((_, bit) => choice & (1 << bit))];
    columns.sort((a, b) => a.num - b.num);
    const notYetAdded = columns.splice(sent.length);
    if (columns.length === sent.length && notYetAdded.every((each) => each.num > known.width && !each.dropped)) {
      fitting.push(columns);
    }
  }

  if (fitting.length === 1) return fitting[0]?.map(({ num }) => num);

  // Names and types can mislead, as they can be reused. Transaction ids are handed out before any lock is taken, so a
  // writer that waited for the DDL looks older than it. So they may rule a history out, but never choose one.
  const looksAgree = (columns: LiveColumn[]) =>
    columns.every((column, index) => {
      const [given, old] = [sent[index] as RelationColumn, before.get(column.num)];
      const states = old ? [column, old] : [column];
      const isTyped = states.some(({ type, modifier }) => type === given.type && modifier === given.modifier);
      return (isTyped && states.some(({ name }) => name === given.name)) || (column.dropped && !old);
    });
  const timesAgree = (columns: LiveColumn[]) =>
    dropped.every((column) => {
      if (columns.includes(column)) return precedes(xid, column.version);
      return precedes(column.version, xid) || column.num > Math.max(known.width, columns.at(-1)?.num ?? 0);
    });
  const [likely, rival] = fitting.filter(looksAgree);
  return likely && !rival && timesAgree(likely) ? likely.map(({ num }) => num) : undefined;
}
