import type { State } from '../../core/event.ts';
import type { ColumnRule, Protection } from '../../core/protection.ts';
import { isDocument } from '../../core/table.ts';
import type { MappedColumn, TargetTable } from '../../core/target-table.ts';
import { foreignColumns, ruleForForeign } from './foreign-columns.ts';
import { type FormerNames, NO_FORMER_NAMES, sourceNamesOf, withFormerNames } from './names.ts';

const STATE_PREFIX = 'privacy:table:';
const FORMER_PREFIX = 'privacy:former:';
/** Set once the ledger is kept. Without it, nothing says under which rules the stored values were written. */
const KEPT_KEY = 'privacy:kept';

/**
 * Why a protected column may still hold clear values.
 *
 * - `newRule`: its rule has changed since they were written.
 * - `awaitsCopy`: the same, and the copy that the change causes will replace them.
 * - `unknown`: firn did not see them written under this rule, so only the rows can tell.
 */
export type Doubt = 'newRule' | 'awaitsCopy' | 'unknown';

interface ColumnEntry extends ColumnRule {
  readonly doubt?: Doubt;
}

/** By the key that `keyOf` gives. */
type Entries = Record<string, ColumnEntry>;

export interface ExposedColumn extends ColumnEntry {
  /** Infinite for a column that only the target has. */
  readonly ordinal: number;
  readonly column: MappedColumn;
}

/** Remembers the rule under which each column's values were written, in a state entry for each table that has any rule. */
export class ProtectionLedger {
  readonly #protection: Protection;
  /** By the target table's id. */
  readonly #tables = new Map<string, Readonly<Entries>>();
  /** By the target table's id. They are kept for tables with no rule too, as one may come later. */
  readonly #formerNames = new Map<string, FormerNames>();
  readonly #wasKept: boolean;
  #unsaved = new Map<string, string | null>();

  constructor(protection: Protection, state: State) {
    this.#protection = protection;
    this.#wasKept = state.has(KEPT_KEY);
    if (!this.#wasKept) this.#unsaved.set(KEPT_KEY, 'true');
    for (const [key, value] of state) {
      if (key.startsWith(STATE_PREFIX)) this.#tables.set(key.slice(STATE_PREFIX.length), JSON.parse(value));
      if (key.startsWith(FORMER_PREFIX)) this.#formerNames.set(key.slice(FORMER_PREFIX.length), JSON.parse(value));
    }
  }

  /** At a start: compares a stored table with today's rules. */
  review(table: TargetTable): void {
    this.#rewrite(table, (was, now, column) => {
      if (!this.#wasKept) return now.protection === 'computed' ? undefined : 'unknown';
      return isNewlyProtected(was, now, column) ? 'newRule' : was.doubt;
    });
  }

  /** Follows a table's new definition. `before` is absent if the table is new to firn. */
  follow(table: TargetTable, before: TargetTable | undefined): void {
    if (before) this.#storeFormerNames(table.id, withFormerNames(this.formerNames(table), before, table));
    // The rule for one more source table says nothing of the rows that came from the others.
    const hasNewSource = table.sources.length > Math.max(before?.sources.length ?? 0, 1);
    this.#rewrite(table, (was, now, column, ordinal) => {
      if (!before?.mappedColumns[ordinal]) return !column.owned && now.protection === 'hashed' ? 'unknown' : undefined;
      return was.doubt ?? (!hasNewSource && isNewlyProtected(was, now, column) ? 'unknown' : undefined);
    });
  }

  forget(id: string): void {
    this.#store(id, {});
    this.#storeFormerNames(id, NO_FORMER_NAMES);
  }

  formerNames({ id }: Pick<TargetTable, 'id'>): FormerNames {
    return this.#formerNames.get(id) ?? NO_FORMER_NAMES;
  }

  exposed({ id, mappedColumns }: TargetTable): ExposedColumn[] {
    return mappedColumns.flatMap((column, ordinal) => {
      const entry = this.#tables.get(id)?.[ordinal];
      return entry?.doubt ? [{ ...entry, ordinal, column }] : [];
    });
  }

  /** The same for the columns that only the target has. */
  inherited(table: TargetTable): ExposedColumn[] {
    return foreignColumns(table).flatMap((foreign) => {
      const entry = this.#tables.get(table.id)?.[keyOf(foreign)];
      return entry?.doubt ? [{ ...entry, ...foreign }] : [];
    });
  }

  /** With no `doubt`, the columns hold no clear values any more. */
  mark({ id }: TargetTable, columns: readonly ExposedColumn[], doubt?: Doubt): void {
    const entries = { ...this.#tables.get(id) };
    for (const key of columns.map(keyOf)) if (entries[key]) entries[key] = { ...entries[key], doubt };
    this.#store(id, entries);
  }

  /** The state entries that have changed since the last call. */
  drain(): Map<string, string | null> {
    const unsaved = this.#unsaved;
    this.#unsaved = new Map();
    return unsaved;
  }

  #rewrite(
    table: TargetTable,
    doubtOf: (was: ColumnEntry, now: ColumnRule, column: MappedColumn, ordinal: number) => Doubt | undefined,
  ): void {
    const entries: Entries = {};
    const sources = sourceNamesOf(table);
    for (const [ordinal, column] of table.mappedColumns.entries()) {
      const { source, state } = column;
      if (!source || state === 'dropped') continue;
      const was = this.#tables.get(table.id)?.[ordinal] ?? {};
      const isRetired = state === 'retired' && !was.doubt;
      const { name, type } = source;
      const stored = { destination: table.wanted, name, inputs: was.inputs, isRetired, isDocument: isDocument(type) };
      const rules = sources.map((each) => this.#protection.ruleFor({ ...stored, table: each }));
      const now = rules.find(({ protection }) => protection) ?? rules[0] ?? {};
      if (now.protection) entries[ordinal] = { ...now, doubt: doubtOf(was, now, column, ordinal) };
      else if (now.inputs) entries[ordinal] = now;
    }
    for (const foreign of foreignColumns(table)) {
      const was = this.#tables.get(table.id)?.[keyOf(foreign)];
      const now = ruleForForeign(this.#protection, table, foreign.column.name, was);
      if (now) entries[keyOf(foreign)] = { ...now, doubt: was ? was.doubt : 'unknown' };
    }
    this.#store(table.id, entries);
  }

  #storeFormerNames(id: string, names: FormerNames): void {
    const text = JSON.stringify(names);
    if (text === JSON.stringify(this.formerNames({ id }))) return;
    this.#formerNames.set(id, names);
    this.#unsaved.set(FORMER_PREFIX + id, names === NO_FORMER_NAMES ? null : text);
  }

  #store(id: string, entries: Readonly<Entries>): void {
    const text = JSON.stringify(entries);
    if (text === JSON.stringify(this.#tables.get(id) ?? {})) return;
    this.#tables.set(id, entries);
    this.#unsaved.set(STATE_PREFIX + id, text === '{}' ? null : text);
  }
}

function keyOf({ ordinal, column }: ExposedColumn): string {
  return Number.isFinite(ordinal) ? String(ordinal) : `extra:${column.name}`;
}

/** Whether the new rule withholds something that the old one wrote. */
function isNewlyProtected(was: ColumnRule, now: ColumnRule, { source }: MappedColumn): boolean {
  if (was.protection === 'excluded' || was.protection === 'hashed') return false;
  if (was.protection !== now.protection) return true;
  if (now.fields) return now.fields.some((field) => !was.fields?.includes(field));
  const readItself = was.inputs?.some((input) => input.toUpperCase() === source?.name.toUpperCase()) ?? false;
  return readItself && was.formula !== now.formula;
}
