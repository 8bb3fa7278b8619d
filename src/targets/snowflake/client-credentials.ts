import axios from 'axios';
import { messageOf } from '../../core/error.ts';
import { keepSecret, scrub } from '../../core/secrets.ts';
import { snowflakeError } from './errors.ts';
import { route } from './proxy.ts';
import type { OAuthClient, SnowflakeOptions } from './settings.ts';

interface TokenReply {
  readonly access_token?: unknown;
  readonly error?: unknown;
}

/** Gets an access token from the identity provider. The driver could, but would not share it with the REST services. */
export async function requestAccessToken(client: OAuthClient, options: SnowflakeOptions): Promise<string> {
  const scope = client.scope ?? (options.role && `session:role:${options.role}`);
  const form = new URLSearchParams({
    grant_type: 'client_credentials',
    client_id: client.id,
    client_secret: client.secret,
    ...(scope && { scope }),
  });
  const place = client.tokenUrl;
  const unreachable = (reason: string) =>
    snowflakeError('SNOWFLAKE_UNREACHABLE', scrub(`Cannot get an OAuth token: ${reason}`), {
      place,
      fix: 'Check the network, any proxy, and the identity provider.',
    });
  const { status, data } = await axios
    .post<TokenReply | null>(client.tokenUrl, form, {
      validateStatus: null,
      maxRedirects: 0,
      timeout: options.loginTimeout,
      ...route(new URL(client.tokenUrl), options.proxy),
    })
    // The library's error is not kept, since it holds the request and its secret.
    .catch((error) => Promise.reject(unreachable(messageOf(error))));
  if (status === 408 || status === 429 || status >= 500) throw unreachable(`HTTP ${status}`);
  if (status !== 200 || typeof data?.access_token !== 'string') {
    const message = scrub(`The identity provider gave no OAuth token: HTTP ${status} ${data?.error ?? ''}`.trim());
    const fix = 'Correct oauthTokenRequestUrl, oauthClientId, oauthClientSecret or oauthScope.';
    throw snowflakeError('SNOWFLAKE_LOGIN_REFUSED', message, { place, fix });
  }
  keepSecret(data.access_token);
  return data.access_token;
}
