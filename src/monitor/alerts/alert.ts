import { formatNames } from '../format.ts';

export type AlertKind = 'stopped' | 'failed' | 'behind' | 'blocked' | 'drifted' | 'sourceLog';

/**
 * Something that a person should hear of. It leaves the machine, so it holds no error's message and no table's reason:
 * those may quote a row.
 */
export interface Alert {
  readonly kind: AlertKind;
  /** Of `blocked` and `drifted`. */
  readonly table?: string;
  /** Of `failed`. */
  readonly code?: string;
  /** A sentence or two for people. A change in it makes no new alert. */
  readonly detail: string;
}

/** The body of a POST. */
export interface AlertMessage {
  readonly text: string;
  readonly pipeline: string;
  readonly alert: AlertKind;
  readonly status: 'firing' | 'resolved';
  readonly tables?: readonly string[];
  readonly code?: string;
}

const HEADLINES: Record<AlertKind, Record<AlertMessage['status'], string>> = {
  stopped: { firing: 'has been stopped', resolved: 'is running again' },
  failed: { firing: 'has stopped with an error', resolved: 'has got past its error' },
  behind: { firing: 'has fallen behind', resolved: 'has caught up' },
  blocked: { firing: 'has blocked', resolved: 'no longer blocks' },
  drifted: { firing: 'has found drift in', resolved: 'no longer finds drift in' },
  sourceLog: { firing: "is near the limit of the source's log", resolved: "is clear of the limit of the source's log" },
};

export function identityOf({ kind, table, code }: Alert): string {
  return JSON.stringify([kind, table, code]);
}

/** One message for alerts of one kind, so that a fault in a thousand tables is not a thousand messages. */
export function messageOf(
  pipeline: string,
  status: AlertMessage['status'],
  alerts: readonly [Alert, ...Alert[]],
): AlertMessage {
  const [{ kind, code, detail }] = alerts;
  const tables = alerts.flatMap(({ table }) => table ?? []);
  const headline = `firn ${pipeline} ${HEADLINES[kind][status]}${tables.length > 0 ? ` ${formatNames(tables)}` : ''}.`;
  const text = status === 'firing' ? `${headline} ${detail}` : headline;
  return { text, pipeline, alert: kind, status, tables: tables.length > 0 ? tables : undefined, code };
}
