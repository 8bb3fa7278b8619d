import { warnIfOpen } from '../../config/secrets.ts';
import type { Context } from '../../config/section.ts';
import { choice, text } from '../../config/values.ts';
import type { JdbcParameters } from './jdbc.ts';
import type { SecretSource, SnowflakeCredential } from './settings.ts';

const AUTHENTICATOR = choice('snowflake', 'snowflake_jwt', 'programmatic_access_token', 'oauth');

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
  const implied = key ? 'snowflake_jwt' : token ? 'programmatic_access_token' : 'snowflake';
  const authenticator = given.take(AUTHENTICATOR, 'authenticator') ?? implied;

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
  return { kind: 'password', password: '' };
}
