import { setTimeout as sleep } from 'node:timers/promises';
import { authenticate, type Credentials } from '../authentication.ts';
import type { Faults } from '../faults.ts';
import { DROP, type Reply, type Request, type Route } from '../server.ts';

export function refuse(status: number, code: string, message = code): Reply {
  return { status, json: { code, message } };
}

export function bearerOf({ headers }: Request): string {
  return /^Bearer (.+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
}

/** Snowpipe Streaming also takes an access token, if the request says that it is one. */
export function hasAccessToken(request: Request, { token }: Credentials): boolean {
  const type = String(request.headers['x-snowflake-authorization-token-type']);
  return ['OAUTH', 'PROGRAMMATIC_ACCESS_TOKEN'].includes(type) && bearerOf(request) === token;
}

/** The REST services take a key pair's JWT, with its times in seconds and a life of an hour at most. */
export function hasValidJwt(request: Request, credentials: Credentials, account: string): boolean {
  try {
    const TOKEN = bearerOf(request);
    const { sub, iat, exp } = JSON.parse(Buffer.from(TOKEN.split('.')[1] ?? '', 'base64url').toString());
    const LOGIN_NAME = String(sub).slice(account.length + 1);
    authenticate(credentials, { AUTHENTICATOR: 'SNOWFLAKE_JWT', ACCOUNT_NAME: account, LOGIN_NAME, TOKEN });
    return exp - iat <= 3600 && exp < 1e11;
  } catch {
    return false;
  }
}

/** Lets fault rules match a route's method and path, as in `POST /v2/.../rows`. A failure's `code` is its HTTP status. */
export function withFaults(faults: Faults, [path, handle]: Route): Route {
  return [
    path,
    async (request) => {
      const effect = faults.take(`${request.method} ${request.url.pathname}`);
      if (!effect) return handle(request);
      const done = 'when' in effect && effect.when === 'after' ? await handle(request) : undefined;
      if (effect.action === 'fail') return refuse(Number(effect.code), effect.message ?? 'INJECTED');
      if (effect.action === 'drop') return DROP;
      if (effect.action === 'hang') return new Promise(() => {});
      if (effect.action === 'delay') await sleep(effect.ms);
      return done ?? handle(request);
    },
  ];
}
