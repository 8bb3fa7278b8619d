import { pipeline } from '../../config/pipeline.ts';
import { percentDecoded } from '../../config/reader.ts';
import { warnIfOpen } from '../../config/secrets.ts';
import { type Context, key, section, when } from '../../config/section.ts';
import { source } from '../../config/source.ts';
import { choice, duration, flag, parsed, text } from '../../config/values.ts';
import type { BrokerAddress, KafkaLogin, KafkaSettings, TopicPattern } from './settings.ts';

const URL_KEY = 'firn.source.url';
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/;
const BROKER = /^(?:(kafka|plaintext|ssl|sasl_plaintext|sasl_ssl):\/\/)?([\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?\/?$/i;

const topics = parsed('a comma list of topic names with *, or /regex/', (given) => {
  const all = given.match(/\/(?:[^/\\]|\\.)+\/(?=\s*(?:,|$))|[^,\s][^,]*/g)?.map((each) => patternOf(each.trim()));
  return all?.every((each) => each !== undefined) ? all : undefined;
});

const httpUrl = parsed('a URL such as https://host:8081', (given) =>
  /^https?:\/\/[^?#,]+$/i.test(given) && URL.canParse(given) ? new URL(given) : undefined,
);

const KEYS = {
  topics: key('firn.kafka.topics', topics),
  excludeTopics: key('firn.kafka.excludeTopics', topics),
  group: key('firn.kafka.group', text),
  partitionedBy: key('firn.kafka.partitionedBy', choice('key', 'table'), { default: 'key' }),
  tls: key('firn.kafka.tls', flag),
  caFile: key('firn.kafka.caFile', text, { path: true }),
  certFile: key('firn.kafka.certFile', text, { path: true }),
  keyFile: key('firn.kafka.keyFile', text, { path: true }),
  keyPassword: key('firn.kafka.keyPassword', text, { secret: true }),
  mechanism: key('firn.kafka.saslMechanism', choice('PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER')),
  user: key('firn.kafka.user', text),
  password: key('firn.kafka.password', text, { secret: true }),
  token: key('firn.kafka.token', text, { secret: true }),
  tokenFile: key('firn.kafka.tokenFile', text, { path: true }),
  registryUrl: key('firn.kafka.registry.url', httpUrl, { secret: 'url' }),
  registryUser: key('firn.kafka.registry.user', text),
  registryPassword: key('firn.kafka.registry.password', text, { secret: true }),
  registryToken: key('firn.kafka.registry.token', text, { secret: true }),
  registryCaFile: key('firn.kafka.registry.caFile', text, { path: true }),
  allowGaps: key('firn.kafka.allowGaps', flag, { default: 'false' }),
  quietMs: key('firn.kafka.quietTime', duration, { default: '1s' }),
  timeoutMs: key('firn.kafka.timeout', duration, { default: '30s' }),
  sessionMs: key('firn.kafka.sessionTimeout', duration, { default: '30s' }),
  refreshMs: key('firn.kafka.refreshInterval', duration, { default: '10s' }),
};

export const kafka = when(
  (context) => context.section(source).kind === 'kafka',
  section(KEYS, (values, context): KafkaSettings => {
    const given: { kind: string; url?: string; timeZone?: string; placeholder?: string } = context.section(source);
    const { brokers, scheme } = brokersOf(given.url, context);
    context.require(KEYS.topics, 'Name the topics, as in shop.public.* or a comma list.');

    const { user, password, token, tokenFile, certFile, keyFile, keyPassword, caFile } = values;
    const mechanism = values.mechanism ?? (token || tokenFile ? 'OAUTHBEARER' : user || password ? 'PLAIN' : undefined);
    const login = { mechanism, user, password, token, tokenFile, certFile, keyFile, keyPassword };
    checkLogin(login, context);
    if (scheme.startsWith('sasl') && !mechanism) context.require(KEYS.user, `${scheme.toUpperCase()} needs a login.`);

    const needsTls = scheme.endsWith('ssl') || caFile !== undefined || certFile !== undefined;
    if (needsTls && values.tls === false) context.problem(KEYS.tls, 'is false beside settings for TLS', 'Remove it.');
    const tls = values.tls ?? needsTls;
    if (!tls && mechanism && !brokers.every(({ host }) => LOOPBACK.test(host))) {
      context.warn(URL_KEY, 'sends credentials and rows unencrypted', 'Set firn.kafka.tls=true.');
    }

    const { registryUrl: url, allowGaps, quietMs, timeoutMs, sessionMs, refreshMs } = values;
    const registryLogin = {
      user: values.registryUser ?? (percentDecoded(url?.username ?? '') || undefined),
      password: values.registryPassword ?? (percentDecoded(url?.password ?? '') || undefined),
      token: values.registryToken,
    };
    if (registryLogin.user && !registryLogin.password) context.require(KEYS.registryPassword, 'The user needs one.');
    if (registryLogin.password && !registryLogin.user) context.require(KEYS.registryUser, 'The password needs one.');
    if (registryLogin.user && registryLogin.token) {
      context.problem(KEYS.registryToken, 'is a second login', 'Give a user or a token.');
    }
    return {
      brokers,
      topics: values.topics ?? [],
      excludeTopics: values.excludeTopics ?? [],
      group: values.group ?? `firn-${context.section(pipeline).name}`,
      partitionedBy: values.partitionedBy,
      tls,
      caFile,
      login,
      registry: url && { url: url.origin + url.pathname.replace(/\/+$/, ''), caFile: values.registryCaFile },
      registryLogin,
      allowGaps,
      quietMs,
      timeoutMs,
      sessionMs,
      refreshMs,
      timeZone: given.timeZone,
      placeholder: given.placeholder,
    };
  }),
);

/** Topics differ by letter case, so patterns do too. */
function patternOf(text: string): TopicPattern | undefined {
  if (!/^(\/.+\/|[\w.*-]+)$/.test(text)) return undefined;
  if (!/[/*]/.test(text)) return { text };
  const body = text.startsWith('/') ? text.slice(1, -1) : text.replaceAll('.', '\\.').replace(/\*+/g, '.*');
  try {
    // Compiled alone first, as a stray parenthesis could pair up with the ones added here.
    return { text, regex: new RegExp(`^(?:${new RegExp(body).source})$`) };
  } catch {
    return undefined;
  }
}

/** `scheme` is that of the first address, in lower case. */
function brokersOf(url: string | undefined, context: Context): { brokers: BrokerAddress[]; scheme: string } {
  const found = (url ?? '').split(',').flatMap((each) => (each.trim() ? [BROKER.exec(each.trim())] : []));
  const brokers = found.map((each) => ({
    host: each?.[2]?.replace(/[[\]]/g, '') ?? '',
    port: Number(each?.[3] ?? 9092),
  }));
  if (url && (brokers.length === 0 || brokers.some(({ host, port }) => !host || port < 1 || port > 65_535))) {
    const fix = 'Write it as host:9092,host:9092. A login goes in firn.kafka.user and firn.kafka.password.';
    context.problem(URL_KEY, 'is not a list of Kafka brokers', fix);
  }
  return { brokers, scheme: found[0]?.[1]?.toLowerCase() ?? '' };
}

function checkLogin({ mechanism, token, tokenFile, certFile, keyFile }: KafkaLogin, context: Context): void {
  const isBearer = mechanism === 'OAUTHBEARER';
  for (const each of isBearer ? [KEYS.user, KEYS.password] : [KEYS.token, KEYS.tokenFile]) {
    if (context.has(each)) context.problem(each, `has no use with ${mechanism}`, 'Give a user or a token.');
  }
  if (token && tokenFile) context.problem(KEYS.tokenFile, 'is a second login', 'Give a token or a token file.');
  if (isBearer && !token) context.require(KEYS.tokenFile, 'OAUTHBEARER needs it, or firn.kafka.token.');
  if (mechanism && !isBearer)
    for (const each of [KEYS.user, KEYS.password]) context.require(each, `${mechanism} needs it.`);
  if (certFile) context.require(KEYS.keyFile, 'Name the private key of the client certificate.');
  if (keyFile) context.require(KEYS.certFile, 'Name the client certificate of this key.');
  if (tokenFile) warnIfOpen(context, KEYS.tokenFile, tokenFile);
  if (keyFile) warnIfOpen(context, KEYS.keyFile, keyFile);
}
