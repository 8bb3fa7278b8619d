import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { type API, Connection, type ConnectionOptions, ResponseError } from '@platformatic/kafka';
import { FirnError, messageOf } from '../../core/error.ts';
import { keepSecret, scrub } from '../../core/secrets.ts';
import { kafkaError } from './errors.ts';
import type { BrokerAddress, KafkaSettings } from './settings.ts';

const CLIENT_CERTIFICATE = /alert (certificate|bad certificate|unknown ca|handshake failure|access denied)/;
const SERVER_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|wrong version number|packet length too long/;
const LOGIN = /SASL_AUTHENTICATION_FAILED|UNSUPPORTED_SASL_MECHANISM|ILLEGAL_SASL_STATE|server signature|the token was/;

export const addressOf = ({ host, port }: BrokerAddress) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** One connection to a broker, made when it is first needed and again after any failure. */
export class Link {
  readonly address: BrokerAddress;
  readonly #kafka: KafkaSettings;
  readonly #timeoutMs: number;
  #open: { readonly connection: Connection; readonly ready: Promise<void> } | undefined;
  readonly #waiting = new Set<(error: unknown) => void>();
  #closed = false;

  constructor(address: BrokerAddress, kafka: KafkaSettings, timeoutMs = kafka.timeoutMs) {
    this.address = address;
    this.#kafka = kafka;
    this.#timeoutMs = timeoutMs;
  }

  /** An answer is returned whatever error codes it holds. Only a failure to get one is thrown. */
  ask<Request extends unknown[], Answer>(api: API<Request, Answer>, ...request: Request): Promise<Answer> {
    return new Promise<Answer>((resolve, reject) => {
      if (this.#closed) throw new Error('the connection is closed');
      const { connection, ready } = this.#connect();
      const drop = (error: unknown) => this.#drop(connection, error);
      const timer = setTimeout(() => drop(new Error(`no answer in ${this.#timeoutMs / 1000} s`)), this.#timeoutMs);
      const settle =
        <T>(how: (value: T) => void) =>
        (value: T) => {
          clearTimeout(timer);
          this.#waiting.delete(fail);
          how(value);
        };
      const [succeed, fail] = [settle(resolve), settle(reject)];
      this.#waiting.add(fail);
      ready
        .then(() => api.async(connection, ...request))
        .then(succeed, (error) => (error instanceof ResponseError ? succeed(error.response as Answer) : drop(error)));
    }).catch((error) => Promise.reject(failureOf(error, this.address)));
  }

  close(): void {
    this.#closed = true;
    if (this.#open) this.#drop(this.#open.connection, new Error('the connection is closed'));
  }

  #connect() {
    if (this.#open) return this.#open;
    const connection = new Connection('firn', optionsOf(this.#kafka, this.address));
    connection.on('error', (error) => this.#drop(connection, error));
    connection.on('close', () => this.#drop(connection, new Error('the broker closed the connection')));
    this.#open = { connection, ready: connection.connect(this.address.host, this.address.port) as Promise<void> };
    return this.#open;
  }

  /** Answers come in order, so after one failure none of those that wait can come. */
  #drop(connection: Connection, error: unknown): void {
    if (this.#open?.connection !== connection) return;
    this.#open = undefined;
    for (const fail of [...this.#waiting]) fail(error);
    connection.close(() => {});
    connection.socket?.on('error', () => {}).destroy();
  }
}

/** Files are read at each connect, so that a certificate or a token can be rotated under a running process. */
function optionsOf({ tls, caFile, login, timeoutMs }: KafkaSettings, { host }: BrokerAddress): ConnectionOptions {
  const read = (path: string | undefined) => (path === undefined ? undefined : readFileSync(path));
  try {
    const { mechanism, user: username, password, keyPassword: passphrase } = login;
    const token = login.token ?? read(login.tokenFile)?.toString().trim();
    if (token !== login.token) keepSecret(token);
    const identity = { ca: read(caFile), cert: read(login.certFile), key: read(login.keyFile), passphrase };
    return {
      connectTimeout: timeoutMs,
      tls: tls
        ? { secureContext: createSecureContext(identity), servername: isIP(host) ? undefined : host }
        : undefined,
      sasl: mechanism && {
        mechanism,
        username,
        password,
        token,
        // A broker refuses a token with an explanation, and no error code.
        authBytesValidator: (bytes, done) =>
          done(token && bytes.length > 0 ? new Error(`the token was refused: ${bytes}`) : null, bytes),
      },
    };
  } catch (cause) {
    throw kafkaError('KAFKA_LOGIN', `A certificate, key or token cannot be used: ${messageOf(cause)}`, { cause });
  }
}

function failureOf(error: unknown, address: BrokerAddress): FirnError {
  if (error instanceof FirnError) return error;
  const chain: (Error & { code?: string; apiId?: string; serverErrorMessage?: string })[] = [];
  for (let each = error; each instanceof Error; each = each instanceof AggregateError ? each.errors[0] : each.cause) {
    chain.push(each);
  }
  const all = chain.map(({ code, apiId, message }) => `${code} ${apiId} ${message}`).join();
  const root = chain.at(-1);
  const reason = scrub(root?.serverErrorMessage || messageOf(root ?? error))
    .slice(0, 300)
    .trim();
  const details = { place: addressOf(address), cause: error };
  if (LOGIN.test(all) || CLIENT_CERTIFICATE.test(all)) {
    return kafkaError('KAFKA_LOGIN', `The broker refused the login: ${reason}`, details);
  }
  if (SERVER_CERTIFICATE.test(all)) return kafkaError('KAFKA_TLS', `TLS with the broker failed: ${reason}`, details);
  const hungUp = /closed the connection|Connection closed|ECONNRESET/.test(all);
  const fix = hungUp
    ? 'Check that the broker is up, and that firn.kafka.tls and the login suit its listener.'
    : undefined;
  return kafkaError('KAFKA_UNAVAILABLE', `The broker cannot be reached: ${reason}`, { ...details, fix });
}
