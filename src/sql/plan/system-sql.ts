import { conventionsOf, roleOf, type SystemRole } from '../../core/conventions.ts';
import type { MappedColumn, TargetColumn, TargetTable } from '../../core/target-table.ts';
import { type Dialect, quote } from '../engine.ts';

type Layout = Pick<TargetTable, 'mode' | 'conventions'> & {
  readonly mappedColumns: readonly (TargetColumn & Pick<MappedColumn, 'source'>)[];
};

/** The expressions that read and write a table's system columns, whatever its conventions call them. */
export class SystemSql {
  readonly #dialect: Dialect;
  readonly #table: Layout;

  constructor(dialect: Dialect, table: Layout) {
    this.#dialect = dialect;
    this.#table = table;
  }

  /** Conditions that leave only the rows which the source has now. `prefix` goes before each column's name. */
  current(prefix = ''): string[] {
    const { mode } = this.#table;
    const [deleted, active, validTo] = (['deleted', 'active', 'validTo'] as const).map((role) => {
      const column = this.#column(role);
      return column && prefix + quote(column.name);
    });
    if (mode === 'softDelete' && deleted) return [`NOT COALESCE(${deleted}, FALSE)`];
    if (mode === 'history' && active) return [active];
    return mode === 'history' && validTo ? [`${validTo} IS NULL`] : [];
  }

  /** The value of a system column in a row that is being written, unless staged rows carry it. */
  computed(column: TargetColumn, now = 'CURRENT_TIMESTAMP'): string | undefined {
    const { openEnd } = conventionsOf(this.#table);
    switch (roleOf(this.#table, column)) {
      case 'synced':
        return `CAST(${now} AS ${column.type.sql})`;
      case 'rowId':
        return this.#dialect.randomId;
      case 'active':
        return 'TRUE';
      case 'validTo':
        return openEnd === null ? undefined : this.#instant(openEnd, column);
      default:
        return undefined;
    }
  }

  /** The assignments that every UPDATE of a row must have. */
  get touch(): string[] {
    const synced = this.#column('synced');
    return synced ? [`${quote(synced.name)} = ${this.computed(synced)}`] : [];
  }

  /** In `softDelete` mode, the assignments that take the place of a delete. */
  get softDelete(): string[] {
    return [...this.#assign('deleted', 'TRUE'), ...this.touch];
  }

  /** The new value of a column that `softDelete` assigns to. */
  onceDeleted(column: TargetColumn): string | undefined {
    const role = roleOf(this.#table, column);
    if (role === 'deleted') return 'TRUE';
    return role === 'synced' ? this.computed(column) : undefined;
  }

  /** The assignments that end the current version at `end`. `isGone` says whether the source has deleted the row. */
  close(end: string, isGone: string): string[] {
    return [
      ...this.#assign('validTo', end),
      ...this.#assign('active', 'FALSE'),
      ...this.#assign('deleted', isGone),
      ...this.touch,
    ];
  }

  /** When a version that began at `start` ends, if its row changes at `next`. A delete ends it at that very instant. */
  endOf(start: string, next: string, isGone: string): string {
    const { versionGap } = conventionsOf(this.#table);
    if (versionGap === 0) return next;
    const earlier = `${next} - INTERVAL '${versionGap} millisecond'`;
    return `CASE WHEN ${isGone} THEN ${next} WHEN ${earlier} < ${start} THEN ${start} ELSE ${earlier} END`;
  }

  /** The system columns of a new version that differ if it has ended already. `end` is NULL if it has not. */
  version(column: TargetColumn, end: string, isGone: string): string | undefined {
    const [role, open] = [roleOf(this.#table, column), this.computed(column)];
    if (role === 'validTo') return open ? `COALESCE(${end}, ${open})` : end;
    if (role === 'active') return `(${end} IS NULL)`;
    return role === 'deleted' ? `COALESCE(${isGone}, FALSE)` : undefined;
  }

  /** A live view casts in its reader's session, which would take a bare time to be in its own zone. */
  #instant(utc: string, { type }: TargetColumn): string {
    return this.#dialect.cast(this.#dialect.literal(type.kind === 'timestamptz' ? `${utc}+00:00` : utc), type);
  }

  #assign(role: SystemRole, value: string): string[] {
    const column = this.#column(role);
    return column ? [`${quote(column.name)} = ${value}`] : [];
  }

  #column(role: SystemRole): TargetColumn | undefined {
    return this.#table.mappedColumns.find((column) => roleOf(this.#table, column) === role);
  }
}
