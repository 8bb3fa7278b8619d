import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import type { Target } from '../core/target.ts';
import {
  displayName,
  type ExistingTable,
  type MappedColumn,
  type SourceRef,
  type TableName,
  type TargetTable,
} from '../core/target-table.ts';
import { digest, schemaName, substitute, targetName } from './names.ts';
import type { SchemaPlan } from './schema-plan.ts';
import { sameType } from './widen.ts';

export type TargetReader = Pick<Target, 'rules' | 'describe' | 'hasRows'>;

export interface Placed {
  readonly targetTable: TargetTable;
  /** The table was there before firn, and firn has only now met it. */
  readonly adopted: boolean;
  readonly renamedFrom?: TableName;
  /** The table that had its name was moved aside for it. */
  readonly displaces?: boolean;
}

/** Decides which target table a source table goes to, following renames and keeping apart names that collide. */
export class Placement {
  readonly #targetTables: SchemaPlan;
  readonly #target: TargetReader;
  readonly #log: Log;
  /** Layouts that have been compared with the target's own definition. Each is read once, never polled. */
  readonly #verified = new Set<string>();

  constructor(targetTables: SchemaPlan, target: TargetReader, log: Log) {
    this.#targetTables = targetTables;
    this.#target = target;
    this.#log = log;
  }

  /** The layout that a table feeds, if it has one. */
  of(table: Table): TargetTable | undefined {
    const [sourceRef, wanted] = [sourceRefOf(table), this.#wanted(table)];
    const isFedBy = (targetTable: TargetTable) => targetTable.sources.some((other) => isSame(other, sourceRef));
    return this.#targetTables.find((targetTable) => targetTable.wanted === wanted && isFedBy(targetTable));
  }

  /** `replacing`: its rows are about to be copied, so it does not matter if its table is gone. */
  async place(table: Table, replacing: boolean): Promise<Placed> {
    const [sourceRef, wanted] = [sourceRefOf(table), this.#wanted(table)];
    const known = this.of(table);
    const holder = this.#holder(table, wanted);
    const returns = known?.displaced && !holder?.sources.length;
    if (known && !returns) return { targetTable: await this.#join(known, sourceRef, replacing), adopted: false };

    const renamed =
      known ??
      this.#targetTables.find(({ sources: [only, ...others] }) => {
        const same = sourceRef.id !== undefined && only?.id === sourceRef.id && only.route === sourceRef.route;
        return same && others.length === 0 && only.name !== sourceRef.name;
      });
    const succeeded = holder?.sources.some((other) => other.name === sourceRef.name && other.id !== sourceRef.id);
    if (holder && !succeeded && !(renamed && holder.sources.length === 0)) {
      return { targetTable: await this.#join(holder, sourceRef, replacing), adopted: false };
    }
    if (holder) await this.#displace(holder);
    if (!renamed) return { ...(await this.#create(table, sourceRef, wanted)), displaces: holder !== undefined };

    const targetTable = await this.#verify(renamed, replacing);
    const name = await this.#freeName(table, wanted, targetTable);
    const moved = this.#targetTables.plan({ ...targetTable, name, wanted, displaced: undefined, sources: [sourceRef] });
    return { targetTable: moved, adopted: false, renamedFrom: targetTable.name };
  }

  doubt(table: Table): void {
    this.#verified.delete(this.of(table)?.id ?? '');
  }

  /** The source dropped the table, so the next one of its name may have its target table. */
  release(targetTable: TargetTable, table: Table): TargetTable {
    const sources = targetTable.sources.filter((other) => !isSame(other, sourceRefOf(table)));
    // Its column ids would mean other columns in that table.
    const mappedColumns = targetTable.mappedColumns.map((mappedColumn) =>
      mappedColumn.source ? { ...mappedColumn, source: { ...mappedColumn.source, id: undefined } } : mappedColumn,
    );
    return this.#targetTables.plan({ ...targetTable, sources, mappedColumns });
  }

  #holder(table: Table, wanted: string): TargetTable | undefined {
    const exact = this.#targetTables.find((targetTable) => targetTable.wanted === wanted && !targetTable.displaced);
    if (exact || !table.target?.name) return exact;
    // Rules that spell one target in two letter cases mean one table, unless the source's own names differ that way.
    const holder = this.#targetTables.named(this.#name(table));
    const name = sourceRefOf(table).name;
    const twin = holder?.sources.some(
      (sourceRef) => sourceRef.name !== name && sourceRef.name.toUpperCase() === name.toUpperCase(),
    );
    return holder?.wanted.toUpperCase() === wanted.toUpperCase() && !twin ? holder : undefined;
  }

  async #join(stored: TargetTable, sourceRef: SourceRef, replacing: boolean): Promise<TargetTable> {
    const rival = stored.sources.find(
      (other) =>
        other.name === sourceRef.name && other.catalog && sourceRef.catalog && other.catalog !== sourceRef.catalog,
    );
    if (rival) {
      const both = `${rival.catalog}.${rival.name} and ${sourceRef.catalog}.${sourceRef.name}`;
      throw new FirnError('CATALOG_COLLISION', `${both} would both go to ${displayName(stored.name)}`);
    }
    const targetTable = await this.#verify(stored, replacing);
    this.#targetTables.spare(targetTable.id);
    const at = targetTable.sources.findIndex((other) => isSame(other, sourceRef));
    const mixed = targetTable.mixed || (at >= 0 && targetTable.sources[at]?.route !== sourceRef.route) || undefined;
    return this.#targetTables.plan({
      ...targetTable,
      mixed,
      sources: at < 0 ? [...targetTable.sources, sourceRef] : targetTable.sources.with(at, sourceRef),
    });
  }

