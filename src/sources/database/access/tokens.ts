import { FirnError, messageOf } from '../../../core/error.ts';
import type { Endpoint, SourceAuth } from '../../../core/login.ts';
import { scrub } from '../../../core/secrets.ts';

/** Each cloud's SDK finds its own credentials, in the environment, a profile or the machine's identity. */
const TOKENS: Record<Exclude<SourceAuth, 'password'>, (endpoint: Endpoint) => Promise<string | null | undefined>> = {
  async 'aws-iam'({ host, port, user }) {
    const { Signer } = await import('@aws-sdk/rds-signer');
    // The token must be signed for the database's region, which need not be firn's own.
    const region = /\.([a-z]+(?:-[a-z]+)+-\d+)\.rds\.amazonaws\.com$/.exec(host)?.[1];
    return new Signer({ hostname: host, port, username: user, ...(region && { region }) }).getAuthToken();
  },
  async 'gcp-iam'() {
    const { GoogleAuth } = await import('google-auth-library');
    return new GoogleAuth({ scopes: 'https://www.googleapis.com/auth/sqlservice.login' }).getAccessToken();
  },
  async 'azure-entra'() {
    const { DefaultAzureCredential } = await import('@azure/identity');
    return (await new DefaultAzureCredential().getToken('https://ossrdbms-aad.database.windows.net/.default')).token;
  },
};

/** A new token to use as the password of one login. Undefined if the source takes a password. */
export async function tokenFor(auth: SourceAuth | undefined, endpoint: Endpoint): Promise<string | undefined> {
  if (auth === undefined || auth === 'password') return undefined;
  // The SDK's error is not kept as the cause, since it can hold a signed request.
  const token = await TOKENS[auth](endpoint).catch((error) => Promise.reject(noToken(auth, messageOf(error))));
  if (!token) throw noToken(auth, 'the SDK gave none');
  return token;
}

const noToken = (auth: string, why: string) =>
  new FirnError('SOURCE_TOKEN', `no token for ${auth}: ${scrub(why.split('\n')[0] ?? '')}`);
