import { createHash, createPrivateKey, createPublicKey } from 'node:crypto';
import axios, { type AxiosRequestConfig } from 'axios';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { SignJWT } from 'jose';
import type { Clock } from '../../../core/clock.ts';
import { type FirnError, messageOf } from '../../../core/error.ts';
import { scrub } from '../../../core/secrets.ts';
import { snowflakeError } from '../errors.ts';
import { driverOptions } from '../login.ts';
import type { HttpProxy, SnowflakeOptions } from '../settings.ts';

const ATTEMPTS = 7;
const [FIRST_WAIT_MS, LONGEST_WAIT_MS, REQUEST_MS] = [100, 30_000, 60_000];
const [JWT_SECONDS, JWT_KEPT_MS] = [3000, 600_000];

export interface Call {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  readonly url: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Buffer | object;
  /** `renew`: the last one was refused. By default the key pair's JWT. */
  bearer?(renew: boolean): Promise<string>;
}

export interface Answer {
  readonly status: number;
  readonly text: string;
}

/** The body as JSON, or an empty object if it is not an object. */
export function jsonOf<T extends object>({ text }: Answer): Partial<T> {
  try {
    const value = JSON.parse(text);
    return value && typeof value === 'object' ? value : {};
  } catch {
    return {};
  }
}

export function refusal(what: string, answer: Answer): FirnError {
  const { code, message } = jsonOf<{ code: string; message: string }>(answer);
  const detail = [code, message].filter(Boolean).join(': ') || answer.text.slice(0, 200);
  const passes = answer.status === 0 || answer.status === 408 || answer.status === 429 || answer.status >= 500;
  const status = answer.status ? `HTTP ${answer.status} ` : '';
  return snowflakeError(passes ? 'INGEST_UNAVAILABLE' : 'INGEST_REFUSED', scrub(`cannot ${what}: ${status}${detail}`));
}

/** Snowflake's REST services, with key-pair authentication. */
export class Rest {
  readonly accountUrl: string;
  readonly #options: SnowflakeOptions;
  readonly #clock: Clock;
  readonly #closing = new AbortController();
  #jwt: { readonly text: string; readonly madeAt: number } | undefined;

  constructor(options: SnowflakeOptions, clock: Clock) {
    this.accountUrl = options.accessUrl;
    this.#options = options;
    this.#clock = clock;
  }

  /** Waits out throttling and outages for a while, and renews a refused token once. Status 0 means no answer. */
  async call(call: Call): Promise<Answer> {
    const bearer = call.bearer ?? ((renew: boolean) => this.#signed(renew));
    const requestId = crypto.randomUUID();
    let [token, renewed] = [await bearer(false), false];
    for (let attempt = 1; ; attempt++) {
      const { retryAfter, ...answer } = await this.#once(call, token, requestId);
      if (answer.status === 401 && !renewed) {
        [token, renewed] = [await bearer(true), true];
        continue;
      }
      const isOver = attempt >= ATTEMPTS || this.#closing.signal.aborted;
      if (answer.status === 200 || isOver || !refusal('', answer).retry) return answer;
      await this.#clock.sleep(
        Math.min(retryAfter || FIRST_WAIT_MS * 2 ** attempt, LONGEST_WAIT_MS),
        this.#closing.signal,
      );
    }
  }

  /** Asks ever more slowly until `isDone`. `what` completes "did not ... in time". */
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

  /** The library's error is not kept, since it holds the request and its token. */
  async #once(call: Call, token: string, requestId: string): Promise<Answer & { retryAfter?: number }> {
    const type = call.bearer ? {} : { 'X-Snowflake-Authorization-Token-Type': 'KEYPAIR_JWT' };
    try {
      const { status, data, headers } = await axios.request<string>({
        method: call.method,
        url: call.url,
        params: { ...call.query, requestId },
        headers: { Authorization: `Bearer ${token}`, Accept: 'application/json', ...type, ...call.headers },
        data: call.body,
        responseType: 'text',
        validateStatus: null,
        maxRedirects: 0,
        timeout: this.#options.requestTimeout ?? REQUEST_MS,
        signal: this.#closing.signal,
        ...route(new URL(call.url), this.#options.proxy),
      });
      return { status, text: data, retryAfter: Number(headers['retry-after']) * 1000 };
    } catch (error) {
      return { status: 0, text: messageOf(error) };
    }
  }

  /** Reads the key file anew each time, so that a key can be rotated. */
  async #signed(renew: boolean): Promise<string> {
    const now = this.#clock.now();
    if (this.#jwt && !renew && now - this.#jwt.madeAt < JWT_KEPT_MS) return this.#jwt.text;
    const { account, user } = this.#options;
    const key = createPrivateKey((await driverOptions(this.#options)).privateKey ?? '');
    const fingerprint = createHash('sha256').update(createPublicKey(key).export({ type: 'spki', format: 'der' }));
    const subject = `${account.split('.')[0]}.${user}`.toUpperCase();
    const seconds = Math.floor(now / 1000);
    const text = await new SignJWT()
      .setProtectedHeader({ alg: 'RS256', typ: 'JWT' })
      .setSubject(subject)
      .setIssuer(`${subject}.SHA256:${fingerprint.digest('base64')}`)
      .setIssuedAt(seconds)
      .setExpirationTime(seconds + JWT_SECONDS)
      .sign(key);
    this.#jwt = { text, madeAt: now };
    return text;
  }
}

/** With no proxy in the connection URL, HTTPS_PROXY and NO_PROXY decide, as they do for the driver. */
function route({ protocol, hostname }: URL, proxy: HttpProxy | undefined): AxiosRequestConfig {
  if (!proxy) return protocol === 'https:' ? {} : { proxy: false };
  const matches = (pattern: string) =>
    new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`, 'i').test(hostname);
  if (proxy.except?.split('|').some(matches)) return { proxy: false };
  const url = Object.assign(new URL(`${proxy.protocol}://${proxy.host}:${proxy.port}`), {
    username: encodeURIComponent(proxy.user ?? ''),
    password: encodeURIComponent(proxy.password ?? ''),
  });
  const agent = new HttpsProxyAgent(url);
  return { proxy: false, httpAgent: agent, httpsAgent: agent };
}
