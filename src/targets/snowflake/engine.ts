import type { Clock } from '../../core/clock.ts';
import type { Connection, SqlResult } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import type { Finding } from '../../core/finding.ts';
import { type ExistingTable, OWN_SCHEMA, type TableName, type TargetColumn } from '../../core/target-table.ts';
import { type Dialect, type Engine, quote } from '../../sql/engine.ts';
import { recordsOf } from '../../sql/script.ts';
import { type Assumption, assertNoneFalse } from './assumptions/verdicts.ts';
import { SnowflakeCloner } from './cloner.ts';
import { literal, parseType } from './dialect.ts';
import { SnowflakeGovernance } from './governance/governance.ts';
import type { IcebergTableChecks } from './iceberg-tables/checks.ts';
import { narrowed } from './iceberg-tables/dialect.ts';
import { stageLoader } from './loader.ts';
import { transactionsLocking } from './locks.ts';
import type { Stage } from './stage/stage.ts';
import { MissingWarehouse, onWarehouseFor, type Warehouses } from './warehouses.ts';

/** A SHOW with no LIMIT fails if it has more rows than this. */
const PAGE_ROWS = 10_000;
const UNANSWERED = ['SNOWFLAKE_UNREACHABLE', 'SNOWFLAKE_TIMEOUT'];

export interface SnowflakeEngineOptions {
  readonly dialect: Dialect;
  readonly stage: Stage;
  readonly clock: Clock;
  readonly warehouses?: Warehouses;
  /** Given where the replicated tables are Iceberg tables. */
  readonly icebergTables?: IcebergTableChecks;
  /** What the pipeline relies on. It does not start if one of them has been found false. */
  readonly assumptions?: readonly Assumption[];
  connect(): Promise<Connection>;
  /** Whether what has this name is firn's own, and will be dropped if a table needs the name. */
  givesUpName?(session: Connection, name: TableName): Promise<boolean>;
  /** What `check` reports after its own findings. */
  moreChecks?(session: Connection): Promise<Finding[]>;
}

export function snowflakeEngine(options: SnowflakeEngineOptions): Engine {
  const { dialect, stage, clock, warehouses, icebergTables, connect, moreChecks } = options;
  const database = dialect.rules.database ?? '';
  return {
    dialect,
    loader: stageLoader(stage, dialect, clock),
    replacer: new SnowflakeCloner(dialect, clock),
    governance: new SnowflakeGovernance(dialect, clock, (session, name) => describe(session, dialect, name)),
    exclusive: false,
    suitsMerge: () => true,
    withCompute: (session, batch, apply, stays) => onWarehouseFor(batch, warehouses, session, apply, stays),
    connect,
    async assertCompatible(session) {
      const ownTables = await listTables(session, `${quote(database)}.${quote(OWN_SCHEMA)}`);
      assertNoneFalse(options.assumptions ?? [], ownTables ?? []);
      await icebergTables?.assertAllInPlace(session);
    },
    async describe(session, name) {
      if (await options.givesUpName?.(session, name)) return null;
      const existing = await describe(session, dialect, name);
      if (existing) await icebergTables?.assertIceberg(session, name);
      return existing;
    },
    listTables: (session, name) => listTables(session, `${quote(name.database ?? database)}.${quote(name.schema)}`),
    sessions: {
      idOf: async (session) => (await session.run('SELECT CURRENT_SESSION()')).rows[0]?.[0] ?? '',
      abort: abortSession,
    },
    async abortTransactions(session, name, table) {
      const named = recordsOf(await session.run('SHOW TRANSACTIONS')).filter((open) => open.name?.startsWith(name));
      const locking = table ? await transactionsLocking(session, dialect.table(table)) : [];
      for (const id of new Set([...named.map((open) => open.id ?? ''), ...locking]))
        if (/^-?\d+$/.test(id)) await session.run(`SELECT SYSTEM$ABORT_TRANSACTION(${id})`);
    },
    check: async (session) => [
      ...(await checkLogin(session, database)),
      ...((await icebergTables?.check(session)) ?? []),
      ...((await moreChecks?.(session)) ?? []),
    ],
    ownObjects: (session) => stage.ownObjects(session),
    close: () => stage.close(),
  };
}

function unlessAbsent(result: Promise<SqlResult>): Promise<SqlResult | null> {
  return result.catch((error) =>
    error instanceof FirnError && error.code === 'SNOWFLAKE_NOT_FOUND' ? null : Promise.reject(error),
  );
}

/** Snowflake does not document its answer for a session that has ended, so only the lack of an answer is a failure. */
async function abortSession(session: Connection, id: string): Promise<void> {
  if (!/^\d+$/.test(id)) return;
  for (const name of ['CANCEL_ALL_QUERIES', 'ABORT_SESSION']) {
    await session.run(`SELECT SYSTEM$${name}(${id})`).catch((error) => {
      if (!(error instanceof FirnError) || UNANSWERED.includes(error.code)) throw error;
    });
  }
}

async function listTables(session: Connection, schema: string): Promise<string[] | null> {
  const names: string[] = [];
  for (;;) {
    const last = names.at(-1);
    const from = last === undefined ? '' : ` FROM ${literal(last)}`;
    const page = await unlessAbsent(session.run(`SHOW TABLES IN SCHEMA ${schema} LIMIT ${PAGE_ROWS}${from}`));
    if (!page) return null;
    names.push(...recordsOf(page).map((table) => table.name ?? ''));
    if (page.rows.length < PAGE_ROWS) return names;
  }
}

async function describe(session: Connection, dialect: Dialect, name: TableName): Promise<ExistingTable | null> {
  const result = await unlessAbsent(session.run(`DESCRIBE TABLE ${dialect.table(name)}`));
  if (!result) return null;
  const described = recordsOf(result);
  const columns = described.map((column): TargetColumn => {
    const identity = /^(IDENTITY|AUTOINCREMENT)\b/i.test(column.default ?? '');
    return {
      name: column.name ?? '',
      type: narrowed(parseType(column.type ?? ''), column['source iceberg type']),
      default: identity ? undefined : (column.default ?? undefined),
      generated: column.kind === 'VIRTUAL' ? 'virtual' : identity ? 'identity' : undefined,
      masked: column['policy name'] ? true : undefined,
    };
  });
  const primaryKey = described.filter((column) => column['primary key'] === 'Y').map((column) => column.name ?? '');
  return { name, columns, primaryKey };
}

/** A login succeeds whether or not its warehouse and database exist. */
async function checkLogin(session: Connection, database: string): Promise<Finding[]> {
  const { rows } = await session.run(
    'SELECT CURRENT_WAREHOUSE() AS "W", CURRENT_DATABASE() AS "D", CURRENT_ROLE() AS "R"',
  );
  const [warehouse, current, role] = rows[0] ?? [];
  const findings: Finding[] = [];
  if (!warehouse) findings.push(new MissingWarehouse(role));
  if (!current) {
    const fix = `Correct db= in the connection URL, or GRANT USAGE, CREATE SCHEMA ON DATABASE ${quote(database)} TO ROLE ${role};`;
    findings.push({
      level: 'error',
      subject: 'target',
      message: `database ${database} does not exist, or the role cannot use it`,
      fix,
    });
  }
  const message = `logged in to Snowflake: database ${current}, warehouse ${warehouse}, role ${role}`;
  return findings.length ? findings : [{ level: 'ok', subject: 'target', message }];
}
