import { warnIfOpen } from '../../../config/secrets.ts';
import { type Context, type Key, key, type Section, section } from '../../../config/section.ts';
import { choice, duration, flag, integer, parsed, text } from '../../../config/values.ts';
import type { AzureSettings, BucketSettings, GcsSettings, S3Settings } from '../../../storage/bucket-settings.ts';
import { objectName } from '../object-name.ts';
import type { ExternalStageSettings } from './stage.ts';

const [S3, ABS, GCS] = ['firn.stage.s3.', 'firn.stage.abs.', 'firn.stage.gcs.'];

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
    bucket: key(`${prefix}bucket`, bucketName, {
      defaultText: 'required',
      description: 'The bucket, or on Azure the container.',
    }),
    path: key(`${prefix}path`, fixedPath, {
      description: 'A folder in it. firn uses the folders before the first template.',
    }),
    type: key(`${prefix}type`, text, { description: 'Accepted so that a GoldenGate file loads. It changes nothing.' }),
  };
}

const S3_KEYS = {
  ...place(S3),
  region: key(`${S3}region`, text, {
    defaultText: '`AWS_REGION`, or where S3 redirects',
    description: "The bucket's region. It is required for GovCloud and China.",
  }),
  url: key(`${S3}url`, endpoint, { description: 'Another endpoint, as for S3-compatible storage.' }),
  pathStyle: key(`${S3}pathStyleAccess`, flag, {
    defaultText: '`true` with another endpoint',
    description: "Puts the bucket's name in the path of a request instead of in the host name.",
  }),
  id: key(`${S3}accessKeyId`, text, {
    defaultText: "AWS's default chain of credentials",
    description: 'The id of an access key.',
  }),
  secret: key(`${S3}secretKey`, text, { secret: true, description: 'The secret of that access key.' }),
  token: key(`${S3}sessionToken`, text, { secret: true, description: 'The session token of a temporary access key.' }),
  encrypts: key(`${S3}enableSSE`, flag, { description: 'Asks for encryption with keys that S3 manages.' }),
  kmsKey: key(`${S3}AWSKmsKeyId`, text, {
    description: "Encrypts the files with this KMS key. The storage integration's role needs `kms:Decrypt` on it.",
  }),
  proxy: key(`${S3}proxyServer`, text, { description: 'The host name of an HTTP proxy for requests to S3.' }),
  proxyPort: key(`${S3}proxyPort`, integer(1, 65_535), { default: '80', description: 'The port of that proxy.' }),
  proxyProtocol: key(`${S3}proxyProtocol`, choice('http', 'https'), {
    default: 'http',
    description: 'The protocol with which firn reaches that proxy.',
  }),
  proxyUser: key(`${S3}proxyUsername`, text, { description: 'The user at that proxy.' }),
  proxyPassword: key(`${S3}proxyPassword`, text, { secret: true, description: 'The password of that user.' }),
};

const s3 = section('S3', S3_KEYS, (values, context): S3Settings => {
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
    { defaultText: 'required', description: 'The storage account.' },
  ),
  endpoint: key(`${ABS}endpoint`, endpoint, {
    defaultText: "the account's blob endpoint",
    description: 'Another endpoint. A `dfs` host is replaced with the `blob` host of the same account.',
  }),
  accountKey: key(`${ABS}accountKey`, text, {
    secret: true,
    defaultText: "Azure's default chain of credentials",
    description: 'The key of the storage account.',
  }),
  sas: key(`${ABS}sasToken`, text, {
    secret: true,
    description: 'A shared access signature that may write, list and delete.',
  }),
  tenant: key(`${ABS}tenantID`, text, {
    description: 'The tenant of a service principal with the role Storage Blob Data Contributor.',
  }),
  client: key(`${ABS}clientID`, text, { description: 'The client id of that service principal.' }),
  secret: key(`${ABS}clientSecret`, text, { secret: true, description: 'The secret of that service principal.' }),
  encryptionScope: key(`${ABS}encryptionScope`, text, {
    description: 'Encrypts the files with the key of this scope.',
  }),
};

