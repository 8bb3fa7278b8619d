import { isDeepStrictEqual } from 'node:util';
import type { SourceLogin } from '../core/login.ts';

/** `elsewhere`: the file now names another server, so the login was left as it was. */
export type LoginReload = 'same' | 'replaced' | 'elsewhere';

/**
 * Copies the login's `fields` into the running settings, which a backend reads again whenever it connects.
 * Credentials that were meant for another server are never sent to the one in use.
 */
export function replaceLogin<T extends object>(
  running: T,
  fresh: T,
  fields: readonly (keyof T)[],
  addressOf: (settings: T) => unknown,
): LoginReload {
  if (!isDeepStrictEqual(addressOf(running), addressOf(fresh))) return 'elsewhere';
  if (fields.every((field) => isDeepStrictEqual(running[field], fresh[field]))) return 'same';
  for (const field of fields) running[field] = fresh[field];
  return 'replaced';
}

interface UrlLogin {
  readonly url: string;
  readonly login?: () => SourceLogin;
}

/** `replaceLogin` for a backend whose login is part of its URL, or is given by a function. */
export function replaceUrlLogin(running: UrlLogin, fresh: UrlLogin): LoginReload {
  const isSame = running.url === fresh.url && isDeepStrictEqual(running.login?.(), fresh.login?.());
  const outcome = replaceLogin(running, fresh, ['url', 'login'], ({ url }) => withoutLogin(url));
  return outcome === 'replaced' && isSame ? 'same' : outcome;
}

function withoutLogin(url: string): string[] {
  const [address = '', ...parameters] = url.replace(/\/\/[^/?]*@/, '//').split(/[?&]/);
  return [
    address,
    ...parameters.filter((parameter) => !/^(user|password|sslpassword|sslcert|sslkey)=/.test(parameter)),
  ];
}
