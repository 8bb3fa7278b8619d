import { conventionsOf } from '../core/conventions.ts';
import { isNewId, nameOfId } from '../core/ddl.ts';
import { FirnError } from '../core/error.ts';
import { isColumnMatch } from '../core/spellings.ts';
import type { Column, Table } from '../core/table.ts';
import {
  type ColumnType,
  displayName,
  identifiesRows,
  isLogColumn,
  type MappedColumn,
  type TargetColumn,
  type TargetRules,
  type TargetTable,
} from '../core/target-table.ts';
import { keepsValues, matchColumns } from './column-match.ts';
import { columnName, identity, rulesUnder, substitute } from './names.ts';
import { adoptRawColumns, alignRawColumns } from './raw-columns.ts';
import { isExactNumber, retypedByFirn } from './retyped.ts';
import { isSystemName, withSystemColumns } from './system-columns.ts';
import { LEFT_OUT, requireNoNamesake, staysOut } from './takeover.ts';
import { sameType, widen } from './widen.ts';

export interface ColumnPlan {
  readonly targetTable: TargetTable;
  /** For each source column, the ordinal of its target column, or `LEFT_OUT`. */
  readonly ordinalOf: readonly number[];
  /** What changed, in words. */
  readonly changes: readonly string[];
  readonly warnings: readonly string[];
  /** Why the rows already in the target may no longer be the source's. */
  readonly doubts: readonly string[];
}

/** Plans the columns that a target table needs for one version of a source table. */
export function planColumns(
  targetTable: TargetTable,
  table: Table,
  rules: TargetRules,
  dropsColumns: boolean,
): ColumnPlan {
  return new ColumnPlanner(targetTable, table, rulesUnder(conventionsOf(targetTable), rules)).plan(dropsColumns);
}

class ColumnPlanner {
  readonly #targetTable: TargetTable;
  readonly #table: Table;
  readonly #rules: TargetRules;
  readonly #mappedColumns: MappedColumn[];
  #extras: readonly TargetColumn[];
  readonly #changes: string[] = [];
  readonly #warnings: string[] = [];
  readonly #doubts: string[] = [];
  /** Whether columns are matched by id. Ids are unique only within one source table. */
  readonly #tracksIds: boolean;

  constructor(targetTable: TargetTable, table: Table, rules: TargetRules) {
    this.#targetTable = targetTable;
    this.#table = table;
    this.#rules = rules;
    this.#mappedColumns = [...targetTable.mappedColumns];
    this.#extras = targetTable.extras;
    this.#tracksIds = targetTable.sources.length === 1;
  }