  async #displace(holder: TargetTable): Promise<void> {
    const targetTable = await this.#verify(holder, true);
    const name = { ...targetTable.name, name: substitute(targetTable.name.name, targetTable.id) };
    this.#targetTables.plan({ ...targetTable, name, displaced: true });
    const fields = { table: displayName(targetTable.name), keptAs: displayName(name) };
    this.#log.warn(fields, 'another source table has taken this name; the old rows are kept under a new one');
  }

  async #create(table: Table, sourceRef: SourceRef, wanted: string): Promise<Placed> {
    const name = await this.#freeName(table, wanted);
    const existing = await this.#existing(name, table);
    let id = digest(wanted, 12);
    while (this.#targetTables.has(id)) id = digest(id, 12);
    const targetTable: TargetTable = {
      id,
      name: existing?.name ?? name,
      wanted,
      sources: [sourceRef],
      mode: table.target?.mode ?? 'merge',
      mappedColumns: [],
      extras: existing?.columns ?? [],
      complete: false,
      key: [],
      primaryKey: existing?.primaryKey ?? [],
    };
    this.#verified.add(id);
    this.#targetTables.observe(targetTable, existing !== null);
    return { targetTable, adopted: existing !== null };
  }

  /** A name in mixed case also finds a table that was created unquoted. */
  async #existing(name: TableName, table: Table): Promise<ExistingTable | null> {
    if (this.#targetTables.isVacated(name)) return null;
    const exact = await this.#target.describe(name);
    if (exact || this.#target.rules.ignoresCase || !table.target?.name) return exact;
    const upper = (text: string, verbatim?: boolean) => (verbatim ? text : text.toUpperCase());
    const unquoted = {
      database: name.database && upper(name.database, table.target.database?.verbatim),
      schema: upper(name.schema, table.target.schema?.verbatim),
      name: upper(name.name, table.target.name.verbatim),
    };
    const differs = displayName(unquoted) !== displayName(name);
    return differs && !this.#targetTables.named(unquoted) ? this.#target.describe(unquoted) : null;
  }

  async #freeName(table: Table, wanted: string, moving?: TargetTable): Promise<TableName> {
    const name = this.#name(table);
    const holder = this.#targetTables.named(name);
    const foreign = moving && !holder && !this.#targetTables.isVacated(name) && (await this.#target.describe(name));
    const taken = foreign || (holder && holder.id !== moving?.id);
    const free = taken ? { ...name, name: substitute(name.name, wanted) } : name;
    if (free.name.toUpperCase() !== (table.target?.name?.text ?? table.name).toUpperCase()) {
      this.#log.warn({ table: qualifiedName(table), storedAs: displayName(free) }, 'the target cannot take this name');
    }
    return free;
  }

  async #verify(stored: TargetTable, replacing: boolean): Promise<TargetTable> {
    if (this.#verified.has(stored.id)) return stored;
    const existing = await this.#target.describe(stored.name);
    if (!existing && !replacing) throw new FirnError('TABLE_VANISHED', `${displayName(stored.name)} no longer exists`);
    this.#verified.add(stored.id);
    if (!existing) {
      const empty = { ...stored, mappedColumns: [], extras: [], key: [], primaryKey: [] };
      this.#targetTables.observe(empty, false);
      return empty;
    }
    const targetTable = refresh(stored, existing);
    this.#targetTables.observe(targetTable, true);
    for (const [index, mappedColumn] of targetTable.mappedColumns.entries()) {
      if (mappedColumn.state !== 'dropped' || stored.mappedColumns[index]?.state) continue;
      const fields = { table: displayName(targetTable.name), column: mappedColumn.name };
      this.#log.warn(
        fields,
        'the column was dropped from the target; it is added again, empty in the rows already there',
      );
    }
    return targetTable;
  }

  #wanted(table: Table): string {
    const { database, schema, name } = table.target ?? {};
    return JSON.stringify([database?.text, schema?.text ?? table.schema, name?.text ?? table.name]);
  }

  #name(table: Table): TableName {
    const { rules } = this.#target;
    const choice = table.target ?? {};
    const database = choice.database && targetName(choice.database.text, choice.database.verbatim, rules);
    const schema = choice.schema?.text ?? table.schema;
    return {
      database: rules.database === null || database === rules.database ? undefined : database,
      schema: schema === undefined ? rules.defaultSchema : schemaName(schema, choice.schema?.verbatim, rules),
      name: targetName(choice.name?.text ?? table.name, choice.name?.verbatim, rules),
    };
  }
}

