/** A file is read again at each login, so that a key or token can be rotated under a running process. */
export type SecretSource = { readonly file: string } | { readonly text: string };

export type SnowflakeCredential =
  | { readonly kind: 'password'; readonly password: string }
  /** As text, the key is the base64 of its PEM or DER form. */
  | { readonly kind: 'keyPair'; readonly key: SecretSource; readonly passphrase?: string }
  | { readonly kind: 'PROGRAMMATIC_ACCESS_TOKEN' | 'OAUTH'; readonly token: SecretSource }
  | OAuthClient
  | WorkloadIdentity;

export interface OAuthClient {
  readonly kind: 'oauthClient';
  readonly tokenUrl: string;
  readonly id: string;
  readonly secret: string;
  readonly scope?: string;
}

/** The identity that a cloud gives the machine, or with `OIDC` a token that the platform issues. */
export interface WorkloadIdentity {
  readonly kind: 'workloadIdentity';
  readonly provider: 'AWS' | 'AZURE' | 'GCP' | 'OIDC';
  readonly token?: SecretSource;
  /** Which of an Azure machine's managed identities to use. */
  readonly azureClientId?: string;
}

/** Whether Snowpipe Streaming takes the credential. */
export function canStream({ kind }: SnowflakeCredential): boolean {
  return kind !== 'password' && kind !== 'workloadIdentity';
}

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
  ERROR_ON_NONDETERMINISTIC_UPDATE: 'FALSE',
  // On a table with ERROR_LOGGING, a MERGE would leave out the rows that break a constraint, and succeed.
  OPT_OUT_ERROR_LOGGING: 'TRUE',
  // A limit would cut every result in silence, firn's own state included.
  ROWS_PER_RESULTSET: '0',
  QUOTED_IDENTIFIERS_IGNORE_CASE: 'FALSE',
  DEFAULT_NULL_ORDERING: 'LAST',
  STRICT_JSON_OUTPUT: 'FALSE',
  TIMESTAMP_TYPE_MAPPING: 'TIMESTAMP_NTZ',
  TIMESTAMP_DAY_IS_ALWAYS_24H: 'FALSE',
  TWO_DIGIT_CENTURY_START: '1970',
  BINARY_INPUT_FORMAT: 'HEX',
  BINARY_OUTPUT_FORMAT: 'HEX',
  DATE_INPUT_FORMAT: 'AUTO',
  TIME_INPUT_FORMAT: 'AUTO',
  TIMESTAMP_INPUT_FORMAT: 'AUTO',
};
