import { createHash, createPrivateKey, createPublicKey } from 'node:crypto';
import axios from 'axios';
import { SignJWT } from 'jose';
import pRetry from 'p-retry';
import type { Clock } from '../../../core/clock.ts';
import { type FirnError, messageOf } from '../../../core/error.ts';
import { scrub } from '../../../core/secrets.ts';
import { snowflakeError } from '../errors.ts';
import { driverOptions } from '../login.ts';
import { route } from '../proxy.ts';
import type { SnowflakeOptions } from '../settings.ts';

const ATTEMPTS = 7;
const FIRST_WAIT_MS = 100;
const LONGEST_WAIT_MS = 30_000;
const REQUEST_MS = 60_000;
const JWT_SECONDS = 3000;
const TOKEN_KEPT_MS = 600_000;

export interface RestRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  readonly url: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Buffer | object;
  /** Gives the bearer token, which by default is the login's own. `renew`: the last one was refused. */
  bearer?(renew: boolean): Promise<string>;
}

export interface RestResponse {
  /** 0 if there was no answer. */
  readonly status: number;
  readonly text: string;
  /** From the Retry-After header. */
  readonly retryAfterMs?: number;
}

const isTransient = ({ status }: RestResponse) => status === 0 || status === 408 || status === 429 || status >= 500;

class TransientFailure extends Error {
  readonly response: RestResponse;

  constructor(response: RestResponse) {
    super(`HTTP ${response.status}`);
    this.response = response;
  }
}

/** The body as JSON, or an empty object if it is not an object. */
export function jsonOf<T extends object>({ text }: RestResponse): Partial<T> {
  try {
    const value = JSON.parse(text);
    return value && typeof value === 'object' ? value : {};
  } catch {
    return {};
  }
}

export function responseError(what: string, response: RestResponse): FirnError {
  const { code, message } = jsonOf<{ code: string; message: string }>(response);
  const detail = [code, message].filter(Boolean).join(': ') || response.text.slice(0, 200);
  const status = response.status ? `HTTP ${response.status} ` : '';
  return snowflakeError(
    isTransient(response) ? 'INGEST_UNAVAILABLE' : 'INGEST_REFUSED',
    scrub(`cannot ${what}: ${status}${detail}`),
  );
}

/** Snowflake's REST services, with a key pair or an access token. */
export class SnowflakeRestClient {
  readonly accountUrl: string;
  /** What the login's own token is, as a request must declare it. */
  readonly tokenType: 'KEYPAIR_JWT' | 'PROGRAMMATIC_ACCESS_TOKEN' | 'OAUTH';
  readonly #options: SnowflakeOptions;
  readonly #clock: Clock;
  readonly #closing = new AbortController();
  #token: { readonly text: string; readonly madeAt: number } | undefined;

  constructor(options: SnowflakeOptions, clock: Clock) {
    this.accountUrl = options.accessUrl;
    const { kind } = options.credential;
    this.tokenType = kind === 'keyPair' ? 'KEYPAIR_JWT' : kind === 'PROGRAMMATIC_ACCESS_TOKEN' ? kind : 'OAUTH';
    this.#options = options;
    this.#clock = clock;
  }

  /** Retries through throttling and outages for a while, and renews a refused token once. Returns the last response. */
  async call(request: RestRequest): Promise<RestResponse> {
    const bearer = request.bearer ?? ((renew: boolean) => this.#loginToken(renew));
    const requestId = crypto.randomUUID();
    let token = await bearer(false);
    let isRenewed = false;
    const attempt = async () => {
      let response = await this.#send(request, token, requestId);
      if (response.status === 401 && !isRenewed) {
        isRenewed = true;
        token = await bearer(true);
        response = await this.#send(request, token, requestId);
      }
      if (isTransient(response)) throw new TransientFailure(response);
      return response;
    };
    try {
      return await pRetry(attempt, {
        retries: ATTEMPTS - 1,
        minTimeout: 0,
        shouldRetry: ({ error, attemptNumber }) => this.#waitToRetry(error, attemptNumber),
      });
    } catch (error) {
      if (error instanceof TransientFailure) return error.response;
      throw error;
    }
  }

  /** Polls `isDone` at growing intervals. `what` completes "did not ... in time". */
  async poll(what: string, timeout: number, longestWait: number, isDone: () => Promise<boolean>): Promise<void> {
    const deadline = this.#clock.now() + timeout;
    for (let wait = FIRST_WAIT_MS; !(await isDone()); wait = Math.min(wait * 1.5, longestWait)) {
      if (this.#clock.now() > deadline || this.#closing.signal.aborted)
        throw snowflakeError('INGEST_UNAVAILABLE', `Snowflake did not ${what} in ${timeout / 1000} s`);
      await this.#clock.sleep(wait, this.#closing.signal);
    }
  }

  close(): void {
    this.#closing.abort();
  }

  /** Waits here and not in p-retry, so as to use the pipeline's clock and the server's Retry-After. */
  async #waitToRetry(error: Error, attempt: number): Promise<boolean> {
    const { signal } = this.#closing;
    if (!(error instanceof TransientFailure) || signal.aborted) return false;
    const waitMs = error.response.retryAfterMs || FIRST_WAIT_MS * 2 ** attempt;
    await this.#clock.sleep(Math.min(waitMs, LONGEST_WAIT_MS), signal);
    return true;
  }

  /** The library's error is not kept, since it holds the request and its token. */
  async #send(request: RestRequest, token: string, requestId: string): Promise<RestResponse> {
    const type = request.bearer ? {} : { 'X-Snowflake-Authorization-Token-Type': this.tokenType };
    try {
      const { status, data, headers } = await axios.request<string>({
        method: request.method,
        url: request.url,
        params: { ...request.query, requestId },
        headers: { Authorization: `Bearer ${token}`, Accept: 'application/json', ...type, ...request.headers },
        data: request.body,
        responseType: 'text',
        validateStatus: null,
        maxRedirects: 0,
        timeout: this.#options.requestTimeout ?? REQUEST_MS,
        signal: this.#closing.signal,
        ...route(new URL(request.url), this.#options.proxy),
      });
      return { status, text: data, retryAfterMs: Number(headers['retry-after']) * 1000 };
    } catch (error) {
      return { status: 0, text: messageOf(error) };
    }
  }

  /** Each new token reads the key or token file anew, so that either can be rotated. */
  async #loginToken(renew: boolean): Promise<string> {
    const now = this.#clock.now();
    if (this.#token && !renew && now - this.#token.madeAt < TOKEN_KEPT_MS) return this.#token.text;
    const { token, privateKey } = await driverOptions(this.#options);
    const text = token ?? (await this.#signJwt(privateKey ?? '', now));
    this.#token = { text, madeAt: now };
    return text;
  }

  #signJwt(privateKey: string, now: number): Promise<string> {
    const { account, user } = this.#options;
    const key = createPrivateKey(privateKey);
    const fingerprint = createHash('sha256').update(createPublicKey(key).export({ type: 'spki', format: 'der' }));
    const subject = `${account.split('.')[0]}.${user}`.toUpperCase();
    const seconds = Math.floor(now / 1000);
    return new SignJWT()
      .setProtectedHeader({ alg: 'RS256', typ: 'JWT' })
      .setSubject(subject)
      .setIssuer(`${subject}.SHA256:${fingerprint.digest('base64')}`)
      .setIssuedAt(seconds)
      .setExpirationTime(seconds + JWT_SECONDS)
      .sign(key);
  }
}
