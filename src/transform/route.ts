import { type BadRecord, type Change, placeOf } from '../core/event.ts';
import type { Image } from '../core/image.ts';
import type { Table } from '../core/table.ts';
import type { Filters, Verdict } from './filters.ts';
import type { Emit } from './ledger.ts';
import type { Context, Outputs } from './outputs.ts';
import type { MapRule, Operation } from './params/rules.ts';
import { type Projected, Projection } from './projection.ts';
import { Refusals } from './refusals.ts';
import { Row } from './row.ts';
import type { Siblings } from './siblings.ts';
import { accumulates } from './target-choice.ts';

export interface RoutePlan {
  readonly source: Table;
  readonly table: Table;
  readonly rule: MapRule;
  readonly outputs: Outputs;
  readonly filters: Filters;
  /** Its images are the source's, cell for cell. */
  readonly sameCells: boolean;
  /** Equal for MAPs that share a target table. */
  readonly destination: string;
  /** It ignores inserts, and another MAP takes them to the same target, so copied rows are that one's too. */
  readonly skipsCopies?: boolean;
}

/** What becomes of a change. Undefined: nothing. */
type Outcome = Change | BadRecord | undefined;

const IGNORING = { insert: 'ignoreInserts', update: 'ignoreUpdates', delete: 'ignoreDeletes' } as const;

/** One MAP, compiled for one version of a source table. */
export class Route {
  readonly plan: RoutePlan;
  readonly table: Table;
  readonly projection: Projection;
  /** Its changes are yet to become the rows of a change log. */
  readonly isLogged: boolean;
  readonly #siblings: Siblings;
  readonly #context: Context;
  readonly #refusals: Refusals;
  readonly #row: Row;
  readonly #accumulates: boolean;
  /** Changes need nothing but the new Table. */
  readonly #relabels: boolean;
  /** A column that differs from change to change, and yet is among those that find a row. */
  readonly #unfindable: string | undefined;

  constructor(plan: RoutePlan, siblings: Siblings, context: Context) {
    const { table, outputs, rule, filters } = plan;
    const { insertDeletes, updateDeletes, updateInserts } = rule.switches;
    const appends = table.target?.mode === 'append';
    this.plan = plan;
    this.table = table;
    this.projection = new Projection(outputs, context);
    this.#siblings = siblings;
    this.#context = context;
    this.#refusals = new Refusals(plan, this.projection);
    this.#row = new Row(outputs.sourceKey);
    this.#accumulates = accumulates(rule.switches);
    this.isLogged = appends && !this.#accumulates;
    const converts = this.#accumulates || insertDeletes || updateDeletes || updateInserts;
    this.#relabels = plan.sameCells && filters.isEmpty && !converts;
    const finders = table.key?.length === 0 ? outputs.list : (table.key ?? []).map((index) => outputs.list[index]);
    this.#unfindable = appends ? undefined : finders.find((output) => output?.expression?.volatile)?.column.name;
  }