  plan(dropsColumns: boolean): ColumnPlan {
    const { columns, shape, interleaved, ddl } = this.#table;
    if (ddl && this.#tracksIds) this.#identifyColumns();
    const found = matchColumns(columns, this.#mappedColumns, this.#tracksIds);
    if (ddl) for (const [index, column] of columns.entries()) this.#checkDdl(column, found[index]);
    // All old names are given up before any new one is taken, so that two columns can swap names.
    const renames = this.#releaseOldNames(found);
    const listsAllColumns = shape === 'declared' && !interleaved && this.#tracksIds && !this.#targetTable.mixed;
    const isDropped = ({ source }: MappedColumn) => ddl?.dropped?.some(({ id }) => id === source?.id) ?? false;
    this.#retireMissing(new Set(found), listsAllColumns ? () => true : isDropped, dropsColumns);
    for (const { column, ordinal, oldName } of renames) {
      const name = this.#freeName(column);
      this.#update(ordinal, { name });
      if (name !== oldName) this.#changes.push(`column ${oldName} is now ${name}`);
    }
    if (this.#tracksIds) this.#renameLeftOut();
    const ordinalOf = this.#adoptColumns(found).map((ordinal, index) => {
      const column = columns[index] as Column;
      if (ordinal !== undefined) return this.#updateColumn(ordinal, column);
      return staysOut(this.#targetTable, this.#table, column) ? LEFT_OUT : this.#addColumn(column);
    });
    for (const column of this.#table.unread ?? []) this.#requireNoNamesake(column);
    const planned = withSystemColumns(this.#planned, this.#table.key?.length === 0 && !ddl, this.#rules);
    const targetTable = adoptRawColumns(alignRawColumns(this.#targetTable, planned, this.#rules), this.#rules);
    return { targetTable, ordinalOf, changes: this.#changes, warnings: this.#warnings, doubts: this.#doubts };
  }

  get #planned(): TargetTable {
    return { ...this.#targetTable, mappedColumns: this.#mappedColumns, extras: this.#extras };
  }

  /** Clears the names of the columns that the source has renamed, and returns those columns. */
  #releaseOldNames(found: readonly (number | undefined)[]): { column: Column; ordinal: number; oldName: string }[] {
    const renames = this.#table.columns.flatMap((column, index) => {
      const ordinal = found[index];
      if (ordinal === undefined || this.#at(ordinal).source?.name === column.name) return [];
      return [{ column, ordinal, oldName: this.#at(ordinal).name }];
    });
    for (const { ordinal } of renames) this.#update(ordinal, { name: '' });
    return renames;
  }

  /**
   * Gives their ids to the columns that DDL touches for the first time. Such a column has been known by its name alone,
   * or is one of an existing table that firn has not written to yet.
   */
  #identifyColumns(): void {
    const { columns, ddl } = this.#table;
    for (const { id } of [...columns, ...(ddl?.dropped ?? [])]) {
      const name = nameOfId(id);
      if (name === undefined || this.#mappedColumns.some(({ source }) => source?.id === id)) continue;
      const named = (isSame: (other: string) => boolean) =>
        this.#mappedColumns.find(({ source, state }) => source && !source.id && !state && isSame(source.name));
      const isSameInAnyCase = (other: string) => other.toUpperCase() === name.toUpperCase();
      const mapped = named((other) => other === name) ?? named(isSameInAnyCase);
      const extra = this.#extras.find((other) => isSameInAnyCase(other.name)) ?? this.#matchingExtra(name);
      if (mapped?.source) this.#update(this.#mappedColumns.indexOf(mapped), { source: { ...mapped.source, id } });
      else if (extra) this.#mapExtra(extra, { source: { name, id, type: { kind: 'unknown' } } });
    }
  }

  /** Notes a column whose values DDL may have changed in a way that firn cannot repeat. */
  #checkDdl({ name, convertedTo, formerNames, id, type }: Column, ordinal: number | undefined): void {
    const held = ordinal === undefined ? undefined : this.#at(ordinal);
    const isEmpty = !held || (held.owned && held.source?.type.kind === 'unknown');
    const statement = this.#table.ddl?.statement;
    if (convertedTo && !isEmpty && !keepsValues(held.type, convertedTo))
      this.#doubts.push(`the source may have converted the values of ${name}, which no record shows: ${statement}`);
    const needsOldRows = isNewId(id) && (held || type.kind !== 'unknown');
    if (!this.#tracksIds && (formerNames || needsOldRows))
      this.#doubts.push(
        `column ${name} cannot be changed in one table's rows, as other tables' rows are among them: ${statement}`,
      );
  }

  /** Lets new source columns take the target's own columns of the same name: exact spellings first, then any case. */
  #adoptColumns(found: readonly (number | undefined)[]): (number | undefined)[] {
    const ordinals = [...found];
    const { columns } = this.#table;
    for (const anyCase of [false, true]) {
      for (const [index, column] of columns.entries()) {
        if (ordinals[index] !== undefined || (anyCase && column.verbatim && !this.#rules.ignoresCase)) continue;
        const name = columnName(column.name, column.verbatim, this.#rules);
        const same = (other: TargetColumn) =>
          anyCase ? other.name.toUpperCase() === name.toUpperCase() : other.name === name || other.name === column.name;
        const extra = this.#extras.find(same);
        if (extra) ordinals[index] = this.#mapExtra(extra, { source: sourceOf(column) });
        else if (anyCase && !this.#tracksIds) {
          const shared = this.#mappedColumns.findIndex(
            (mappedColumn, ordinal) => mappedColumn.source && !ordinals.includes(ordinal) && same(mappedColumn),
          );
          if (shared >= 0) ordinals[index] = shared;
        }
      }
    }
    return ordinals.map((ordinal, index) => ordinal ?? this.#adoptByOtherName(columns[index] as Column));
  }

  /** By COLMATCH, or by another name that the conventions allow. */
  #adoptByOtherName(column: Column): number | undefined {
    const spellings = conventionsOf(this.#targetTable).otherSpellings(column.name);
    const isSpelled = (other: TargetColumn) =>
      spellings.some((name) => name.toUpperCase() === other.name.toUpperCase());
    const extra = this.#matchingExtra(column.name) ?? this.#extras.find(isSpelled);
    return extra && this.#mapExtra(extra, { source: sourceOf(column) });
  }

  #matchingExtra(name: string): TargetColumn | undefined {
    const match = this.#table.target?.columnMatch;
    return match && this.#extras.find((other) => isColumnMatch(match, name, other.name));
  }

  #mapExtra(extra: TargetColumn, rest: Partial<MappedColumn>): number {
    this.#extras = this.#extras.filter((other) => other !== extra);
    return this.#mappedColumns.push({ ...extra, owned: false, ...rest }) - 1;
  }

  #retireMissing(
    found: ReadonlySet<number | undefined>,
    isGone: (column: MappedColumn) => boolean,
    drop: boolean,
  ): void {
    for (const [ordinal, { name, source, state }] of this.#mappedColumns.entries()) {
      const isHandled = state === 'dropped' || (state === 'retired' && !drop);
      if (!source || found.has(ordinal) || isHandled || !isGone(this.#at(ordinal))) continue;
      // A change log's own column only seems to be gone, when the batch that added it is read again after a crash.
      if (isLogColumn(this.#targetTable, this.#at(ordinal))) continue;
      this.#update(ordinal, { state: drop ? 'dropped' : 'retired' });
      this.#changes.push(`column ${name} is gone from the source, and is ${drop ? 'dropped' : 'kept'}`);
    }
  }

  /** A column that the mapping now leaves out still follows the source's renames, so that rules find it by name. */
  #renameLeftOut(): void {
    for (const { id, name } of this.#table.unread ?? []) {
      const ordinal = this.#mappedColumns.findIndex(({ source, state }) => source?.id === id && state === 'retired');
      const source = this.#mappedColumns[ordinal]?.source;
      if (!source || source.name === name) continue;
      this.#update(ordinal, { name: '' });
      this.#update(ordinal, { name: this.#freeName({ name, type: source.type }), source: { ...source, name } });
    }
  }

  #requireNoNamesake(column: Pick<Column, 'name' | 'verbatim'>): void {
    if (this.#targetTable.mappedColumns.length === 0) requireNoNamesake(this.#planned, column);
  }

  #addColumn(column: Column): number {
    this.#requireNoNamesake(column);
    const name = this.#freeName(column);
    const countsNanoseconds = column.nanoseconds && column.type.kind === 'timestamp';
    const type = (countsNanoseconds && this.#rules.nanosecondTimestamp) || this.#rules.typeFor(column.type);
    const late = this.#targetTable.mappedColumns.length > 0 || undefined;
    this.#changes.push(`new column ${name} ${type.sql}`);
    return this.#mappedColumns.push({ name, type, source: sourceOf(column), owned: true, late }) - 1;
  }

  /** Brings a target column in line with its source column, widening its type if need be. Returns its ordinal. */
  #updateColumn(ordinal: number, column: Column): number {
    const { name, type: current, source, state, owned, rescaled } = this.#at(ordinal);
    const previous = source?.type ?? column.type;
    if (state && column.id === undefined) {
      this.#warnings.push(`column ${name} is back at the source; rows from before it went keep their old values`);
    }
    if (column.type.kind === 'unknown') {
      this.#update(ordinal, { source: { ...sourceOf(column), type: previous }, state: undefined });
      return ordinal;
    }
    const wanted = this.#rules.typeFor(column.type);
    const hadType = previous.kind !== 'unknown';
    const hasNewType = JSON.stringify(previous) !== JSON.stringify(column.type);
    const isRedeclared = hadType && !column.inferred && this.#tracksIds && hasNewType;
    let type = current;
    if (owned && !hadType) type = wanted;
    else if ((owned && (hasNewType || !rescaled)) || isRedeclared) type = widen(current, wanted, this.#rules);

    if (!sameType(type, current)) {
      this.#requireSafeRetype(ordinal, column, type);
      if (hadType) this.#changes.push(`column ${name} widens from ${current.sql} to ${type.sql}`);
    } else if (isRedeclared && !this.#targetTable.mixed) {
      this.#changes.push(`column ${name} has a new type at the source, and stays ${type.sql}`);
    }
    if (isExactNumber(previous) && isExactNumber(column.type)) {
      if (!sameType(type, current)) this.#update(ordinal, retypedByFirn(this.#planned, ordinal, type));
    } else if (previous.kind !== column.type.kind) {
      // The source now spells its values in a way of its own.
      this.#update(ordinal, { former: undefined, rescaled: undefined });
    }
    this.#update(ordinal, { type, source: sourceOf(column), state: undefined });
    return ordinal;
  }

  #requireSafeRetype(ordinal: number, column: Column, type: ColumnType): void {
    const { name, type: current, masked } = this.#at(ordinal);
    const label = `column ${name} of ${displayName(this.#targetTable.name)}`;
    // A masking policy is for one kind of type.
    if (masked && current.kind !== type.kind)
      throw new FirnError('SCHEMA_CONFLICT', `${label} has a masking policy, and would have to become ${type.sql}`);
    // A decimal key is stored without its trailing zeros, so as text it would no longer match the source's spelling.
    const hasFractions = current.kind === 'decimal' && current.scale > 0;
    if (hasFractions && type.kind === 'text' && column.inferred && identifiesRows(this.#targetTable, ordinal))
      throw new FirnError('SCHEMA_CONFLICT', `${label}, by which rows are found, holds fractions, and now gets text`);
  }

  /**
   * A name for a new or renamed column. If a column that the source has dropped holds the name, that one is renamed. If
   * any other does, this column gets a substitute.
   */
  #freeName(column: Column): string {
    const name = columnName(column.name, column.verbatim, this.#rules);
    const same = (other: TargetColumn) => identity(other.name, this.#rules) === identity(name, this.#rules);
    const holder = this.#mappedColumns.findIndex(same);
    const reserved = isSystemName(this.#targetTable, name);
    let free = name;
    if (holder >= 0 && this.#at(holder).state) {
      this.#update(holder, { name: substitute(name, `${name}:${holder}`) });
    } else if (holder >= 0 || reserved || this.#extras.some(same)) {
      free = substitute(name, column.name);
    }
    if (free.toUpperCase() !== conventionsOf(this.#targetTable).spell(column.name).toUpperCase()) {
      this.#warnings.push(`column ${JSON.stringify(column.name)} is stored as ${free}`);
    }
    return free;
  }

  #at(ordinal: number): MappedColumn {
    return this.#mappedColumns[ordinal] as MappedColumn;
  }

  #update(ordinal: number, change: Partial<MappedColumn>): void {
    const { name, owned, adoptedAs = name } = this.#at(ordinal);
    const isRenamed = !owned && change.name !== undefined;
    this.#mappedColumns[ordinal] = { ...this.#at(ordinal), ...change, ...(isRenamed && { adoptedAs }) };
  }
}

function sourceOf(column: Column): NonNullable<MappedColumn['source']> {
  return { name: column.name, id: column.id, type: column.type };
}
