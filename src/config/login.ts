import { isDeepStrictEqual } from 'node:util';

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

/** `replaceLogin` for a backend whose login is part of its URL. */
export function replaceUrlLogin(running: { readonly url: string }, fresh: { readonly url: string }): LoginReload {
  return replaceLogin(running, fresh, ['url'], ({ url }) => withoutLogin(url));
}

function withoutLogin(url: string): string[] {
  const [address = '', ...parameters] = url.replace(/\/\/[^/?]*@/, '//').split(/[?&]/);
  return [
    address,
    ...parameters.filter((parameter) => !/^(user|password|sslpassword|sslcert|sslkey)=/.test(parameter)),
  ];
}
