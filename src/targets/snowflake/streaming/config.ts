import { type Match, pattern, section } from '../../../config/section.ts';
import { flag, parsed, text } from '../../../config/values.ts';
import { ACCOUNT } from '../login-keys.ts';

const HANDLER = 'gg.handler.<name>';
export const STREAMING_TYPE = 'snowflakestreaming';

const account = parsed('an account identifier such as myorg-myaccount', (given) =>
  /^\w[\w.-]*$/.test(given) ? given.replace(/\.snowflakecomputing\.com$/i, '') : undefined,
);

const KEYS = {
  type: pattern(`${HANDLER}.type`, text, {
    description:
      "`snowflakestreaming` selects Snowpipe Streaming, with this handler's keys. `filewriter` is accepted and not needed, and any other type is refused.",
  }),
  account: pattern(`${HANDLER}.account`, account, {
    defaultText: 'required without a connection URL',
    description: 'The Snowflake account.',
  }),
  user: pattern(`${HANDLER}.user`, text, {
    defaultText: 'required without a connection URL',
    description: 'The Snowflake user.',
  }),
  role: pattern(`${HANDLER}.role`, text, { description: 'The role of the session.' }),
  warehouse: pattern(`${HANDLER}.warehouse`, text, { description: 'The warehouse of the session.' }),
  database: pattern(`${HANDLER}.database`, text, {
    defaultText: 'required without a connection URL',
    description: 'The target database.',
  }),
  keyFile: pattern(`${HANDLER}.privateKeyFile`, text, {
    path: true,
    defaultText: 'required without a connection URL',
    description: "The user's private key.",
  }),
  passphrase: pattern(`${HANDLER}.privateKeyFilePassword`, text, {
    secret: true,
    description: 'The passphrase of that key.',
  }),
  createTable: pattern(`${HANDLER}.createTable`, flag, {
    defaultText: '`true`',
    description: 'Creates the tables that the target lacks.',
  }),
};

export interface StreamingHandler {
  /** The property that declared it. */
  readonly property: string;
  /** The JDBC URL that its keys amount to, if they name an account. */
  readonly url: string | undefined;
  readonly createTable: boolean | undefined;
}

/** GoldenGate's handler for Snowpipe Streaming, if the file has one. */
export const streaming = section(
  "Snowflake: GoldenGate's streaming handler",
  KEYS,
  ({ type, ...values }, context): StreamingHandler | undefined => {
    const [handler, second] = type.filter(({ value }) => value.toLowerCase() === STREAMING_TYPE);
    if (second) context.problem(second.key, 'declares a second streaming handler', 'Give it a pipeline of its own.');
    const isOurs = ({ parts }: Match<unknown>) => parts[0]?.toLowerCase() === handler?.parts[0]?.toLowerCase();
    const all = Object.values<readonly Match<unknown>[]>(values).flat();
    for (const { key } of all.filter((match) => !isOurs(match)))
      context.warn(key, `has no effect, since its handler's type is not ${STREAMING_TYPE}`, 'Remove it.');
    if (!handler) return undefined;

    const own = <T>(matches: readonly Match<T>[]) => matches.findLast(isOurs)?.value;
    const declared = { property: handler.key, createTable: own(values.createTable) };
    const named = (key: string) => `gg.handler.${handler.parts[0]}.${key}`;
    const login = all.filter((match) => isOurs(match) && !/\.createTable$/i.test(match.key));
    if (context.has('gg.eventhandler.snowflake.connectionURL') || context.has(ACCOUNT)) {
      for (const { key } of login) context.problem(key, 'is given beside a connection URL', 'Keep one of the two.');
      return { ...declared, url: undefined };
    }
    for (const key of ['account', 'user', 'database', 'privateKeyFile'])
      if (!context.has(named(key))) context.problem(named(key), 'is required', 'Set it, or give a connection URL.');
    const parameters = Object.entries({
      user: own(values.user) ?? 'absent',
      db: own(values.database) ?? 'absent',
      private_key_file: own(values.keyFile) ?? 'absent',
      private_key_file_pwd: own(values.passphrase),
      role: own(values.role),
      warehouse: own(values.warehouse),
    }).flatMap(([name, value]) => (value ? [`${name}=${encodeURIComponent(value)}`] : []));
    const host = `${own(values.account) ?? 'absent'}.snowflakecomputing.com`;
    return { ...declared, url: `jdbc:snowflake://${host}/?${parameters.join('&')}` };
  },
);
