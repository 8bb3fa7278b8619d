import type { Clock } from '../../../core/clock.ts';
import { type Answer, type Call, jsonOf, type Rest, refusal } from '../ingest/rest.ts';

/** A scoped token lasts an hour. One that is refused sooner is renewed at once. */
const TOKEN_KEPT_MS = 30 * 60_000;

interface Admission {
  readonly origin: string;
  readonly token: string;
  readonly madeAt: number;
}

/** The account's ingest host, and the token that it takes. */
export class StreamingService {
  readonly #rest: Rest;
  readonly #clock: Clock;
  #admission: Promise<Admission> | undefined;

  constructor(rest: Rest, clock: Clock) {
    this.#rest = rest;
    this.#clock = clock;
  }

  async origin(): Promise<string> {
    return (await this.#admitted(false)).origin;
  }

  async call(path: string, call: Omit<Call, 'url' | 'bearer'>): Promise<Answer> {
    const bearer = async (renew: boolean) => (await this.#admitted(renew)).token;
    return this.#rest.call({ ...call, url: `${await this.origin()}/v2/streaming/${path}`, bearer });
  }

  async #admitted(renew: boolean): Promise<Admission> {
    const known = this.#admission;
    const last = await known?.catch(() => undefined);
    if (last && !renew && this.#clock.now() - last.madeAt < TOKEN_KEPT_MS) return last;
    // Of several tables that find it wanting at once, only the first asks again.
    if (this.#admission === known || !this.#admission) this.#admission = this.#admit();
    return this.#admission;
  }

  async #admit(): Promise<Admission> {
    const { accountUrl } = this.#rest;
    const named = await this.#field('hostname', { method: 'GET', url: `${accountUrl}/v2/streaming/hostname` });
    const host = named.replaceAll('_', '-');
    const body = new URLSearchParams({ grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer', scope: host });
    const token = await this.#field('token', { method: 'POST', url: `${accountUrl}/oauth/token`, body });
    return { origin: `${new URL(accountUrl).protocol}//${host}`, token, madeAt: this.#clock.now() };
  }

  /** Snowflake answers these two with JSON or with bare text. */
  async #field(name: 'hostname' | 'token', call: Call): Promise<string> {
    const answer = await this.#rest.call(call);
    const value = jsonOf<Record<string, string>>(answer)[name] ?? answer.text.trim();
    if (answer.status !== 200 || !/^[\w.:+/=~-]+$/.test(value)) throw refusal(`get the streaming ${name}`, answer);
    return value;
  }
}
