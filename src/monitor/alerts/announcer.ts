import pRetry from 'p-retry';
import type { Log } from '../../core/log.ts';
import type { Memo } from '../memo.ts';
import { type Alert, type AlertMessage, identityOf, messageOf } from './alert.ts';

const RETRY_MS = { first: 500, longest: 60_000 };

export interface AnnouncerOptions {
  readonly pipeline: string;
  /** Keeps the open alerts across restarts, so that none is sent twice and each is resolved. */
  readonly memo: Pick<Memo<Alert[]>, 'write'>;
  readonly log: Log;
  send(message: AlertMessage, signal: AbortSignal): Promise<void>;
}

/** Tells the hook of each alert once when it begins, and once when it is over. */
export class Announcer {
  readonly #options: AnnouncerOptions;
  /** Those that the hook has accepted as firing, and not yet as resolved. */
  readonly #open: Map<string, Alert>;

  constructor(options: AnnouncerOptions, open: readonly Alert[]) {
    this.#options = options;
    this.#open = byIdentity(open);
  }

  get open(): Alert[] {
    return [...this.#open.values()];
  }

  /** Sends what differs between `holding` and what the hook has been told. It keeps trying until `signal` aborts. */
  async announce(holding: readonly Alert[], signal: AbortSignal): Promise<void> {
    const wanted = byIdentity(holding);
    const begun = [...wanted.values()].filter((alert) => !this.#open.has(identityOf(alert)));
    const over = this.open.filter((alert) => !wanted.has(identityOf(alert)));
    for (const alerts of byKind(over)) await this.#deliver('resolved', alerts, signal);
    for (const alerts of byKind(begun)) await this.#deliver('firing', alerts, signal);
  }

  async #deliver(status: AlertMessage['status'], alerts: [Alert, ...Alert[]], signal: AbortSignal): Promise<void> {
    const { pipeline, memo, log, send } = this.#options;
    const message = messageOf(pipeline, status, alerts);
    const fields = { alert: message.alert, status };
    await pRetry(() => send(message, signal), {
      retries: Number.POSITIVE_INFINITY,
      minTimeout: RETRY_MS.first,
      maxTimeout: RETRY_MS.longest,
      signal,
      onFailedAttempt({ error, attemptNumber }) {
        const place = 'firn.alert.webhook';
        if (attemptNumber === 1) log.warn({ ...fields, place }, `the webhook did not take an alert: ${error.message}`);
      },
    });
    for (const alert of alerts) {
      if (status === 'firing') this.#open.set(identityOf(alert), alert);
      else this.#open.delete(identityOf(alert));
    }
    await memo.write(this.open);
    log.info(fields, `sent an alert: ${message.text}`);
  }
}

function byIdentity(alerts: readonly Alert[]): Map<string, Alert> {
  return new Map(alerts.map((alert) => [identityOf(alert), alert]));
}

function byKind(alerts: readonly Alert[]): Iterable<[Alert, ...Alert[]]> {
  const groups = new Map<string, [Alert, ...Alert[]]>();
  for (const alert of alerts) {
    const group = groups.get(alert.kind);
    if (group) group.push(alert);
    else groups.set(alert.kind, [alert]);
  }
  return groups.values();
}
