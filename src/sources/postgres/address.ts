import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import type { ClientConfig } from 'pg';
import { parse } from 'pg-connection-string';
import { type FirnError, messageOf } from '../../core/error.ts';
import { isLoopback } from '../../core/loopback.ts';
import { postgresError } from './errors.ts';

const MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];
const TLS_PARAMETERS = ['sslmode', 'sslrootcert', 'sslcert', 'sslkey', 'sslpassword'];
const OTHER_PARAMETERS = [
  'host',
  'port',
  'user',
  'password',
  'dbname',
  'options',
  'connect_timeout',
  'sslnegotiation',
  'hostaddr',
  'application_name',
  'channel_binding',
  'target_session_attrs',
];
const SERVER_KINDS = ['any', 'read-write', 'read-only', 'primary', 'standby', 'prefer-standby'];

/** One way to reach the server. */
export interface Route extends ClientConfig {
  readonly host: string;
  readonly port: number;
  /** `hostaddr`: where to connect. `host` is then only the name that TLS checks. */
  readonly address: string | undefined;
  readonly channelBinding: string;
  /** `target_session_attrs`. */
  readonly serverKind: string;
}

/**
 * The ways to reach the server, in the order in which libpq would try them. Files are read on each call, so a renewed
 * certificate needs no restart. Relative paths start at `folder`.
 */
export function routesTo(url: string, folder: string, env = process.env): Route[] {
  if (!/^postgres(ql)?:\/\//.test(url)) throw unusable('does not begin with postgres://');
  const mark = url.includes('?') ? url.indexOf('?') : url.length;
  // In libpq's URLs a plus sign stands for itself.
  const given = new URLSearchParams(url.slice(mark).replaceAll('+', '%2B'));
  const known = [...TLS_PARAMETERS, ...OTHER_PARAMETERS];
  const unknown = [...given.keys()].find((name) => !known.includes(name));
  if (unknown !== undefined) {
    // What does not look like a parameter's name may be a piece of a password.
    const named =
      /^[a-z_]{3,30}$/.test(unknown) && given.get(unknown) ? `the parameter ${unknown}, which` : 'a parameter that';
    throw unusable(`has ${named} firn does not know`, `Use only ${known.join(', ')}.`);
  }
  const oneOf = (name: string, choices: readonly string[]) => {
    const value = given.get(name) ?? (choices[0] as string);
    if (!choices.includes(value)) throw unusable(`has an unknown ${name}`, `Use one of ${choices.join(', ')}.`);
    return value;
  };
  let base: ReturnType<typeof parse>;
  try {
    base = parse(url.slice(0, mark));
  } catch {
    throw unusable('is not a URL', 'Name one host, and percent-encode any of @ : / ? # % in the user and password.');
  }
  const config = {
    host: given.get('host') ?? (base.host || env.PGHOST || given.get('hostaddr') || 'localhost'),
    address: given.get('hostaddr') ?? undefined,
    channelBinding: oneOf('channel_binding', ['prefer', 'disable', 'require']),
    serverKind: oneOf('target_session_attrs', SERVER_KINDS),
    port: Number(given.get('port') ?? (base.port || env.PGPORT || 5432)),
    user: given.get('user') ?? base.user,
    password: given.get('password') ?? (base.password || undefined),
    database: given.get('dbname') ?? base.database ?? undefined,
    options: given.get('options') ?? undefined,
    sslnegotiation: given.get('sslnegotiation') === 'direct' ? ('direct' as const) : undefined,
    connectionTimeoutMillis: 1000 * Number(given.get('connect_timeout') ?? 20),
  };
  if (!(config.port > 0 && config.port < 65536)) throw unusable('has no valid port');
  if (config.host.startsWith('/')) return [{ ...config, ssl: false }];
  const setting = (name: string) => given.get(name) ?? env[`PG${name.toUpperCase()}`];
  return tlsChoices(setting, folder, isLoopback(config.address ?? config.host)).map((ssl) => ({ ...config, ssl }));
}

function tlsChoices(
  setting: (name: string) => string | undefined,
  folder: string,
  isLocal: boolean,
): (ConnectionOptions | false)[] {
  const file = (name: string, usual: string): Buffer | undefined => {
    const named = setting(name);
    const path = named ? resolve(folder, named) : join(homedir(), '.postgresql', usual);
    if (!named && !existsSync(path)) return undefined;
    try {
      return readFileSync(path);
    } catch (error) {
      throw postgresError('POSTGRES_TLS', `${name} cannot be read: ${messageOf(error)}`, { place: 'firn.source.url' });
    }
  };
  const system = setting('sslrootcert') === 'system';
  // libpq's default, prefer, would give the password and the rows to anyone on the way who declines TLS.
  const mode = setting('sslmode') ?? (system || !isLocal ? 'verify-full' : 'prefer');
  if (!MODES.includes(mode)) throw unusable('has an unknown sslmode', `Use one of ${MODES.join(', ')}.`);
  if (setting('sslnegotiation') === 'direct' && MODES.indexOf(mode) < MODES.indexOf('require')) {
    throw unusable('has sslnegotiation=direct, which needs sslmode=require or stricter');
  }
  if (mode === 'disable') return [false];
  const ca = system ? undefined : file('sslrootcert', 'root.crt');
  // Anyone can get a certificate from a public authority, so without the host's name it proves nothing.
  if (mode !== 'verify-full' && (system || (mode === 'verify-ca' && !ca))) {
    throw unusable(`needs a file in sslrootcert for sslmode=${mode}`, 'Name one, or use sslmode=verify-full.');
  }
  const tls: ConnectionOptions = {
    ca,
    cert: file('sslcert', 'postgresql.crt'),
    key: file('sslkey', 'postgresql.key'),
    passphrase: setting('sslpassword'),
    rejectUnauthorized: mode === 'verify-full' || ca !== undefined,
    ...(mode === 'verify-full' ? {} : { checkServerIdentity: () => undefined }),
  };
  if (mode === 'allow') return [false, tls];
  return mode === 'prefer' ? [tls, false] : [tls];
}

function unusable(message: string, fix?: string): FirnError {
  return postgresError('POSTGRES_URL', `the URL ${message}`, { place: 'firn.source.url', fix });
}

/** The `application_name` that the URL asks for, as the server will show it. */
export function applicationNameIn(url: string): string | undefined {
  const name = new URLSearchParams(url.split('?')[1]?.replaceAll('+', '%2B')).get('application_name');
  return name?.replace(/[^ -~]/g, '?').slice(0, 63) || undefined;
}
