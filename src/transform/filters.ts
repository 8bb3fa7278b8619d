import type { Expression } from './expression/compiler.ts';
import { truthOf } from './expression/conditions.ts';
import type { Syntax } from './expression/syntax.ts';
import type { Outputs } from './outputs.ts';
import type { Filter, Operation } from './params/rules.ts';
import { INVALID, type Row } from './row.ts';

/** `unknown`: a value it needs is missing. `invalid`: a value it needs cannot be compared. */
export type Verdict = 'in' | 'out' | 'unknown' | 'invalid';

interface Gate {
  readonly test: Expression;
  readonly only: readonly Operation[] | undefined;
}

/**
 * A MAP's FILTER and WHERE clauses, cut at their ANDs into two kinds. A condition on the row's values says which rows
 * the target holds, so a row can leave it. A gate looks at the change itself, as `@GETENV ('TRANSACTION', 'CSN') > n`
 * does, so a change that fails it is passed over and its row stays.
 */
export class Filters {
  readonly conditions: Expression[] = [];
  readonly #gates: Gate[] = [];
  readonly #gatesOf: Record<Operation, Expression[]>;

  constructor(filters: readonly Filter[], outputs: Outputs) {
    for (const { condition, only } of filters) {
      for (const test of conjuncts(condition).map((syntax) => outputs.compile(syntax))) {
        if (only || test.volatile) this.#gates.push({ test, only });
        else this.conditions.push(test);
      }
    }
    const gatesOf = (operation: Operation) =>
      this.#gates.filter(({ only }) => only?.includes(operation) ?? true).map(({ test }) => test);
    this.#gatesOf = { insert: gatesOf('insert'), update: gatesOf('update'), delete: gatesOf('delete') };
  }

  get isEmpty(): boolean {
    return this.conditions.length === 0 && this.#gates.length === 0;
  }

  get hasGates(): boolean {
    return this.#gates.length > 0;
  }

  get reads(): number[] {
    return [...new Set([...this.conditions, ...this.#gates.map(({ test }) => test)].flatMap((test) => test.reads))];
  }

  admits(row: Row, operation: Operation): Verdict {
    return verdictOf(this.#gatesOf[operation], row);
  }

  holds(row: Row): Verdict {
    return verdictOf(this.conditions, row);
  }
}

function verdictOf(tests: readonly Expression[], row: Row): Verdict {
  let verdict: Verdict = 'in';
  for (const test of tests) {
    const truth = truthOf(test.evaluate(row));
    if (truth === false || truth === null) return 'out';
    if (truth === INVALID) verdict = 'invalid';
    else if (truth === undefined && verdict === 'in') verdict = 'unknown';
  }
  return verdict;
}

function conjuncts(syntax: Syntax): Syntax[] {
  return syntax.kind === 'call' && syntax.text === 'AND' ? syntax.args.flatMap(conjuncts) : [syntax];
}
