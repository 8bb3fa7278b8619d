import axios from 'axios';
import { parse, stringify } from 'lossless-json';
import pRetry from 'p-retry';
import type { Clock } from '../../core/clock.ts';
import { type FirnError, messageOf } from '../../core/error.ts';
import { icebergError } from './errors.ts';
import { failure } from './failure.ts';
import type { CatalogSettings } from './settings.ts';

const RETRY = { retries: 3, minTimeout: 200 };
/** The statuses after which a read is sent again. 0 stands for no answer. */
const OUTAGE_STATUSES = [0, 502, 503, 504];
/** A token is replaced when this much of its life has passed. */
const TOKEN_LIFE = 0.8;

type Method = 'GET' | 'POST' | 'DELETE';

export interface Answer {
  /** 0: there was none. */
  readonly status: number;
  /** Undefined unless it is JSON. */
  readonly body: unknown;
  /** The catalog's name for the error, such as `NoSuchTableException`. */
  readonly type: string;
  readonly detail: string;
}

/** Snapshot ids have 64 bits. One that no `number` can hold is a `bigint`, so that `===` compares any two. */
const parseNumber = (text: string) =>
  /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? BigInt(text) : Number(text);

/** Carries an answer that is worth another try through `pRetry`, which retries only after a throw. */
class TransientAnswer extends Error {
  readonly answer: Answer;

  constructor(answer: Answer) {
    super(answer.detail);
    this.answer = answer;
  }
}

/** Requests to the catalog, with its token. */
export class Rest {
  readonly #settings: CatalogSettings;
  readonly #clock: Clock;
  #token: Promise<{ readonly text: string; readonly until: number }> | undefined;
  #lastToken = '';

  constructor(settings: CatalogSettings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  /** A write is repeated only after an answer which says that it was not made. */
  async call(method: Method, path: string, body?: object): Promise<Answer> {
    const attempt = async () => {
      const answer = await this.#sendWithToken(method, path, body);
      const isTransient = answer.status === 429 || (method === 'GET' && OUTAGE_STATUSES.includes(answer.status));
      if (isTransient) throw new TransientAnswer(answer);
      return answer;
    };
    try {
      return await pRetry(attempt, { ...RETRY, shouldRetry: ({ error }) => error instanceof TransientAnswer });
    } catch (error) {
      if (error instanceof TransientAnswer) return error.answer;
      throw error;
    }
  }

  refusal(what: string, { status, detail }: Answer, place = this.#settings.uri): FirnError {
    const message = `cannot ${what}: ${status ? `HTTP ${status} ` : ''}${detail}`;
    return failure(status === 419 ? 401 : status, message, place, [this.#lastToken]);
  }

  /** If the catalog refuses the token and firn can log in, the request is sent once more with a new token. */
  async #sendWithToken(method: Method, path: string, body: object | undefined): Promise<Answer> {
    const { uri, headers, login } = this.#settings;
    const send = (token: string) =>
      this.#send(method, `${uri}/v1/${path}`, body && stringify(body), {
        ...headers,
        'Content-Type': 'application/json',
        'X-Iceberg-Access-Delegation': 'vended-credentials',
        ...(token && { Authorization: `Bearer ${token}` }),
      });
    const token = await this.#bearer();
    const answer = await send(token);
    const isRefused = answer.status === 401 || answer.status === 419;
    return isRefused && login.kind === 'client' ? send(await this.#bearer(token)) : answer;
  }

  /** The token to send. `refused` is one that the catalog has just turned down. */
  async #bearer(refused?: string): Promise<string> {
    const { login } = this.#settings;
    if (login.kind !== 'client') return login.kind === 'token' ? login.token : '';
    const asked = this.#token;
    const held = await asked?.catch(() => undefined);
    if (held && held.text !== refused && this.#clock.now() < held.until) return held.text;
    // Requests that find the token stale at the same time share one new one.
    const token = this.#token === asked || !this.#token ? this.#logIn(login) : this.#token;
    this.#token = token;
    return (await token).text;
  }

  async #logIn({ id, secret, scope }: { id?: string; secret: string; scope: string }) {
    const { tokenUri, uri, headers } = this.#settings;
    const form = { grant_type: 'client_credentials', ...(id && { client_id: id }), client_secret: secret, scope };
    const asked = this.#clock.now();
    const answer = await this.#send('POST', tokenUri, new URLSearchParams(form).toString(), {
      ...(tokenUri.startsWith(`${uri}/`) && headers),
      'Content-Type': 'application/x-www-form-urlencoded',
    });
    // OAuth answers 400 to a wrong client or scope.
    if (answer.status !== 200) {
      const refusal = this.refusal('log in', answer, tokenUri);
      throw answer.status === 400 ? icebergError('CATALOG_ACCESS_DENIED', refusal.message, refusal) : refusal;
    }
    const { access_token: text, expires_in: seconds } = (answer.body ?? {}) as Record<string, unknown>;
    if (typeof text !== 'string' || !text)
      throw icebergError('CATALOG_REFUSED', 'cannot log in: the answer has no token', { place: tokenUri });
    this.#lastToken = text;
    return { text, until: asked + (Number(seconds) || Number.POSITIVE_INFINITY) * 1000 * TOKEN_LIFE };
  }

  async #send(method: Method, url: string, data: string | undefined, headers: Record<string, string>): Promise<Answer> {
    const signal = AbortSignal.timeout(Math.min(this.#settings.timeout, 2 ** 31 - 1));
    try {
      const { status, data: text } = await axios.request<string>({
        ...{ method, url, data: data && Buffer.from(data), headers, signal },
        ...{ responseType: 'text', maxRedirects: 0, proxy: false, validateStatus: null },
      });
      return { status, ...read(text) };
    } catch (error) {
      // The error is not kept, since it holds the request's headers.
      const reason = messageOf(error) || (error as NodeJS.ErrnoException).code || 'no answer';
      const detail = signal.aborted ? `no answer in ${this.#settings.timeout / 1000} s` : reason;
      return { status: 0, body: undefined, type: '', detail };
    }
  }
}

function read(text: string): Omit<Answer, 'status'> {
  let body: unknown;
  try {
    body = parse(text, null, parseNumber);
  } catch {
    return { body, type: '', detail: text ? 'with an answer that is not JSON' : '' };
  }
  const { error, error_description: description } = (body ?? {}) as Record<string, unknown>;
  const { type = '', message = '' } =
    typeof error === 'string' ? { type: error, message: description } : ((error ?? {}) as Record<string, unknown>);
  return { body, type: String(type), detail: [type, message].filter(Boolean).join(': ') };
}
