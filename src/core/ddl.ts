import type { SourceName, ValueType } from './table.ts';

/** One thing that a DDL statement does to the source's tables. */
export type DdlAction =
  | { readonly kind: 'truncate' | 'drop' | 'create'; readonly table: SourceName }
  | { readonly kind: 'rename'; readonly table: SourceName; readonly to: SourceName }
  | { readonly kind: 'alter'; readonly table: SourceName; readonly columns: readonly ColumnChange[] }
  | { readonly kind: 'dropSchema'; readonly schema: string }
  /** It may have changed rows in a way that no record shows. With no `table`, it is not known whose rows. */
  | { readonly kind: 'unsupported'; readonly table?: SourceName; readonly reason: string };

/** Except in `add`, `name` is the column's name before the statement. */
export type ColumnChange =
  /** `value` is what the existing rows get. It is undefined if firn cannot work that out. */
  | { readonly kind: 'add'; readonly name: string; readonly type: ValueType; readonly value: string | null | undefined }
  | { readonly kind: 'drop'; readonly name: string }
  /** `convertedTo` is as in `Column`. */
  | { readonly kind: 'change'; readonly name: string; readonly newName: string; readonly convertedTo?: ValueType };

/** The tables whose set of columns may be another after these actions. */
export function reshapedTables(actions: readonly DdlAction[] = []): SourceName[] {
  return actions.flatMap((action) => {
    if (action.kind === 'rename') return [action.table, action.to];
    return action.kind === 'alter' || action.kind === 'drop' || action.kind === 'create' ? [action.table] : [];
  });
}

const NAME_ID = 'name:';

/**
 * A trail gives its tables and columns no ids, so one that DDL touches gets an id made from the name that it had until
 * then. Records from before the DDL, which are read again after a crash, can so be matched with it.
 */
export function idOfName(name: string): string {
  return NAME_ID + name;
}

/** The name that an id was made from, if `idOfName` made it. */
export function nameOfId(id: string | undefined): string | undefined {
  return id?.startsWith(NAME_ID) ? id.slice(NAME_ID.length) : undefined;
}

const NEW_ID = 'new:';

/** The id of a table or column that is not the one which had its name before. `unique` must be the same in a replay. */
export function newId(unique: string): string {
  return NEW_ID + unique;
}

export function isNewId(id: string | undefined): boolean {
  return id?.startsWith(NEW_ID) ?? false;
}