function sourceRefOf(table: Table): SourceRef {
  const name = qualifiedName({ schema: table.schema, name: table.name });
  return { name, catalog: table.catalog, id: table.id, route: table.target?.route };
}

function isSame(a: SourceRef, b: SourceRef): boolean {
  return a.id !== undefined && b.id !== undefined ? a.id === b.id : a.name === b.name;
}

/** A stored layout with what people have done to its table since. A type that someone changed is theirs from then on. */
function refresh(stored: TargetTable, existing: ExistingTable): TargetTable {
  const columns = new Map(existing.columns.map((column) => [column.name, column]));
  const mappedColumns = stored.mappedColumns.map((mappedColumn, index): MappedColumn => {
    // A column of that name is a new one, which another shard has added.
    if (stored.range && mappedColumn.state === 'dropped' && columns.has(mappedColumn.name))
      return { ...mappedColumn, name: substitute(mappedColumn.name, `${mappedColumn.name}:${index}`) };
    const column =
      columns.get(mappedColumn.name) ??
      existing.columns.find((other) => !mappedColumn.source && other.name.toUpperCase() === mappedColumn.name);
    if (!column)
      return {
        ...mappedColumn,
        source: mappedColumn.source ?? { name: '', type: { kind: 'unknown' } },
        state: 'dropped',
      };
    columns.delete(column.name);
    const owned = mappedColumn.owned && sameType(mappedColumn.type, column.type);
    const state = mappedColumn.state && 'retired';
    return {
      ...mappedColumn,
      type: column.type,
      default: column.default,
      generated: column.generated,
      masked: column.masked,
      owned,
      state,
    };
  });
  return { ...stored, mappedColumns, extras: [...columns.values()], primaryKey: existing.primaryKey };
}
