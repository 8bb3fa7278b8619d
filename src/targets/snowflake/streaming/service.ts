import type { Clock } from '../../../core/clock.ts';
import {
  jsonOf,
  type RestRequest,
  type RestResponse,
  responseError,
  type SnowflakeRestClient,
} from '../ingest/rest-client.ts';

/** A scoped token lasts an hour. One that is refused sooner is renewed at once. */
const TOKEN_KEPT_MS = 30 * 60_000;

interface ScopedToken {
  readonly origin: string;
  /** Only a key pair needs one. The ingest host takes an access token as it is. */
  readonly token?: string;
  readonly madeAt: number;
}

/** The account's ingest host, and the token that it takes. */
export class StreamingService {
  readonly #rest: SnowflakeRestClient;
  readonly #clock: Clock;
  #scopedToken: Promise<ScopedToken> | undefined;

  constructor(rest: SnowflakeRestClient, clock: Clock) {
    this.#rest = rest;
    this.#clock = clock;
  }

  async origin(): Promise<string> {
    return (await this.#currentToken(false)).origin;
  }

  async call(path: string, request: Omit<RestRequest, 'url' | 'bearer'>): Promise<RestResponse> {
    const { origin, token } = await this.#currentToken(false);
    const bearer = async (renew: boolean) => (await this.#currentToken(renew)).token ?? '';
    return this.#rest.call({ ...request, url: `${origin}/v2/streaming/${path}`, ...(token && { bearer }) });
  }

  async #currentToken(renew: boolean): Promise<ScopedToken> {
    const known = this.#scopedToken;
    const last = await known?.catch(() => undefined);
    if (last && !renew && this.#clock.now() - last.madeAt < TOKEN_KEPT_MS) return last;
    // If several tables need a new token at once, only the first asks for it.
    if (this.#scopedToken === known || !this.#scopedToken) this.#scopedToken = this.#requestToken();
    return this.#scopedToken;
  }

  async #requestToken(): Promise<ScopedToken> {
    const { accountUrl } = this.#rest;
    const named = await this.#field('hostname', { method: 'GET', url: `${accountUrl}/v2/streaming/hostname` });
    const host = named.replaceAll('_', '-');
    const origin = `${new URL(accountUrl).protocol}//${host}`;
    if (this.#rest.tokenType !== 'KEYPAIR_JWT') return { origin, madeAt: this.#clock.now() };
    const body = new URLSearchParams({ grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer', scope: host });
    const token = await this.#field('token', { method: 'POST', url: `${accountUrl}/oauth/token`, body });
    return { origin, token, madeAt: this.#clock.now() };
  }

  /** Snowflake answers these two with JSON or with bare text. */
  async #field(name: 'hostname' | 'token', request: RestRequest): Promise<string> {
    const response = await this.#rest.call(request);
    const value = jsonOf<Record<string, string>>(response)[name] ?? response.text.trim();
    if (response.status !== 200 || !/^[\w.:+/=~-]+$/.test(value))
      throw responseError(`get the streaming ${name}`, response);
    return value;
  }
}
