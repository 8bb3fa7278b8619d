import { type Context, key, pattern, section } from '../../config/section.ts';
import { parsed, text } from '../../config/values.ts';
import type { JdbcUrl } from './jdbc.ts';

const account = parsed('an account identifier such as myorg-myaccount, or the URL of the account', (given) => {
  const [, scheme, host = '', port] = /^(?:(https?):\/\/)?([\w.-]+)(?::(\d{1,5}))?\/?$/i.exec(given) ?? [];
  if (!host) return undefined;
  const isHost = scheme !== undefined || /\.snowflakecomputing\.\w+$/i.test(host);
  return {
    host: isHost ? host : `${host}.snowflakecomputing.com`,
    port: port ? Number(port) : undefined,
    ssl: scheme?.toLowerCase() === 'http' ? 'false' : undefined,
  };
});

const KEYS = {
  account: key('firn.snowflake.account', account, {
    defaultText: 'required',
    description:
      'The account, as `myorg-myaccount` or as its URL. Setting it selects Snowflake, unless another target is chosen.',
  }),
  database: key('firn.snowflake.database', text, {
    defaultText: 'required',
    description: 'The database that holds the replica. A name is folded to upper case unless it is in double quotes.',
  }),
  warehouse: key('firn.snowflake.warehouse', text, {
    defaultText: "the user's default",
    description: 'The warehouse that applies the batches.',
  }),
  role: key('firn.snowflake.role', text, {
    defaultText: "the user's default",
    description: 'The role that firn uses.',
  }),
  keyFile: key('firn.snowflake.privateKeyFile', text, {
    path: true,
    description: "The user's private key, in PEM. It is read again at each login.",
  }),
  passphrase: key('firn.snowflake.privateKeyPassphrase', text, {
    secret: true,
    description: 'The passphrase of that key, if it is encrypted.',
  }),
  tokenFile: key('firn.snowflake.tokenFile', text, {
    path: true,
    description: 'A file with a programmatic access token, in the place of a key. It is read again at each login.',
  }),
  options: pattern('firn.snowflake.option.<name>', text, {
    description: 'Any other option of the connection, such as `proxyHost` or `authenticator`, or a session parameter.',
  }),
  secretOptions: pattern('firn.snowflake.secretOption.<name>', text, {
    secret: true,
    description: 'The same for an option whose value must stay out of the logs, such as `proxyPassword` or `token`.',
  }),
};

export const ACCOUNT = KEYS.account;

/** The login in firn's own keys, as the address and the parameters that a JDBC URL would give. */
export const login = section('Snowflake: the login', KEYS, (values) => {
  const { account, database, warehouse, role, keyFile, passphrase, tokenFile, options, secretOptions } = values;
  const named = [
    [KEYS.account.name, 'ssl', account?.ssl],
    [KEYS.database.name, 'db', database],
    [KEYS.warehouse.name, 'warehouse', warehouse],
    [KEYS.role.name, 'role', role],
    [KEYS.keyFile.name, 'private_key_file', keyFile],
    [KEYS.passphrase.name, 'private_key_file_pwd', passphrase],
    [KEYS.tokenFile.name, 'token_file_path', tokenFile],
    ...[...options, ...secretOptions].map(
      ({ key, parts, value }) => [key, parts[0]?.toLowerCase() ?? '', value] as const,
    ),
  ] as const;
  const parameters = named.flatMap(([property, name, value]) =>
    value === undefined ? [] : [{ property, name, value }],
  );
  return { account, parameters };
});

/** The URL, if the file has one, with what firn's own keys add to it. Undefined if a problem has been reported. */
export function withLoginKeys(url: JdbcUrl | undefined, hasPassword: boolean, context: Context): JdbcUrl | undefined {
  const { account, parameters: own } = context.section(login);
  if (!url && !isComplete(hasPassword, context)) return undefined;
  if (url && account && url.host.toLowerCase() !== account.host.toLowerCase())
    context.problem(KEYS.account, 'is not the account of the connection URL', 'Keep one of the two.');

  const parameters = new Map(url?.parameters);
  for (const { property, name, value } of own) {
    const inUrl = parameters.get(name) ?? (name === 'db' ? parameters.get('database') : undefined);
    if (inUrl !== undefined && inUrl !== value)
      context.problem(property, `differs from ${name} in the connection URL`, 'Keep one of the two.');
    parameters.set(name, value);
  }
  const address = url ?? account;
  return address && { host: address.host, port: address.port, parameters };
}

function isComplete(hasPassword: boolean, context: Context): boolean {
  context.require(KEYS.account, 'Name the account, such as myorg-myaccount, or set firn.target=duckdb.');
  if (!context.has(KEYS.account)) return false;
  context.require(KEYS.database, 'Name the database that is to hold the replica.');
  const hasCredential =
    hasPassword || context.has(KEYS.tokenFile) || context.has(KEYS.secretOptions) || context.has(KEYS.options);
  if (!hasCredential) context.require(KEYS.keyFile, `Name the user's private key, or set ${KEYS.tokenFile.name}.`);
  return context.get(KEYS.database) !== undefined && (hasCredential || context.get(KEYS.keyFile) !== undefined);
}
