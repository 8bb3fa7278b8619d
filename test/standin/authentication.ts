import { createHash, createPublicKey, type KeyObject, verify } from 'node:crypto';
import { SnowflakeError } from './errors.ts';

/** With none of these set, any login succeeds. With any secret set, a login must prove one of those that are. */
export interface Credentials {
  user?: string;
  password?: string;
  /** PEM text or a key, for key-pair logins. */
  publicKey?: string | KeyObject;
  /** For PROGRAMMATIC_ACCESS_TOKEN, OAUTH and WORKLOAD_IDENTITY logins. */
  token?: string;
}

export interface LoginRequest {
  ACCOUNT_NAME?: string;
  LOGIN_NAME?: string;
  AUTHENTICATOR?: string;
  PASSWORD?: string;
  TOKEN?: string;
  SESSION_PARAMETERS?: Record<string, unknown>;
}

export function authenticate({ user, password, publicKey, token }: Credentials, login: LoginRequest): void {
  const open = password === undefined && publicKey === undefined && token === undefined;
  const rightUser = !user || !login.LOGIN_NAME || user.toUpperCase() === login.LOGIN_NAME.toUpperCase();
  const demand = (proven: boolean, code: string, message: string) => {
    if (!rightUser || !(open || proven)) throw new SnowflakeError(code, message);
  };
  const rightToken = token !== undefined && login.TOKEN === token;
  const authenticator = login.AUTHENTICATOR?.toUpperCase();
  if (authenticator === 'SNOWFLAKE_JWT') {
    demand(publicKey !== undefined && isValidJwt(login, publicKey), '390144', 'JWT token is invalid.');
  } else if (authenticator === 'OAUTH' || authenticator === 'WORKLOAD_IDENTITY') {
    demand(rightToken, '390303', 'Invalid OAuth access token.');
  } else if (authenticator === 'PROGRAMMATIC_ACCESS_TOKEN') {
    demand(rightToken, '394400', 'Programmatic access token is invalid.');
  } else {
    demand(
      password !== undefined && login.PASSWORD === password,
      '390100',
      'Incorrect username or password was specified.',
    );
  }
}

function isValidJwt(login: LoginRequest, publicKey: string | KeyObject): boolean {
  const key = typeof publicKey === 'string' ? createPublicKey(publicKey) : publicKey;
  const [header = '', payload = '', signature = ''] = (login.TOKEN ?? '').split('.');
  if (!verify('sha256', Buffer.from(`${header}.${payload}`), key, Buffer.from(signature, 'base64url'))) return false;
  const claims = JSON.parse(Buffer.from(payload, 'base64url').toString());
  const subject = `${login.ACCOUNT_NAME}.${login.LOGIN_NAME}`.toUpperCase();
  const fingerprint = createHash('sha256')
    .update(key.export({ type: 'spki', format: 'der' }))
    .digest('base64');
  // The Node driver writes its times in milliseconds, and Snowflake accepts that.
  const expires = claims.exp > 1e11 ? claims.exp : claims.exp * 1000;
  return claims.sub === subject && claims.iss === `${subject}.SHA256:${fingerprint}` && expires > Date.now();
}
