import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { apiVersionsV3, Connection, type ConnectionOptions, ResponseError } from '@platformatic/kafka';
import { FirnError, messageOf } from '../../core/error.ts';
import { keepSecret, scrub } from '../../core/secrets.ts';
import { decodeCredential } from '../../core/text.ts';
import { newestShared, type VersionRange, type Versions } from './api-versions.ts';
import { kafkaError } from './errors.ts';
import { readPem } from './pem.ts';
import type { BrokerAddress, KafkaSettings } from './settings.ts';

const CLIENT_CERTIFICATE = /alert (certificate|bad certificate|unknown ca|handshake failure|access denied)/;
const SERVER_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|wrong version number|packet length too long/;
const LOGIN = /SASL_AUTHENTICATION_FAILED|UNSUPPORTED_SASL_MECHANISM|ILLEGAL_SASL_STATE|server signature/;
const CONNECTION_LOST = /Connection closed|ECONNRESET/;

class TokenRefusedError extends Error {}
class ClosedByBrokerError extends Error {}

export const addressOf = ({ host, port }: BrokerAddress) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** One connection to a broker, made when it is first needed and again after any failure. */
export class BrokerConnection {
  readonly address: BrokerAddress;
  readonly #kafka: KafkaSettings;
  readonly #timeoutMs: number;
  #open: { readonly connection: Connection; readonly accepted: Promise<readonly VersionRange[]> } | undefined;
  readonly #waiting = new Set<(error: unknown) => void>();
  #closed = false;

  constructor(address: BrokerAddress, kafka: KafkaSettings, timeoutMs = kafka.timeoutMs) {
    this.address = address;
    this.#kafka = kafka;
    this.#timeoutMs = timeoutMs;
  }

  /**
   * Sends the newest version of a request that the broker accepts. Returns the response even if it holds error codes. It
   * throws only if no response comes.
   */
  request<Request extends unknown[], Answer>(versions: Versions<Request, Answer>, ...args: Request): Promise<Answer> {
    return new Promise<Answer>((resolve, reject) => {
      if (this.#closed) throw new Error('the connection is closed');
      const { connection, accepted } = this.#connect();
      const drop = (error: unknown) => this.#drop(connection, error);
      const timer = setTimeout(() => drop(new Error(`no answer in ${this.#timeoutMs / 1000} s`)), this.#timeoutMs);
      const stopWaiting = () => {
        clearTimeout(timer);
        this.#waiting.delete(fail);
      };
      const succeed = (response: Answer) => {
        stopWaiting();
        resolve(response);
      };
      const fail = (error: unknown) => {
        stopWaiting();
        reject(error);
      };
      this.#waiting.add(fail);
      accepted
        .then((ranges) => {
          const api = newestShared(versions, ranges);
          if (!api) throw unsupportedError(versions, this.address);
          return api.async(connection, ...args);
        })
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
    connection.on('close', () => this.#drop(connection, new ClosedByBrokerError('the broker closed the connection')));
    // A broker answers a version that it lacks by closing the connection, so ask first.
    const accepted = (connection.connect(this.address.host, this.address.port) as Promise<void>)
      .then(() => apiVersionsV3.api.async(connection, 'firn', '1'))
      .then(
        ({ apiKeys }) => apiKeys,
        (error) => (error instanceof ResponseError ? [] : Promise.reject(error)),
      );
    this.#open = { connection, accepted };
    return this.#open;
  }

  /** Responses come in order, so one failure fails every request that is still waiting. */
  #drop(connection: Connection, error: unknown): void {
    if (this.#open?.connection !== connection) return;
    this.#open = undefined;
    for (const fail of [...this.#waiting]) fail(error);
    connection.close(() => {});
    connection.socket?.on('error', () => {}).destroy();
  }
}

function unsupportedError(versions: readonly { key: number; version: number }[], address: BrokerAddress): FirnError {
  const wanted = `API key ${versions[0]?.key} in version ${versions.map(({ version }) => version).join(' or ')}`;
  const details = {
    place: addressOf(address),
    fix: 'Use the port of a broker that speaks the protocol of Kafka 2.8 or later.',
  };
  return kafkaError('KAFKA_REFUSED', `The server lacks a request that firn needs: ${wanted}`, details);
}

/** Files are read at each connect, so that a certificate or a token can be rotated under a running process. */
function optionsOf({ tls, caFile, login, timeoutMs }: KafkaSettings, { host }: BrokerAddress): ConnectionOptions {
  const [ca, cert, key] = [caFile, login.certFile, login.keyFile].map((path) => readPem(path, 'KAFKA_LOGIN'));
  try {
    const { mechanism, user: username, password, keyPassword: passphrase } = login;
    const token = login.token ?? (login.tokenFile && decodeCredential(readFileSync(login.tokenFile)));
    if (token !== login.token) keepSecret(token);
    const identity = { ca, cert, key, passphrase };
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
          done(token && bytes.length > 0 ? new TokenRefusedError(`the token was refused: ${bytes}`) : null, bytes),
      },
    };
  } catch (cause) {
    throw kafkaError('KAFKA_LOGIN', `A certificate, key or token cannot be used: ${messageOf(cause)}`, { cause });
  }
}

type Cause = Error & { code?: string; apiId?: string; serverErrorMessage?: string };

/** An error and its causes, outermost first. */
function causesOf(error: unknown): Cause[] {
  if (!(error instanceof Error)) return [];
  return [error, ...causesOf(error instanceof AggregateError ? error.errors[0] : error.cause)];
}

/** Sorts an error of the client library, or of Node's TLS, into a failed login, a TLS fault or an outage. */
function failureOf(error: unknown, address: BrokerAddress): FirnError {
  if (error instanceof FirnError) return error;
  const chain = causesOf(error);
  const all = chain.map(({ code, apiId, message }) => `${code} ${apiId} ${message}`).join();
  const root = chain.at(-1);
  const reason = scrub(root?.serverErrorMessage || messageOf(root ?? error))
    .slice(0, 300)
    .trim();
  const details = { place: addressOf(address), cause: error };
  const isTokenRefused = chain.some((each) => each instanceof TokenRefusedError);
  if (isTokenRefused || LOGIN.test(all) || CLIENT_CERTIFICATE.test(all)) {
    return kafkaError('KAFKA_LOGIN', `The broker refused the login: ${reason}`, details);
  }
  if (SERVER_CERTIFICATE.test(all)) return kafkaError('KAFKA_TLS', `TLS with the broker failed: ${reason}`, details);
  const wasClosed = chain.some((each) => each instanceof ClosedByBrokerError) || CONNECTION_LOST.test(all);
  const fix = wasClosed
    ? 'Check that the broker is up, and that firn.kafka.tls and the login suit its listener.'
    : undefined;
  return kafkaError('KAFKA_UNAVAILABLE', `The broker cannot be reached: ${reason}`, { ...details, fix });
}
