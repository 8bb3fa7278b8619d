/** A file is read again at each login, so that a key or token can be rotated under a running process. */
export type SecretSource = { readonly file: string } | { readonly text: string };

export type SnowflakeCredential =
  | { readonly kind: 'password'; readonly password: string }
  /** As text, the key is the base64 of its PEM or DER form. */
  | { readonly kind: 'keyPair'; readonly key: SecretSource; readonly passphrase?: string }
  | { readonly kind: 'PROGRAMMATIC_ACCESS_TOKEN' | 'OAUTH'; readonly token: SecretSource };

export interface HttpProxy {
  readonly host: string;
  readonly port: number;
  readonly protocol: 'http' | 'https';
  readonly user?: string;
  readonly password?: string;
  /** Host patterns to reach directly, separated by `|`. */
  readonly except?: string;
}

/** All it takes to open a Snowflake session. Names are exact, as Snowflake stores them: quote them in SQL. */
export interface SnowflakeOptions {
  readonly accessUrl: string;
  readonly account: string;
  readonly user?: string;
  readonly credential: SnowflakeCredential;
  readonly database: string;
  /** For tables that come with no schema. */
  readonly schema?: string;
  readonly warehouse?: string;
  readonly role?: string;
  readonly application?: string;
  readonly proxy?: HttpProxy;
  readonly keepAlive: boolean;
  readonly heartbeatSeconds?: number;
  readonly queryTag: string;
  /** By upper-case name. */
  readonly sessionParameters: Readonly<Record<string, string>>;
  /** Milliseconds, as are the other two. */
  readonly loginTimeout: number;
  readonly statementTimeout: number;
  readonly requestTimeout?: number;
}

/** What firn's SQL relies on. An account's administrator can change any default, so every session sets them all. */
export const FIXED_SESSION_PARAMETERS: Readonly<Record<string, string>> = {
  TIMEZONE: 'UTC',
  // Snowflake may abort a transaction under a living client, whose next statements must not then commit one by one.
  AUTOCOMMIT: 'FALSE',
  TRANSACTION_ABORT_ON_ERROR: 'TRUE',
  ABORT_DETACHED_QUERY: 'TRUE',
  ERROR_ON_NONDETERMINISTIC_MERGE: 'TRUE',
  QUOTED_IDENTIFIERS_IGNORE_CASE: 'FALSE',
  BINARY_INPUT_FORMAT: 'HEX',
  BINARY_OUTPUT_FORMAT: 'HEX',
  DATE_INPUT_FORMAT: 'AUTO',
  TIME_INPUT_FORMAT: 'AUTO',
  TIMESTAMP_INPUT_FORMAT: 'AUTO',
};
