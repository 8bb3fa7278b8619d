import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Account } from './account.ts';
import { asSnowflakeError, SnowflakeError, unsupported } from './errors.ts';
import type { Effect, Faults } from './faults.ts';
import { driverRoute, failure, type Logins, parameterList, success } from './logins.ts';
import { toWire } from './results.ts';
import { DROP, type Reply, type Request } from './server.ts';
import type { Session } from './session.ts';

export interface LoggedStatement {
  sql: string;
  session: number;
  queryTag: string;
  queryId: string;
  /** How often the driver sent it. It runs at most once. */
  requests: number;
  /** 'running', 'ok' or an error code. */
  outcome: string;
  /** It needed a running warehouse. */
  wakes?: boolean;
}

interface Query {
  log: LoggedStatement;
  requestId: string | null;
  effect: Effect | undefined;
  cancel: AbortController;
  reply?: Promise<Reply>;
}

/** Snowflake answers "still running" after this long, and the driver then polls. */
const POLL_AFTER_MS = 45_000;
const REMEMBERED_QUERIES = 500;

/** The part of the driver's protocol that runs statements. Faults are injected here. */
export class Queries {
  readonly log: LoggedStatement[] = [];
  readonly #queries: Query[] = [];
  readonly #account: Account;
  readonly #logins: Logins;
  readonly #faults: Faults;
  readonly #onStatement: ((statement: LoggedStatement) => void) | undefined;

  readonly routes = [
    driverRoute(/^\/queries\/v1\/query-request$/, (request) => this.#submit(request)),
    driverRoute(/^\/queries\/[\w-]+\/result$/, (request) => this.#answer(this.#find(request))),
    driverRoute(/^\/queries\/[\w-]+\/abort-request$/, (request) => {
      this.#find(request).cancel.abort(new SnowflakeError('000604', 'SQL execution canceled'));
      return success(null);
    }),
  ];

  constructor(account: Account, logins: Logins, faults: Faults, onStatement?: (statement: LoggedStatement) => void) {
    this.#account = account;
    this.#logins = logins;
    this.#faults = faults;
    this.#onStatement = onStatement;
  }

  cancelAll(): void {
    for (const { cancel } of this.#queries) cancel.abort(new SnowflakeError('000604', 'SQL execution canceled'));
  }

  #find(request: Request): Query {
    this.#logins.sessionOf(request);
    const id = request.url.pathname.split('/')[2];
    const { requestId } = JSON.parse(request.body.toString() || '{}');
    const query = this.#queries.find((each) => each.log.queryId === id || each.requestId === requestId);
    if (!query) throw new SnowflakeError('000709', 'Statement not found');
    return query;
  }

  async #submit(request: Request): Promise<Reply> {
    const session = this.#logins.sessionOf(request);
    const { sqlText: sql, bindings, parameters } = JSON.parse(request.body.toString());
    if (bindings) throw unsupported('bind variables');
    const requestId = request.url.searchParams.get('requestId');
    const queryTag = parameters?.QUERY_TAG ?? session.parameters.QUERY_TAG;
    const query =
      this.#queries.find((each) => requestId && each.requestId === requestId) ??
      this.#register(session, sql, queryTag, requestId);
    const first = ++query.log.requests === 1;

    if (isDue(query.effect, 'hang', 'before')) return new Promise(() => {});
    if (first && isDue(query.effect, 'drop', 'before')) return DROP;
    query.reply ??= this.#run(session, query);
    if (isDue(query.effect, 'hang', 'after')) return new Promise(() => {});
    if (first && isDue(query.effect, 'drop', 'after')) return query.reply.then(() => DROP);
    return this.#answer(query);
  }

  #register(session: Session, sql: string, queryTag: string, requestId: string | null): Query {
    const log = { sql, session: session.id, queryTag, queryId: randomUUID(), requests: 0, outcome: 'running' };
    const query = { log, requestId, effect: this.#faults.take(sql), cancel: new AbortController() };
    this.log.push(log);
    this.#queries.push(query);
    const oldest = this.#queries.findIndex((each) => each.log.outcome !== 'running');
    if (this.#queries.length > REMEMBERED_QUERIES && oldest >= 0) this.#queries.splice(oldest, 1);
    return query;
  }

  #answer({ reply, log: { queryId } }: Query): Promise<Reply> {
    const running = {
      json: { success: true, code: '333333', data: { queryId, getResultUrl: `/queries/${queryId}/result` } },
    };
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, POLL_AFTER_MS, running).unref();
      reply?.then(resolve).finally(() => clearTimeout(timer));
    });
  }

  async #run(session: Session, query: Query): Promise<Reply> {
    const { log, effect, cancel } = query;
    const seconds = session.parameters.STATEMENT_TIMEOUT_IN_SECONDS || 604_800;
    const timeout = `Statement reached its statement or warehouse timeout of ${seconds} second(s) and was canceled.`;
    const timer = setTimeout(() => cancel.abort(new SnowflakeError('000630', timeout)), seconds * 1000).unref();
    const { wakes } = session;
    try {
      await this.#injectFault(session, query, 'before');
      const result = await this.#account.execute(session, log.sql, {
        cancelled: cancel.signal,
        skipRows: effect?.action === 'short-copy' ? effect.rows : 0,
        loseUpload: effect?.action === 'lose-upload',
      });
      await this.#injectFault(session, query, 'after');
      log.outcome = 'ok';
      return success({
        ...toWire(result),
        queryId: log.queryId,
        parameters: parameterList(session),
        finalDatabaseName: session.database,
        finalSchemaName: session.schema,
        finalWarehouseName: session.warehouse,
        finalRoleName: session.role,
      });
    } catch (error) {
      log.outcome = asSnowflakeError(error).code;
      return failure(error, log.queryId);
    } finally {
      clearTimeout(timer);
      log.wakes = session.wakes > wakes;
      this.#onStatement?.(log);
    }
  }

  async #injectFault(session: Session, { effect, cancel }: Query, when: 'before' | 'after'): Promise<void> {
    // A cancelled delay just ends: execute() then reports the cancellation, if there is still anything to cancel.
    if (isDue(effect, 'delay', when)) await sleep(effect.ms, undefined, { signal: cancel.signal }).catch(() => {});
    if (isDue(effect, 'hold', when)) await effect.until;
    if (isDue(effect, 'fail', when)) {
      await this.#account.statementFailed(session);
      throw new SnowflakeError(effect.code, effect.message ?? 'Injected failure.');
    }
    if (isDue(effect, 'abort-transaction', when))
      await this.#account.alone(() => this.#account.transactions.rollback(session));
    if (isDue(effect, 'kill-session', when)) {
      await this.#account.endSession(session);
      throw new SnowflakeError('390111', 'Session no longer exists. New login required.');
    }
  }
}

function isDue<Action extends Effect['action']>(
  effect: Effect | undefined,
  action: Action,
  when: 'before' | 'after',
): effect is Effect & { action: Action } {
  return effect?.action === action && (('when' in effect && effect.when) || 'before') === when;
}
