import { hostname } from 'node:os';
import { basename } from 'node:path';
import { type Micros, type Transaction, timestampOf } from '../../core/event.ts';
import { MISSING } from '../../core/image.ts';
import { qualifiedName } from '../../core/table.ts';
import type { ChangeView } from '../change-view.ts';
import { ParameterError } from '../params/tokens.ts';
import { DateFormat } from './date-format.ts';
import { columnOf, type FunctionDefinitions, INTEGER, type Scope, TEXT, type Term, termAt, wordAt } from './term.ts';

const text = (evaluate: Term['evaluate']): Term => ({ type: TEXT, evaluate });

/** Formats commit times. It keeps the last result, as a transaction's rows share one time and formatting is slow. */
export function commitTimeFormatter(): (transaction: Transaction) => string | null {
  let lastTime: Micros | null = null;
  let lastText: string | null = null;
  return ({ time }) => {
    if (time !== lastTime) {
      lastTime = time;
      lastText = time === null ? null : timestampOf(time);
    }
    return lastText;
  };
}

export function commitTimeTerm(): Term {
  const format = commitTimeFormatter();
  return { type: { kind: 'timestamptz' }, evaluate: (row) => format(row.change.transaction) };
}

/** INSERT, UPDATE, DELETE or TRUNCATE. */
export const OPERATION = text(({ change: { kind } }) =>
  kind === 'read' || kind === 'copy' ? 'INSERT' : kind.toUpperCase(),
);

function operationType(row: ChangeView): ReturnType<Term['evaluate']> {
  if (row.change.kind !== 'update') return OPERATION.evaluate(row);
  if (row.changesKey) return 'PK UPDATE';
  return row.change.table.columns.some((_, column) => row.after.tag(column) === MISSING) ? 'SQL COMPUPDATE' : 'UPDATE';
}

const CSN = text((row) => row.change.transaction.csn ?? null);
const TRANSACTION_ID = text((row) => row.change.transaction.id ?? null);
const OFFSET: Term = { type: INTEGER, evaluate: (row) => row.change.offset?.toString() ?? null };
const JULIAN = new DateFormat('JTS');

/** Values that differ from one change of a row to the next. */
function changeValues(): Readonly<Record<string, Term>> {
  return {
    'GGHEADER OPTYPE': text(operationType),
    'GGHEADER COMMITTIMESTAMP': commitTimeTerm(),
    'GGHEADER BEFOREAFTERINDICATOR': text((row) => (row.old ? 'BEFORE' : 'AFTER')),
    'TRANSACTION TIMESTAMP': commitTimeTerm(),
    'TRANSACTION CSN': CSN,
    'ORATRANSACTION SCN': CSN,
    'TRANSACTION XID': TRANSACTION_ID,
    'TRANSACTION TRANSACTIONID': TRANSACTION_ID,
    'ORATRANSACTION XID': TRANSACTION_ID,
    'ORATRANSACTION TRANSACTIONID': TRANSACTION_ID,
    'RECORD FILERBA': OFFSET,
    'RECORD FILESEQNO': {
      type: INTEGER,
      evaluate: (row) => /0*(\d{1,18})$/.exec(basename(row.change.file))?.[1] ?? null,
    },
  };
}

const LAG_UNITS_MS: Readonly<Record<string, number>> = { 'LAG MSEC': 1, 'LAG SEC': 1000, 'LAG MIN': 60_000 };

/** The time from a change's commit until it is mapped, in whole units. */
function lagTerm(name: string, scope: Scope): Term | undefined {
  const unit = LAG_UNITS_MS[name];
  if (unit === undefined) return undefined;
  const lagOf = ({ time }: Transaction) =>
    time === null ? null : String(Math.trunc((scope.now() - time / 1000) / unit));
  return { type: INTEGER, evaluate: (row) => lagOf(row.change.transaction) };
}

const TABLE_NAME = text((row) => qualifiedName(row.change.table));

/** Values that are the same for every change of a table. */
function constants(scope: Scope): Readonly<Record<string, Term>> {
  const host = hostname();
  return {
    'GGHEADER TABLENAME': TABLE_NAME,
    'GGHEADER OBJECTNAME': TABLE_NAME,
    'GGENVIRONMENT GROUPNAME': text(() => scope.group),
    'GGENVIRONMENT GROUPTYPE': text(() => 'REPLICAT'),
    'GGENVIRONMENT HOSTNAME': text(() => host),
  };
}

export const ENVIRONMENT: FunctionDefinitions = {
  '@GETENV': {
    arity: [1, 2],
    build(call, scope) {
      const words = call.args.map((_, index) => wordAt(call, index).toUpperCase());
      const name = words.join(' ');
      const constant = constants(scope)[name];
      if (constant) return constant;
      scope.markVolatile();
      if (name === 'JULIANTIMESTAMP')
        return { type: INTEGER, evaluate: () => JULIAN.write(BigInt(Math.floor(scope.now())) * 1000n) };
      const term = changeValues()[name] ?? lagTerm(name, scope);
      if (!term) throw new ParameterError(call, `@GETENV ('${words.join("', '")}') is not supported`);
      return term;
    },
  },
  '@TOKEN': {
    arity: [1, 1],
    build(call, scope) {
      scope.markVolatile();
      const name = wordAt(call, 0);
      const upper = name.toUpperCase();
      return text(
        ({ change: { tokens } }) =>
          tokens?.get(name) ?? [...(tokens ?? [])].find(([key]) => key.toUpperCase() === upper)?.[1] ?? null,
      );
    },
  },
  '@BEFORE': {
    arity: [1, 1],
    build(call, scope) {
      scope.markVolatile();
      const column = columnOf(call, call.args[0], scope);
      return { type: termAt(call, 0, scope).type, evaluate: (row) => row.value(column, true) };
    },
  },
  '@AFTER': {
    arity: [1, 1],
    build(call, scope) {
      scope.markVolatile();
      const column = columnOf(call, call.args[0], scope);
      return {
        type: termAt(call, 0, scope).type,
        evaluate: (row) => (row.change.kind === 'delete' ? undefined : row.value(column, false)),
      };
    },
  },
};
