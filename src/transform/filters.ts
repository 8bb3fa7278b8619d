import { type ChangeView, INVALID } from './change-view.ts';
import type { Expression } from './expression/compiler.ts';
import { truthOf } from './expression/conditions.ts';
import type { Syntax } from './expression/syntax.ts';
import type { OutputColumns } from './output-columns.ts';
import type { Filter, Operation } from './params/rules.ts';

/** `unknown`: a value it needs is missing. `invalid`: a value it needs cannot be compared. */
export type FilterResult = 'in' | 'out' | 'unknown' | 'invalid';

interface ChangeCondition {
  readonly test: Expression;
  readonly only: readonly Operation[] | undefined;
}

/**
 * A MAP's FILTER and WHERE clauses, split at each AND into two kinds.
 *
 * - A row condition tests the row's values. It defines which rows the target holds, so a row that stops passing it is
 * deleted from the target.
 * - A change condition tests the change itself, as `@GETENV ('TRANSACTION', 'CSN') > n` does. A change that fails it is
 * skipped, and its row stays as it is.
 */
export class Filters {
  readonly rowConditions: Expression[] = [];
  readonly #changeConditions: ChangeCondition[] = [];
  readonly #changeConditionsFor: Record<Operation, Expression[]>;

  constructor(filters: readonly Filter[], outputs: OutputColumns) {
    for (const { condition, only } of filters) {
      for (const test of conjuncts(condition).map((syntax) => outputs.compile(syntax))) {
        if (only || test.volatile) this.#changeConditions.push({ test, only });
        else this.rowConditions.push(test);
      }
    }
    const changeConditionsFor = (operation: Operation) =>
      this.#changeConditions.filter(({ only }) => only?.includes(operation) ?? true).map(({ test }) => test);
    this.#changeConditionsFor = {
      insert: changeConditionsFor('insert'),
      update: changeConditionsFor('update'),
      delete: changeConditionsFor('delete'),
    };
  }

  get isEmpty(): boolean {
    return this.rowConditions.length === 0 && this.#changeConditions.length === 0;
  }

  get hasChangeConditions(): boolean {
    return this.#changeConditions.length > 0;
  }

  /** The source columns that any condition uses. */
  get reads(): number[] {
    return [
      ...new Set(
        [...this.rowConditions, ...this.#changeConditions.map(({ test }) => test)].flatMap((test) => test.reads),
      ),
    ];
  }

  /** Evaluates the change conditions. */
  testChange(row: ChangeView, operation: Operation): FilterResult {
    return resultOf(this.#changeConditionsFor[operation], row);
  }

  /** Evaluates the row conditions, on the side of the change that `row` shows. */
  testRow(row: ChangeView): FilterResult {
    return resultOf(this.rowConditions, row);
  }
}

function resultOf(tests: readonly Expression[], row: ChangeView): FilterResult {
  let result: FilterResult = 'in';
  for (const test of tests) {
    const truth = truthOf(test.evaluate(row));
    if (truth === false || truth === null) return 'out';
    if (truth === INVALID) result = 'invalid';
    else if (truth === undefined && result === 'in') result = 'unknown';
  }
  return result;
}

function conjuncts(syntax: Syntax): Syntax[] {
  return syntax.kind === 'call' && syntax.text === 'AND' ? syntax.args.flatMap(conjuncts) : [syntax];
}
