import { closest, distance } from 'fastest-levenshtein';
import type { Column } from '../../core/table.ts';
import { ParameterError } from '../params/tokens.ts';
import { CONDITIONS } from './conditions.ts';
import { DATES } from './dates.ts';
import { ENVIRONMENT } from './environment.ts';
import { NUMBERS, typeOfLiteral } from './numbers.ts';
import { STRINGS } from './strings.ts';
import type { Call, ColumnName, Syntax } from './syntax.ts';
import {
  type FunctionDefinition,
  type FunctionDefinitions,
  type PipelineEnvironment,
  type Scope,
  TEXT,
  type Term,
  UNKNOWN,
} from './term.ts';

const DEFINITIONS: FunctionDefinitions = { ...CONDITIONS, ...NUMBERS, ...STRINGS, ...DATES, ...ENVIRONMENT };

export interface Expression extends Term {
  /** The source columns it uses. */
  readonly reads: readonly number[];
  /** It depends on the change itself, such as its time, so one row can give it different values. */
  readonly volatile: boolean;
}

/** The table an expression is compiled for. */
export interface TableScope extends PipelineEnvironment {
  readonly columns: readonly Column[];
  readonly key: readonly number[] | undefined;
  /** An index past the last column stands for one that has not been seen yet, and reads as missing. */
  find(name: ColumnName): number;
}

export function compile(root: Syntax, subject: TableScope): Expression {
  const reads = new Set<number>();
  let volatile = false;
  const scope: Scope = {
    now: subject.now,
    group: subject.group,
    column(name) {
      const index = subject.find(name);
      reads.add(index);
      return index;
    },
    keyColumns: (place) =>
      (subject.key?.length ? subject.key.map((index) => subject.columns[index] as Column) : subject.columns).map(
        ({ name }) => ({ text: name, verbatim: true, place }),
      ),
    markVolatile() {
      volatile = true;
    },
    compile(syntax) {
      if (syntax.kind === 'column') {
        const index = scope.column(syntax);
        return { type: subject.columns[index]?.type ?? UNKNOWN, evaluate: (row) => row.value(index) };
      }
      const { text } = syntax;
      if (syntax.kind !== 'call')
        return { type: syntax.kind === 'number' ? typeOfLiteral(text) : TEXT, evaluate: () => text };
      return definitionOf(syntax).build(syntax, scope);
    },
  };
  const term = scope.compile(root);
  return { ...term, reads: [...reads], volatile };
}

/** Finds the function that a call names, and checks the number of its arguments. */
function definitionOf(call: Call): FunctionDefinition {
  const { text: name, args } = call;
  const definition = DEFINITIONS[name];
  if (!definition) {
    const near = closest(name, Object.keys(DEFINITIONS));
    const hint = distance(name, near) <= 2 ? `: did you mean ${near}?` : '';
    throw new ParameterError(call, `${name} is not supported${hint}`);
  }
  const [fewest, most] = definition.arity;
  if (args.length < fewest || args.length > most) {
    throw new ParameterError(call, `${name} takes ${describeArity(fewest, most)} arguments, not ${args.length}`);
  }
  return definition;
}

function describeArity(fewest: number, most: number): string {
  if (fewest === most) return String(fewest);
  return most === Infinity ? `at least ${fewest}` : `${fewest} to ${most}`;
}

/** Compiles for no table, so that a wrong call is reported when the file is read and not at its table's first change. */
export function validateExpression(syntax: Syntax): void {
  compile(syntax, { columns: [], key: undefined, find: () => 0, now: () => 0, group: '' });
}
