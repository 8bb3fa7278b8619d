import { hostname } from 'node:os';
import { basename } from 'node:path';
import { type Micros, type Transaction, timestampOf } from '../../core/event.ts';
import { MISSING } from '../../core/image.ts';
import { qualifiedName } from '../../core/table.ts';
import { Mistake } from '../params/tokens.ts';
import type { Row } from '../row.ts';
import { DateFormat } from './date-format.ts';
import { columnOf, type Definitions, INTEGER, type Scope, TEXT, type Term, termAt, wordAt } from './term.ts';

const text = (evaluate: Term['evaluate']): Term => ({ type: TEXT, evaluate });

/** The rows of a transaction share their time, and spelling it costs more than the rest of a row. */
let spelled: { time: Micros | null; text: string | null } = { time: null, text: null };

export function commitTimeOf({ time }: Transaction): string | null {
  if (time !== spelled.time) spelled = { time, text: time === null ? null : timestampOf(time) };
  return spelled.text;
}

export const COMMIT_TIME: Term = {
  type: { kind: 'timestamptz' },
  evaluate: (row) => commitTimeOf(row.change.transaction),
};

/** INSERT, UPDATE, DELETE or TRUNCATE. */
export const OPERATION = text(({ change: { kind } }) =>
  kind === 'read' || kind === 'copy' ? 'INSERT' : kind.toUpperCase(),
);

function operationType(row: Row): ReturnType<Term['evaluate']> {
  if (row.change.kind !== 'update') return OPERATION.evaluate(row);
  if (row.changesKey) return 'PK UPDATE';
  return row.change.table.columns.some((_, column) => row.after.tag(column) === MISSING) ? 'SQL COMPUPDATE' : 'UPDATE';
}

const CSN = text((row) => row.change.transaction.csn ?? null);
const TRANSACTION_ID = text((row) => row.change.transaction.id ?? null);
const OFFSET: Term = { type: INTEGER, evaluate: (row) => row.change.offset?.toString() ?? null };
const JULIAN = new DateFormat('JTS');

/** Values that differ from one change of a row to the next. */
const OF_CHANGE: Readonly<Record<string, Term>> = {
  'GGHEADER OPTYPE': text(operationType),
  'GGHEADER COMMITTIMESTAMP': COMMIT_TIME,
  'GGHEADER BEFOREAFTERINDICATOR': text((row) => (row.old ? 'BEFORE' : 'AFTER')),
  'TRANSACTION TIMESTAMP': COMMIT_TIME,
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

const TABLE_NAME = text((row) => qualifiedName(row.change.table));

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

export const ENVIRONMENT: Definitions = {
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
      const term = OF_CHANGE[name];
      if (!term) throw new Mistake(call, `@GETENV ('${words.join("', '")}') is not supported`);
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
