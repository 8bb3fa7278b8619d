import { warnIfOpen } from '../../config/secrets.ts';
import type { Context } from '../../config/section.ts';
import { choice, parsed, text } from '../../config/values.ts';
import type { Finding } from '../../core/finding.ts';
import { keepSecret } from '../../core/secrets.ts';
import type { JdbcParameters } from './jdbc.ts';
import type { OAuthClient, SecretSource, SnowflakeCredential, WorkloadIdentity } from './settings.ts';

const AUTHENTICATOR = choice(
  'snowflake',
  'snowflake_jwt',
  'programmatic_access_token',
  'oauth',
  'oauth_client_credentials',
  'workload_identity',
);
const PROVIDERS = { aws: 'AWS', azure: 'AZURE', gcp: 'GCP', oidc: 'OIDC' } as const;
const TOKEN_URL = parsed('an https URL', (given) => {
  // The client's secret travels in the request, so plain HTTP is only for this machine.
  const isPrivate = /^(https:\/\/|http:\/\/(127\.0\.0\.1|localhost)(:\d+)?\/)/i.test(given);
  return isPrivate && URL.canParse(given) ? given : undefined;
});

/** Stands in for a credential that has been reported as a problem. */
const NONE: SnowflakeCredential = { kind: 'keyPair', key: { text: '' } };

/** The URL's `authenticator` decides. Without one a key wins over a token, and a token over a password. */
export function credentialOf(
  given: JdbcParameters,
  password: string | undefined,
  context: Context,
): SnowflakeCredential {
  const source = (file: string | undefined, inline: string | undefined): SecretSource | undefined => {
    if (file === undefined) return inline === undefined ? undefined : { text: inline };
    const path = context.resolve(file);
    warnIfOpen(context, given.key, path);
    return { file: path };
  };
  const key = source(given.take(text, 'private_key_file'), given.take(text, 'private_key_base64'));
  const passphrase = given.take(text, 'private_key_file_pwd', 'private_key_pwd');
  const token = source(given.take(text, 'token_file_path'), given.take(text, 'token'));
  const client = {
    tokenUrl: given.take(TOKEN_URL, 'oauthTokenRequestUrl'),
    id: given.take(text, 'oauthClientId'),
    secret: given.take(text, 'oauthClientSecret'),
    scope: given.take(text, 'oauthScope'),
  };
  keepSecret(client.secret);
  const provider = given.take(choice('aws', 'azure', 'gcp', 'oidc'), 'workloadIdentityProvider');
  const azureClientId = given.take(text, 'workloadIdentityAzureClientId');
  const implied = key ? 'snowflake_jwt' : token ? 'programmatic_access_token' : 'snowflake';
  const authenticator = given.take(AUTHENTICATOR, 'authenticator') ?? implied;

  if (authenticator === 'oauth_client_credentials') return oauthClientOf(given, client);
  if (authenticator === 'workload_identity')
    return workloadIdentityOf(given, { provider: provider && PROVIDERS[provider], token, azureClientId });
  if (authenticator === 'snowflake_jwt') {
    if (key) return { kind: 'keyPair', key, passphrase };
    given.problem('asks for a key pair, but names no key', 'Add private_key_file=PATH to it.');
  } else if (authenticator === 'snowflake') {
    if (password !== undefined) return { kind: 'password', password };
    given.problem(
      'comes with no credentials',
      'Set firn.snowflake.privateKeyFile, firn.snowflake.tokenFile or firn.snowflake.password.',
    );
  } else {
    // The JDBC driver also takes a token in the place of the password.
    const either = token ?? source(undefined, password);
    if (either) return { kind: authenticator === 'oauth' ? 'OAUTH' : 'PROGRAMMATIC_ACCESS_TOKEN', token: either };
    given.problem('asks for a token, but has none', 'Add token=... or token_file_path=PATH to it.');
  }
  return NONE;
}

function oauthClientOf(
  given: JdbcParameters,
  { tokenUrl, id, secret, scope }: Partial<OAuthClient>,
): SnowflakeCredential {
  if (tokenUrl && id && secret) return { kind: 'oauthClient', tokenUrl, id, secret, scope };
  given.problem(
    'asks for OAuth client credentials, but lacks some of them',
    'Give the options oauthTokenRequestUrl, oauthClientId and oauthClientSecret.',
  );
  return NONE;
}

function workloadIdentityOf(
  given: JdbcParameters,
  { provider, token, azureClientId }: Partial<WorkloadIdentity>,
): SnowflakeCredential {
  if (!provider) {
    given.problem(
      'asks for workload identity, but names no provider',
      'Set the option workloadIdentityProvider to aws, azure, gcp or oidc.',
    );
  } else if (provider === 'OIDC' && !token) {
    given.problem('asks for an OIDC identity, but has no token', 'Set firn.snowflake.tokenFile.');
  }
  return provider ? { kind: 'workloadIdentity', provider, token, azureClientId } : NONE;
}

/** A token or an identity says by itself who the user is. */
export function needsUser({ kind }: SnowflakeCredential): boolean {
  return kind !== 'OAUTH' && kind !== 'oauthClient' && kind !== 'workloadIdentity';
}

export function checkCredential({ kind }: SnowflakeCredential): Finding[] {
  if (kind !== 'password') return [];
  const message = 'the login is a password, and Snowflake is ending password logins for service users';
  const fix = 'Log in with firn.snowflake.privateKeyFile, a token, OAuth client credentials or workload identity.';
  return [{ level: 'warning', subject: 'target', message, fix }];
}
