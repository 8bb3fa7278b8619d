import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { SslOptions } from 'mysql2';
import { type FirnError, messageOf } from '../../../core/error.ts';
import { isLoopback } from '../../../core/loopback.ts';
import { mysqlError } from '../errors.ts';

const MODES = ['DISABLED', 'PREFERRED', 'REQUIRED', 'VERIFY_CA', 'VERIFY_IDENTITY'];
/** Named as the options of the `mysql` client are. */
const PARAMETERS = [
  'ssl-mode',
  'ssl-ca',
  'ssl-cert',
  'ssl-key',
  'socket',
  'server-public-key-path',
  'get-server-public-key',
];

export interface Address {
  readonly host: string;
  readonly port: number;
  readonly socketPath: string | undefined;
  readonly user: string;
  readonly password: string;
  readonly database: string | undefined;
  readonly ssl: SslOptions | undefined;
  /** Go on without TLS if the server has none. */
  readonly tlsOptional: boolean;
  readonly serverPublicKey: Buffer | undefined;
  readonly allowPublicKeyRetrieval: boolean;
}

/** Files are read on each call, so a renewed certificate needs no restart. Relative paths start at `folder`. */
export function addressOf(url: string, folder: string): Address {
  if (!/^(mysql|mariadb):\/\//.test(url)) throw unusable('does not begin with mysql://');
  const { parameters, ...parts } = partsOf(url);
  if ([...parameters.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw unusable('has a parameter that firn does not know', `Use only ${PARAMETERS.join(', ')}.`);
  }
  if (!parts.user) throw unusable('names no user');
  const file = (name: string): Buffer | undefined => {
    const path = parameters.get(name);
    try {
      return path ? readFileSync(resolve(folder, path)) : undefined;
    } catch (error) {
      throw mysqlError('MYSQL_TLS', `${name} cannot be read: ${messageOf(error)}`, { place: 'firn.source.url' });
    }
  };
  const socket = parameters.get('socket');
  const ca = file('ssl-ca');
  const mode =
    parameters.get('ssl-mode')?.toUpperCase() ?? (ca ? 'VERIFY_CA' : socket ? 'DISABLED' : defaultMode(parts.host));
  if (!MODES.includes(mode)) throw unusable('has an unknown ssl-mode', `Use one of ${MODES.join(', ')}.`);
  // Anyone can get a certificate from a public authority, so without the host's name it proves nothing.
  if (mode === 'VERIFY_CA' && !ca) {
    throw unusable('needs a file in ssl-ca for ssl-mode=VERIFY_CA', 'Name one, or use ssl-mode=VERIFY_IDENTITY.');
  }
  const retrieval = parameters.get('get-server-public-key') ?? 'false';
  if (!/^(true|false)$/.test(retrieval)) throw unusable('needs true or false in get-server-public-key');
  const checks = { rejectUnauthorized: mode.startsWith('VERIFY'), verifyIdentity: mode === 'VERIFY_IDENTITY' };
  return {
    ...parts,
    socketPath: socket ? resolve(folder, socket) : undefined,
    ssl: mode === 'DISABLED' ? undefined : { ca, cert: file('ssl-cert'), key: file('ssl-key'), ...checks },
    tlsOptional: mode === 'PREFERRED',
    serverPublicKey: file('server-public-key-path'),
    allowPublicKeyRetrieval: retrieval === 'true',
  };
}

/** PREFERRED, the client's own default, would give the rows to anyone on the way who declines TLS. */
const defaultMode = (host: string) => (isLoopback(host) ? 'PREFERRED' : 'VERIFY_IDENTITY');

function partsOf(text: string) {
  try {
    const url = new URL(text);
    if (url.hash || url.port === '0' || url.hostname.includes(',')) throw new URIError();
    return {
      host: url.hostname.replace(/^\[|\]$/g, '') || 'localhost',
      port: Number(url.port || 3306),
      user: decodeURIComponent(url.username),
      password: decodeURIComponent(url.password),
      database: decodeURIComponent(url.pathname.slice(1)) || undefined,
      parameters: new URLSearchParams(url.search.replaceAll('+', '%2B')),
    };
  } catch {
    throw unusable('is not a URL', 'Name one host, and percent-encode any of @ : / ? # % in the user and password.');
  }
}

function unusable(message: string, fix?: string): FirnError {
  return mysqlError('MYSQL_URL', `the URL ${message}`, { place: 'firn.source.url', fix });
}
