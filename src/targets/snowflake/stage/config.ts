import { warnIfOpen } from '../../../config/secrets.ts';
import { type Context, type Key, key, pattern, type Section, section } from '../../../config/section.ts';
import { HANDLER, STAGE, target } from '../../../config/target.ts';
import { choice, duration, flag, integer, parsed, text } from '../../../config/values.ts';
import { objectName } from '../object-name.ts';
import type { AzureSettings, BucketSettings, ExternalStageSettings, GcsSettings, S3Settings } from './stage.ts';

const [S3, ABS, GCS] = ['gg.eventhandler.s3.', 'gg.eventhandler.abs.', 'gg.eventhandler.gcs.'];
const SECRET = { secret: true };

const bucketName = parsed('the plain name of a bucket, with no scheme, path or template', (given) =>
  /^[A-Za-z0-9][\w.-]{1,220}[A-Za-z0-9]$/.test(given) ? given : undefined,
);

const endpoint = parsed('an http:// or https:// URL with no user and no query', (given) => {
  const whole = given.includes('://') ? given : `https://${given}`;
  return /^https?:\/\/[^@?#\s]+$/i.test(whole) && URL.canParse(whole) ? whole.replace(/\/+$/, '') : undefined;
});

/** The folders before the first `${...}`. Below them firn makes folders of its own. */
const fixedPath = parsed('folders of ASCII letters, digits, _, -, = and ., separated by /', (given) => {
  const folders = given.replace(/[^/]*\$\{.*/s, '').split('/');
  const named = folders.filter((folder) => folder !== '' && folder !== '.');
  if (!named.every((folder) => /^[\w=.-]*[\w=-]$/.test(folder))) return undefined;
  return { path: named.map((folder) => `${folder}/`).join(''), isTemplate: given.includes('${') };
});

function place(prefix: string) {
  return {
    bucket: key(`${prefix}bucketMappingTemplate`, bucketName),
    path: key(`${prefix}pathMappingTemplate`, fixedPath),
    type: key(`${prefix}type`, text),
  };
}

const S3_KEYS = {
  ...place(S3),
  region: key(`${S3}region`, text),
  url: key(`${S3}url`, endpoint),
  pathStyle: key(`${S3}pathStyleAccess`, flag),
  id: key(`${S3}accessKeyId`, text),
  secret: key(`${S3}secretKey`, text, SECRET),
  token: key(`${S3}sessionToken`, text, SECRET),
  encrypts: key(`${S3}enableSSE`, flag),
  kmsKey: key(`${S3}AWSKmsKeyId`, text),
  proxy: key(`${S3}proxyServer`, text),
  proxyPort: key(`${S3}proxyPort`, integer(1, 65_535), { default: '80' }),
  proxyProtocol: key(`${S3}proxyProtocol`, choice('http', 'https'), { default: 'http' }),
  proxyUser: key(`${S3}proxyUsername`, text),
  proxyPassword: key(`${S3}proxyPassword`, text, SECRET),
};

const s3 = section(S3_KEYS, (values, context): S3Settings => {
  const { bucket = '', region, url, id, secret, kmsKey, proxy, proxyUser, proxyPassword = '' } = values;
  together(context, S3_KEYS.id, S3_KEYS.secret);
  if (values.token) context.require(S3_KEYS.id, 'A session token goes with an access key.');
  if (kmsKey && values.encrypts === false) context.problem(S3_KEYS.encrypts, 'is false, with a KMS key', 'Remove one.');
  const user = proxyUser ? `${encodeURIComponent(proxyUser)}:${encodeURIComponent(proxyPassword)}@` : '';
  const proxyUrl = proxy && `${values.proxyProtocol}://${user}${proxy}:${values.proxyPort}`;
  if (proxyUrl && (/[/@]/.test(proxy) || !URL.canParse(proxyUrl)))
    context.problem(S3_KEYS.proxy, 'is not a host name', `Give the host alone, and its port in ${S3}proxyPort.`);
  return {
    kind: 's3',
    bucket,
    region,
    endpoint: url,
    pathStyle: values.pathStyle ?? url !== undefined,
    keys: id && secret ? { accessKeyId: id, secretAccessKey: secret, sessionToken: values.token } : undefined,
    encryption: kmsKey ? 'aws:kms' : values.encrypts ? 'AES256' : undefined,
    kmsKey,
    proxy: proxyUrl,
  };
});

const ABS_KEYS = {
  ...place(ABS),
  account: key(
    `${ABS}accountName`,
    parsed('3 to 24 lower-case letters and digits', (given) => (/^[a-z0-9]{3,24}$/.test(given) ? given : undefined)),
  ),
  endpoint: key(`${ABS}endpoint`, endpoint),
  accountKey: key(`${ABS}accountKey`, text, SECRET),
  sas: key(`${ABS}sasToken`, text, SECRET),
  tenant: key(`${ABS}tenantID`, text),
  client: key(`${ABS}clientID`, text),
  secret: key(`${ABS}clientSecret`, text, SECRET),
  encryptionScope: key(`${ABS}encryptionScope`, text),
};

const abs = section(ABS_KEYS, (values, context): AzureSettings => {
  const { bucket = '', account = '', accountKey, sas, tenant, client, secret, encryptionScope } = values;
  context.require(ABS_KEYS.account, 'Name the storage account.');
  together(context, ABS_KEYS.tenant, ABS_KEYS.client, ABS_KEYS.secret);
  onlyOne(context, ABS_KEYS.accountKey, ABS_KEYS.sas, ABS_KEYS.secret);
  let credential: AzureSettings['credential'] = { kind: 'default' };
  if (accountKey) credential = { kind: 'key', secret: accountKey };
  else if (sas) credential = { kind: 'sas', secret: sas.replace(/^\?/, '') };
  else if (tenant && client && secret) credential = { kind: 'client', tenant, client, secret };
  const endpoint = values.endpoint?.replace('.dfs.core.', '.blob.core.') ?? `https://${account}.blob.core.windows.net`;
  return { kind: 'abs', bucket, account, endpoint, credential, encryptionScope };
});

const GCS_KEYS = {
  ...place(GCS),
  endpoint: key(`${GCS}url`, endpoint),
  project: key(`${GCS}projectId`, text),
  credentialsFile: key(`${GCS}credentialsFile`, text, { path: true }),
  email: key(`${GCS}clientEmail`, text),
  privateKey: key(`${GCS}privateKey`, text, SECRET),
  clientId: key(`${GCS}clientId`, text),
  privateKeyId: key(`${GCS}privateKeyId`, text),
  kmsKey: key(`${GCS}kmsKey`, text),
};

const gcs = section(GCS_KEYS, (values, context): GcsSettings => {
  const { bucket = '', endpoint, project, credentialsFile, email, privateKey, kmsKey } = values;
  together(context, GCS_KEYS.email, GCS_KEYS.privateKey);
  onlyOne(context, GCS_KEYS.credentialsFile, GCS_KEYS.privateKey);
  if (credentialsFile) warnIfOpen(context, GCS_KEYS.credentialsFile, credentialsFile);
  const serviceAccount = email && privateKey ? { email, privateKey: privateKey.replaceAll('\\n', '\n') } : undefined;
  return { kind: 'gcs', bucket, endpoint, project, credentialsFile, serviceAccount, kmsKey };
});

function together(context: Context, ...keys: Key<unknown>[]): void {
  const given = keys.find((each) => context.has(each));
  if (given) for (const each of keys) context.require(each, `It goes with ${given.name}.`);
}

function onlyOne(context: Context, ...keys: Key<unknown>[]): void {
  const [first, second] = keys.filter((each) => context.has(each));
  if (first && second) context.problem(second, `is a second credential, beside ${first.name}`, 'Remove one.');
}

const CLOUDS = { s3: [S3_KEYS, s3], abs: [ABS_KEYS, abs], gcs: [GCS_KEYS, gcs] } as const;
const INTEGRATION = key(`${HANDLER}storageIntegration`, objectName);
const RETENTION = key('firn.stage.retention', duration);
const TIMEOUT = key('firn.stage.timeout', duration, { default: '10m' });
const CLOUD_KEYS: Key<unknown>[] = Object.values(CLOUDS).flatMap(([keys]) => Object.values(keys));

export interface StageSettings {
  /** Absent: an internal stage. */
  readonly external?: ExternalStageSettings;
  /** Milliseconds for which applied files stay. */
  readonly retention?: number;
}

export const stage: Section<StageSettings> = {
  keys: Object.fromEntries([INTEGRATION, RETENTION, TIMEOUT, ...CLOUD_KEYS].map((each) => [each.name, each])),
  read(get, context) {
    const isSnowflake = context.section(target).kind === 'snowflake';
    const chosen = isSnowflake ? get(STAGE) : undefined;
    if (!isSnowflake && (get(STAGE) ?? 'snowflake') !== 'snowflake')
      context.problem(STAGE, 'is for a Snowflake target', 'Remove it, or set gg.target=snowflake.');
    for (const cloud of Object.keys(CLOUDS).filter((each) => each !== chosen)) {
      const [stray] = context.keysOf(pattern(`gg.eventhandler.${cloud}.*`, text));
      if (stray) context.warn(stray, 'and the keys like it have no effect', `To use them, set gg.stage=${cloud}.`);
    }
    const retention = get(RETENTION);
    if (chosen === undefined || chosen === 'snowflake') {
      if (context.has(INTEGRATION)) context.note(INTEGRATION, 'is not needed: the stage is not an external one');
      return { retention };
    }
    const [keys, cloud] = CLOUDS[chosen];
    const bucket = context.section<BucketSettings>(cloud);
    context.require(keys.bucket, 'Name the bucket or container.');
    if (!(bucket.kind === 's3' && bucket.endpoint && bucket.keys && !bucket.keys.sessionToken))
      context.require(INTEGRATION, 'Name the storage integration through which Snowflake reads the bucket.');
    const { path = '', isTemplate = false } = get(keys.path) ?? {};
    if (isTemplate) context.note(keys.path, `is used up to its first template, so files go under /${path}`);
    return { external: { bucket, path, integration: get(INTEGRATION), timeout: get(TIMEOUT) }, retention };
  },
};