  change(change: Change, emit: Emit): void {
    const outcome = this.#outcome(change);
    if (this.#accumulates && this.#addsOldRow(change, outcome)) {
      emit(this.#written('insert', null, this.projection.values(this.#row.show('old'), true)));
    }
    if (outcome) emit(outcome);
  }

  /** GETUPDATEBEFORES. An old row that lacks what the filter needs goes where the new row goes. */
  #addsOldRow(change: Change, outcome: Outcome): boolean {
    const { rule, filters } = this.plan;
    const { updateBefores, ignoreUpdates } = rule.switches;
    if (!updateBefores || ignoreUpdates || change.kind !== 'update' || !change.before) return false;
    if (outcome?.kind === 'badRecord' || filters.admits(this.#row.show('new'), 'update') !== 'in') return false;
    const was = filters.holds(this.#row.show('old'));
    return was === 'in' || (was !== 'out' && outcome !== undefined);
  }

  #outcome(change: Change): Outcome {
    const { kind } = change;
    const { rule, filters } = this.plan;
    if (kind === 'truncate') return this.#truncate(change);
    const operation: Operation = kind === 'read' || kind === 'copy' ? 'insert' : kind;
    if (kind === 'copy' ? this.plan.skipsCopies : rule.switches[IGNORING[operation]]) return undefined;
    if (this.#relabels) return this.#relabelled(change);

    const row = this.#row.load(change);
    const admitted = filters.admits(row, operation);
    if (admitted === 'out') return undefined;
    const verdict = filters.holds(row);
    const isUpdate = kind === 'update' && !this.#accumulates;
    if (verdict === 'out' && !isUpdate) return undefined;
    if (admitted !== 'in') return this.#refusals.undecided(row, admitted);
    // That the target has the row says nothing of this filter, if another MAP may have put it there.
    if (verdict !== 'in' && verdict !== 'out' && this.#siblings.contested.includes(operation))
      return this.#refusals.undecided(row, verdict);
    if (isUpdate) return this.#update(verdict);
    if (kind === 'delete') return this.#delete(verdict);
    return verdict === 'in' ? this.#insert() : this.#refusals.undecided(row, verdict);
  }

  #truncate(change: Change): Outcome {
    const { rule } = this.plan;
    if (rule.switches.ignoreTruncates) {
      const advice = `put GETTRUNCATES above ${rule.place} to apply truncates`;
      this.#context.warn(
        change.table,
        `a truncate (${placeOf(change)}) is ignored, so the target keeps its rows; ${advice}`,
      );
      return undefined;
    }
    if (!this.#accumulates) return this.#relabelled(change);
    return this.#written('insert', null, this.projection.values(this.#row.load(change), false));
  }

  #insert(): Outcome {
    const { kind } = this.#row.change;
    const values = this.projection.values(this.#row, true);
    if (kind === 'copy') return this.#written(kind, null, values);
    if (this.#accumulates) return this.#written('insert', null, values);
    const updates = kind === 'insert' && this.plan.rule.switches.updateInserts && this.table.key?.length !== 0;
    return this.#written(updates ? 'update' : kind, null, values);
  }

  /** A delete whose row may be outside the filter is passed on: if it is, the delete finds nothing. */
  #delete(verdict: Verdict): Outcome {
    const row = this.#row;
    const { insertAllRecords, insertDeletes, updateDeletes } = this.plan.rule.switches;
    if (insertAllRecords || insertDeletes) {
      if (verdict !== 'in') return this.#refusals.undecided(row, verdict);
      const values = this.projection.values(row, true);
      // An insert replaces the row with its key, which from part of a row would blank the rest.
      return this.#accumulates || values.whole ? this.#written('insert', null, values) : this.#updated('in', values);
    }
    if (this.#accumulates) return this.#refusals.ambiguousDelete(row);
    return updateDeletes ? this.#updated(verdict, this.projection.values(row, true)) : this.#removal();
  }

  #update(now: Verdict): Outcome {
    const row = this.#row;
    const { filters } = this.plan;
    if (filters.conditions.length === 0) return this.#updated('in', this.projection.values(row, this.isLogged));
    const was = filters.holds(row.show('old'));
    row.show('new');
    if (now === 'out') {
      if (was === 'out' || this.#twinUpdates()) return undefined;
      // The row may be another MAP's, which would not put it back.
      const mayBeKept = was !== 'in' && this.#siblings.keepers.some((other) => other.holds(row) !== 'out');
      return mayBeKept ? this.#refusals.undecided(row.show('old'), was) : this.#removal();
    }
    const mayHaveMoved = () => filters.conditions.some(({ reads }) => reads.some((column) => row.touches(column)));
    if (now === 'invalid' || (now === 'unknown' && mayHaveMoved())) return this.#refusals.undecided(row, now);
    const values = this.projection.values(row, true);
    if (now === 'unknown' || was === 'in') return this.#updated(now, values);

    if (was === 'out' && !values.whole) return this.#refusals.partialEntry(row, 'moves');
    const whole = values.whole && this.table.shape !== 'fragment';
    if (was === 'out' && whole) return this.#written('insert', null, values);
    // The target inserts a whole row that it does not find, and reports a partial one, unless a policy hushes that.
    const policy = this.table.target?.onMissingRow;
    const isHushed = policy === 'ignore' || policy === 'insert';
    return whole || !isHushed ? this.#updated('in', values) : this.#refusals.partialEntry(row, 'may move');
  }

  /** Whether another MAP updates the row in place. A removal would then take the columns that the update leaves out. */
  #twinUpdates(): boolean {
    const row = this.#row;
    return this.#siblings.twins.some((filters) => {
      const was = filters.holds(row.show('old'));
      row.show('new');
      return was !== 'out' && filters.admits(row, 'update') === 'in' && filters.holds(row) === 'in';
    });
  }

  /** Where the filter is undecided the target decides, by having the row or not. So the update must not insert one. */
  #updated(verdict: Verdict, values: Projected): Outcome {
    const row = this.#row;
    const mayInsert = values.whole || this.isLogged || this.table.target?.onMissingRow === 'insert';
    if (verdict !== 'in' && mayInsert) return this.#refusals.undecided(row, verdict);
    if (this.#unfindable) return this.#refusals.unfindable(row, this.#unfindable);
    return this.#written('update', row.change.before && this.projection.identity(row), values);
  }

  #removal(): Outcome {
    const row = this.#row;
    if (this.#unfindable) return this.#refusals.unfindable(row, this.#unfindable);
    // With a key, a delete can carry its own time and operation, for the modes that keep deleted rows.
    const isDescribed = row.change.kind === 'delete' && (this.table.key?.length || this.isLogged);
    // With neither a known key nor an old row, the key is somewhere in the new one.
    const isKeyInAfter = !row.change.before && !this.table.key;
    const before =
      isDescribed || isKeyInAfter ? this.projection.values(row, true).image : this.projection.identity(row);
    return this.#written('delete', before, undefined);
  }

  #written(kind: Change['kind'], before: Image | null, values: Projected | undefined): Change {
    const { transaction, file, offset } = this.#row.change;
    return {
      kind,
      table: this.table,
      before,
      after: values?.image ?? null,
      transaction,
      file,
      offset,
      invalidValues: values?.invalidValues,
    };
  }

  #relabelled(change: Change): Change {
    if (this.table === change.table) return change;
    const { kind, before, after, transaction, file, offset, invalidValues } = change;
    return { kind, table: this.table, before, after, transaction, file, offset, invalidValues };
  }
}
