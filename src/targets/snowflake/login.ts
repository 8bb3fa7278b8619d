import { createPrivateKey, type KeyObject } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { ConnectionOptions } from 'snowflake-sdk';
import { type FirnError, messageOf } from '../../core/error.ts';
import { keepSecret } from '../../core/secrets.ts';
import { decodeCredential } from '../../core/text.ts';
import { requestAccessToken } from './client-credentials.ts';
import { literal } from './dialect.ts';
import { snowflakeError } from './errors.ts';
import { FIXED_SESSION_PARAMETERS, type SecretSource, type SnowflakeOptions } from './settings.ts';

const LOCK_TIMEOUT_SECONDS = 120;
const LONGEST_STATEMENT_SECONDS = 604_800;
const ZONED_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM';

/** Snowflake's defaults, in the place of the account's. firn's own SQL names its formats, so the URL may change them. */
const OUTPUT_FORMATS = {
  DATE_OUTPUT_FORMAT: 'YYYY-MM-DD',
  TIME_OUTPUT_FORMAT: 'HH24:MI:SS',
  TIMESTAMP_NTZ_OUTPUT_FORMAT: 'YYYY-MM-DD HH24:MI:SS.FF3',
  TIMESTAMP_LTZ_OUTPUT_FORMAT: ZONED_FORMAT,
  TIMESTAMP_TZ_OUTPUT_FORMAT: ZONED_FORMAT,
};

/** Reads any key or token file anew. */
export async function driverOptions(options: SnowflakeOptions): Promise<ConnectionOptions> {
  const { proxy } = options;
  return {
    accessUrl: options.accessUrl,
    account: options.account,
    username: options.user,
    ...(await authentication(options)),
    database: loginName(options.database),
    schema: loginName(options.schema),
    warehouse: loginName(options.warehouse),
    role: loginName(options.role),
    application: options.application,
    clientSessionKeepAlive: options.keepAlive,
    clientSessionKeepAliveHeartbeatFrequency: options.heartbeatSeconds,
    timeout: options.requestTimeout,
    // connectionRetries governs logins.
    sfRetryMaxLoginRetries: 0,
    ...(proxy && {
      proxyHost: proxy.host,
      proxyPort: proxy.port,
      proxyProtocol: proxy.protocol,
      proxyUser: proxy.user,
      proxyPassword: proxy.password,
      noProxy: proxy.except,
    }),
  };
}

/** The one statement that follows a login. */
export function sessionSetup(options: SnowflakeOptions): string {
  const parameters = {
    LOCK_TIMEOUT: String(LOCK_TIMEOUT_SECONDS),
    // The server's own deadline stops the warehouse's work even if firn has died.
    STATEMENT_TIMEOUT_IN_SECONDS: String(
      Math.min(Math.ceil(options.statementTimeout / 1000), LONGEST_STATEMENT_SECONDS),
    ),
    JSON_INDENT: '0',
    ...OUTPUT_FORMATS,
    ...options.sessionParameters,
    ...FIXED_SESSION_PARAMETERS,
  };
  const assignments = Object.entries(parameters).map(
    ([name, value]) => `${name} = ${/^(\d+|true|false)$/i.test(value) ? value : literal(value)}`,
  );
  return `ALTER SESSION SET ${assignments.join(', ')}, QUERY_TAG = ${literal(options.queryTag)}`;
}

function loginName(name: string | undefined): string | undefined {
  return name === undefined || /^[A-Z_][A-Z\d_$]*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
}

async function authentication(options: SnowflakeOptions): Promise<Partial<ConnectionOptions>> {
  const { credential } = options;
  if (credential.kind === 'password') {
    keepSecret(credential.password);
    return { password: credential.password };
  }
  if (credential.kind === 'keyPair') {
    const key = await privateKey(credential.key, credential.passphrase);
    return { authenticator: 'SNOWFLAKE_JWT', privateKey: key.export({ type: 'pkcs8', format: 'pem' }).toString() };
  }
  if (credential.kind === 'oauthClient')
    return { authenticator: 'OAUTH', token: await requestAccessToken(credential, options) };
  if (credential.kind === 'workloadIdentity') {
    return {
      authenticator: 'WORKLOAD_IDENTITY',
      workloadIdentityProvider: credential.provider,
      workloadIdentityAzureClientId: credential.azureClientId,
      token: credential.token && (await tokenOf(credential.token)),
    };
  }
  return { authenticator: credential.kind, token: await tokenOf(credential.token) };
}

async function tokenOf(source: SecretSource): Promise<string> {
  const token = 'file' in source ? await read(source.file, decodeCredential) : source.text;
  if (!token) throw unreadable('The token is empty', source, 'Put the token in the file.');
  keepSecret(token);
  return token;
}

async function privateKey(source: SecretSource, passphrase: string | undefined): Promise<KeyObject> {
  const bytes = 'file' in source ? await read(source.file, (content) => content) : Buffer.from(source.text, 'base64');
  const pem = /-----BEGIN [A-Z ]*PRIVATE KEY-----.*/s.exec(bytes.toString())?.[0];
  let key: KeyObject;
  try {
    // With no passphrase at all, OpenSSL might prompt for one on the terminal.
    key = createPrivateKey({
      key: pem ?? bytes,
      format: pem ? 'pem' : 'der',
      type: 'pkcs8',
      passphrase: passphrase ?? '',
    });
  } catch {
    if (!isEncrypted(pem, bytes)) throw unreadable('The key is not a private key in PKCS#8 form', source);
    throw passphrase
      ? unreadable('The passphrase does not open the private key', source, 'Correct private_key_file_pwd in the URL.')
      : unreadable('The private key is encrypted', source, 'Add private_key_file_pwd to the connection URL.');
  }
  if (key.asymmetricKeyType !== 'rsa') throw unreadable(`The private key is ${key.asymmetricKeyType}, not RSA`, source);
  return key;
}

function isEncrypted(pem: string | undefined, der: Buffer): boolean {
  const pkcs5 = Buffer.from('2a864886f70d0105', 'hex');
  return pem ? pem.includes('ENCRYPTED') : der.subarray(0, 32).includes(pkcs5);
}

function read<T>(file: string, decode: (bytes: Buffer) => T): Promise<T> {
  return readFile(file)
    .then(decode)
    .catch((error) => {
      throw unreadable(
        `Cannot read the key or token: ${messageOf(error)}`,
        { file },
        'Correct the file, its path or its permissions.',
      );
    });
}

function unreadable(message: string, source: SecretSource, fix?: string): FirnError {
  const place = 'file' in source ? source.file : 'the Snowflake login';
  return snowflakeError('SNOWFLAKE_CREDENTIAL_UNREADABLE', message, { place, fix });
}