const abs = section('Azure', ABS_KEYS, (values, context): AzureSettings => {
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
  endpoint: key(`${GCS}url`, endpoint, { description: 'Another endpoint.' }),
  project: key(`${GCS}projectId`, text, { description: 'The Google Cloud project.' }),
  credentialsFile: key(`${GCS}credentialsFile`, text, {
    path: true,
    defaultText: 'the application default credentials',
    description: "A service account's key file, or a workload identity file.",
  }),
  email: key(`${GCS}clientEmail`, text, { description: 'The address of a service account, instead of the file.' }),
  privateKey: key(`${GCS}privateKey`, text, { secret: true, description: 'The private key of that service account.' }),
  clientId: key(`${GCS}clientId`, text, {
    description: 'Accepted so that a GoldenGate file loads. It changes nothing.',
  }),
  privateKeyId: key(`${GCS}privateKeyId`, text, {
    description: 'Accepted so that a GoldenGate file loads. It changes nothing.',
  }),
  kmsKey: key(`${GCS}kmsKey`, text, { description: 'Encrypts the files with this Cloud KMS key.' }),
};

const gcs = section('Google Cloud', GCS_KEYS, (values, context): GcsSettings => {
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
export const STAGE = key('firn.stage', choice('snowflake', 's3', 'abs', 'gcs'), {
  neutral: 'snowflake',
  defaultText: '`snowflake`',
  description:
    "Where a batch's files wait to be loaded: an internal stage, or a bucket on S3, Azure or Google Cloud. Setting it selects Snowflake.",
});
const INTEGRATION = key('firn.stage.storageIntegration', objectName, {
  description:
    'The storage integration through which Snowflake reads the bucket. An external stage requires it, except on S3-compatible storage.',
});
const RETENTION = key('firn.stage.retention', duration, {
  defaultText: 'removed after the commit',
  description: 'Keeps the files of committed batches for this long, on any stage.',
});
const TIMEOUT = key('firn.stage.timeout', duration, {
  default: '10m',
  description: 'The deadline for one upload, listing or removal on an external stage.',
});
const CLOUD_KEYS: Key<unknown>[] = Object.values(CLOUDS).flatMap(([keys]) => Object.values(keys));

export interface StageSettings {
  /** Absent: an internal stage. */
  readonly external?: ExternalStageSettings;
  /** Milliseconds for which applied files stay. */
  readonly retention?: number;
}

export const stage: Section<StageSettings> = {
  title: 'Snowflake: stages',
  keys: Object.fromEntries([STAGE, INTEGRATION, RETENTION, TIMEOUT, ...CLOUD_KEYS].map((each) => [each.name, each])),
  read(context) {
    const chosen = context.get(STAGE);
    for (const cloud of Object.keys(CLOUDS).filter((each) => each !== chosen)) {
      const [stray] = context.keysOf(`firn.stage.${cloud}.*`);
      if (stray) context.warn(stray, 'and the keys like it have no effect', `To use them, set firn.stage=${cloud}.`);
    }
    const retention = context.get(RETENTION);
    if (chosen === undefined || chosen === 'snowflake') {
      if (context.has(INTEGRATION)) context.note(INTEGRATION, 'is not needed: the stage is not an external one');
      if (context.has(TIMEOUT)) context.problem(TIMEOUT, 'is for an external stage', 'Remove it, or set firn.stage.');
      return { retention };
    }
    const [keys, cloud] = CLOUDS[chosen];
    const bucket = context.section<BucketSettings>(cloud);
    context.require(keys.bucket, 'Name the bucket or container.');
    if (!(bucket.kind === 's3' && bucket.endpoint && bucket.keys && !bucket.keys.sessionToken))
      context.require(INTEGRATION, 'Name the storage integration through which Snowflake reads the bucket.');
    const { path = '', isTemplate = false } = context.get(keys.path) ?? {};
    if (isTemplate) context.note(keys.path, `is used up to its first template, so files go under /${path}`);
    return {
      external: { bucket, path, integration: context.get(INTEGRATION), timeout: context.get(TIMEOUT) },
      retention,
    };
  },
};
