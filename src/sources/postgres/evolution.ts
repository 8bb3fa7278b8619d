import type { Selection } from '../../core/source.ts';
import { losesShape } from './arrays.ts';
import { attnumsOf } from './attnums.ts';
import type { CatalogSnapshot, LiveTable } from './catalog.ts';
import {
  computedColumns,
  type DefinedColumn,
  identityOf,
  inheritanceOf,
  marksOf,
  type PostgresDefinition,
  publishedColumns,
  streamedColumns,
} from './definition.ts';
import { findNames, namesAt } from './names.ts';
import type { Relation } from './pgoutput.ts';
import { readsAlike } from './types.ts';
import { canonical } from './values.ts';

/** A table's next definition, and the defaults that its old rows now show; or why only a new copy will do. */
export type SchemaStep =
  | { readonly next: PostgresDefinition; readonly fills: readonly { readonly num: number; readonly value: string }[] }
  | { readonly reason: string };

/** A table as one catalog snapshot shows it. Take a step with it only if `driftOf` has found nothing. */
export interface CatalogView {
  readonly table: LiveTable;
  readonly catalogSnapshot: CatalogSnapshot;
  readonly selection: Selection;
}

type Shape = Pick<PostgresDefinition, 'key' | 'full' | 'width' | 'primaryKey'> & {
  readonly columns: readonly Pick<DefinedColumn, 'num' | 'name' | 'type' | 'modifier'>[];
};

/** The step to the catalog's definition, once the stream has reached the catalog snapshot. */
export function stepToCatalog(known: PostgresDefinition, view: CatalogView): SchemaStep {
  const { table, catalogSnapshot } = view;
  const columns = publishedColumns(table, catalogSnapshot);
  const shape = {
    columns,
    ...identityOf(table, catalogSnapshot),
    width: table.columns.length,
    primaryKey: table.primaryKey,
  };
  return stepTo(shape, known, view);
}

/** The step to a Relation message. The catalog snapshot may be several changes ahead of it. */
export function stepToRelation(
  known: PostgresDefinition,
  relation: Relation,
  xid: number,
  view: CatalogView,
): SchemaStep {
  const { table, catalogSnapshot } = view;
  const nums = attnumsOf(
    relation.columns,
    xid,
    { ...known, columns: streamedColumns(known) },
    {
      published: publishedColumns(table, catalogSnapshot),
      all: table.columns,
    },
  );
  if (!nums) return { reason: 'its columns were dropped, added or renamed in an order that firn cannot be sure of' };
  const columns = relation.columns.map((column, index) => ({ ...column, num: nums[index] as number }));

  let identity = { key: columns.filter((each) => each.identity).map(({ num }) => num), full: false };
  if (relation.full || table.partitioned) {
    // Here the message does not tell the key, and the catalog does not tell since when its key has held.
    const live = identityOf(table, catalogSnapshot);
    const same = String(live.key) === String(known.key) && (!table.partitioned || live.full === known.full);
    if (!same || table.primaryKey !== known.primaryKey) return { reason: 'its key changed at an unknown point' };
    identity = { key: [...known.key], full: !table.partitioned || live.full };
  } else if (identity.key.length === 0) {
    return { reason: 'it had no replica identity for a while' };
  }
  const width = Math.max(known.width, ...nums);
  return stepTo({ columns, ...identity, width, primaryKey: known.primaryKey }, known, view);
}

/** Whether a Relation message shows no change, as far as can be told without the catalog. */
export function looksUnchanged(known: PostgresDefinition, relation: Relation): boolean {
  const streamed = streamedColumns(known);
  return (
    relation.columns.length === streamed.length &&
    (known.partitioned || relation.full === known.full) &&
    relation.columns.every(({ name, type, modifier, identity }, index) => {
      const column = streamed[index] as DefinedColumn;
      const sameRole = known.partitioned || known.full || identity === known.key.includes(column.num);
      return name === column.name && type === column.type && modifier === column.modifier && sameRole;
    })
  );
}

function stepTo(
  shape: Shape,
  known: PostgresDefinition,
  { table, catalogSnapshot, selection }: CatalogView,
): SchemaStep {
  const columns: DefinedColumn[] = [];
  const fills: { num: number; value: string }[] = [];
  const filledNames: string[] = [];
  const computed = computedColumns(table, catalogSnapshot);
  const taken = computed.find(({ name }) => shape.columns.some((column) => column.name === name));
  if (taken) return { reason: `its generated column ${taken.name} took the name of another` };
  for (const { num, name, type, modifier } of [...shape.columns, ...computed].sort((a, b) => a.num - b.num)) {
    const old = known.columns.find((column) => column.num === num);
    const live = table.columns[num - 1];
    const sameType = old?.type === type;
    const format = sameType && old.modifier === modifier ? old.format : catalogSnapshot.types.format(type, modifier);
    const identifies = shape.key.includes(num);
    const wanted = selection.column(known, name) || identifies;
    const unfilled = old ? old.unfilled : live?.dropped || undefined;
    if (wanted && old) {
      if (!old.wanted) return { reason: `its column ${name} is no longer left out` };
      if (!readsAlike(old.format, format)) return { reason: `the values of its column ${name} took another type` };
    } else if (wanted && live?.defaults.length) {
      if (live.defaults.length > 1) return { reason: `its partitions disagree on the default of ${name}` };
      const [liveFormat, text] = [catalogSnapshot.types.format(live.type, live.modifier), live.defaults[0] as string];
      if (losesShape(text, liveFormat)) return { reason: `the default of ${name} is an array that JSON cannot show` };
      fills.push({ num, value: canonical(liveFormat)(text) });
      findNames(liveFormat, text, (key) => filledNames.push(key));
    }
    if (wanted && unfilled && (identifies || shape.key.length === 0)) {
      return { reason: `its rows were told apart by the column ${name}, whose default is lost` };
    }
    const spellings = sameType && live?.type !== type ? old.spellings : catalogSnapshot.types.spellings(type);
    const generation = computed.find((column) => column.num === num)?.generation ?? undefined;
    columns.push({ num, name, type, modifier, format, wanted, spellings, unfilled, generation });
  }
  const marks = marksOf(table, catalogSnapshot);
  const names = { ...namesAt(catalogSnapshot.snapshot, filledNames), ...known.names };
  return { next: { ...known, ...shape, columns, names, ...inheritanceOf(table, shape.key), marks }, fills };
}
