import { pipeline } from '../../../config/pipeline.ts';
import { type Context, key, section, type Values } from '../../../config/section.ts';
import { choice, duration, flag, parsed } from '../../../config/values.ts';
import { current } from '../../../sql/current-state/config.ts';
import { mapping } from '../../../transform/config.ts';
import { snowflake } from '../config.ts';
import { canStream } from '../settings.ts';
import { STAGE, stage as stages } from '../stage/config.ts';
import { streaming } from '../streaming/config.ts';

const MINUTE = 60_000;

const shaped = (expected: string, shape: RegExp) =>
  parsed(expected, (given) => (shape.test(given) ? given : undefined));
const identifier = parsed('a Snowflake name', (given) => {
  if (/^[A-Za-z_][\w$]*$/.test(given)) return given.toUpperCase();
  return /^"([^"]|"")+"$/.test(given) ? given.slice(1, -1).replaceAll('""', '"') : undefined;
});

const KEYS = {
  kind: key('firn.delivery', choice('merge', 'streaming', 'snowpipe'), {
    neutral: 'merge',
    defaultText: '`merge`, or `streaming` with a streaming handler',
    description:
      'How rows get into Snowflake: staged and merged, or appended to a log of changes by Snowpipe Streaming or by Snowpipe.',
  }),
  timeout: key('firn.delivery.timeout', duration, {
    default: '15m',
    description:
      'How long firn waits for Snowpipe to load a file, or for a streaming channel to commit, before it tries again.',
  }),
  autoIngest: key('firn.snowpipe.autoIngest', flag, {
    default: 'false',
    description: "Leaves it to the bucket's notifications to announce files. Otherwise firn submits them by REST.",
  }),
  snsTopic: key('firn.snowpipe.snsTopic', shaped('the ARN of an SNS topic', /^arn:[\w-]+:sns:[\w-]+:\d+:[\w.-]+$/), {
    description: 'The SNS topic that the S3 bucket notifies. It turns auto-ingest on.',
  }),
  integration: key('firn.snowpipe.integration', identifier, {
    description:
      'The notification integration, which Azure and Google Cloud need for auto-ingest. It turns auto-ingest on.',
  }),
  lag: key('firn.current.lag', duration, {
    default: '1m',
    description: 'The target lag of the dynamic table, or the schedule of the task, in whole minutes.',
  }),
  warehouse: key('firn.current.warehouse', identifier, {
    defaultText: 'that of the login',
    description: 'The warehouse that refreshes the dynamic table or runs the task.',
  }),
};

/** How rows get into Snowflake, and what is built on top of a change log. Times are in milliseconds. */
export const delivery = section('Snowflake: deliveries', KEYS, (values, context) => {
  const handler = context.section(streaming);
  const kind = values.kind ?? (handler ? 'streaming' : 'merge');
  if (handler && kind !== 'streaming')
    context.problem(KEYS.kind, `is ${kind}, but ${handler.property} asks for streaming`, 'Remove one of the two.');
  const chosenBy = values.kind || !handler ? KEYS.kind.name : handler.property;
  if (kind !== 'merge') checkAppendOnly(kind, chosenBy, context);
  else if (context.has(KEYS.timeout))
    context.problem(KEYS.timeout, 'is for streaming and Snowpipe', 'Set firn.delivery, or remove it.');
  return {
    kind,
    /** The property that asked for this delivery. */
    chosenBy,
    timeout: values.timeout,
    snowpipe: snowpipeOf(kind, values, context),
    refresh: refreshOf(values, context),
  };
});

/** Refuses the settings that a delivery which can only append rows cannot honour. */
function checkAppendOnly(kind: string, property: string, context: Context): void {
  const { mode, tableRules = [] } = context.section(mapping);
  for (const rule of [{ property: 'firn.mode', mode }, ...tableRules]) {
    if (rule.mode === 'softDelete' || rule.mode === 'history')
      context.problem(
        rule.property,
        `is ${rule.mode}, which ${kind} cannot deliver`,
        'Use append, or firn.delivery=merge.',
      );
  }
  // A replay would seem to drop a column that rows sent before the crash have already filled.
  if (context.section(pipeline).dropColumns)
    context.problem('firn.schema.dropColumns', `cannot be used with ${kind}`, 'Remove it, and drop columns by hand.');
  for (const name of ['firn.failover.*', 'firn.snowflake.bulkWarehouse'].flatMap((each) => context.keysOf(each)))
    context.problem(name, `cannot be used with ${kind}`, 'Remove it, or set firn.delivery=merge.');
  const credential = context.section(snowflake).connection.credential;
  if (kind === 'streaming' && !canStream(credential))
    context.problem(
      property,
      'asks for streaming, which needs a key pair or a token',
      'Set firn.snowflake.privateKeyFile or firn.snowflake.tokenFile.',
    );
  if (kind === 'snowpipe' && credential.kind !== 'keyPair')
    context.problem(property, `asks for ${kind}, which needs a key pair`, 'Set firn.snowflake.privateKeyFile.');
}

function snowpipeOf(kind: string, { autoIngest, snsTopic, integration }: Values<typeof KEYS>, context: Context) {
  const isAutomatic = autoIngest || snsTopic !== undefined || integration !== undefined;
  const settings = { autoIngest: isAutomatic, snsTopic, integration };
  if (kind !== 'snowpipe') {
    for (const each of [KEYS.autoIngest, KEYS.snsTopic, KEYS.integration])
      if (context.has(each)) context.problem(each, 'is for Snowpipe', 'Set firn.delivery=snowpipe, or remove it.');
    return settings;
  }
  if (!context.section(stages).external)
    context.problem(STAGE, 'is required for Snowpipe', 'Set it to s3, abs or gcs.');
  const cloud = context.section(stages).external?.bucket.kind ?? 's3';
  if (cloud !== 's3' && snsTopic) context.problem(KEYS.snsTopic, 'is for S3', `Set ${KEYS.integration.name} instead.`);
  else if (cloud !== 's3' && isAutomatic)
    context.require(KEYS.integration, "Name the bucket's notification integration.");
  if (snsTopic && integration)
    context.problem(KEYS.snsTopic, `cannot be used with ${KEYS.integration.name}`, 'Remove one of the two.');
  if (isAutomatic && !autoIngest && context.has(KEYS.autoIngest))
    context.problem(KEYS.autoIngest, 'is false, but a source of notifications is named', 'Remove one of the two.');
  const connection = context.section(snowflake).connection;
  if (isAutomatic && !connection.warehouse)
    context.warn(
      KEYS.kind,
      'needs a warehouse to read the load history under auto-ingest',
      'Set firn.snowflake.warehouse.',
    );
  return settings;
}

/** How Snowflake keeps a current state fresh. */
function refreshOf({ lag, warehouse: named }: Values<typeof KEYS>, context: Context) {
  const wanted = context.section(current);
  const warehouse = named ?? context.section(snowflake).connection.warehouse;
  if (wanted && wanted.kind !== 'view') {
    if (!warehouse) context.require(KEYS.warehouse, 'Name the warehouse that keeps the current state fresh.');
    if (lag % MINUTE !== 0 || lag > 8 * 24 * 60 * MINUTE)
      context.problem(KEYS.lag, 'is not a whole number of minutes, up to 8 days', 'Give a time such as 1m or 2h.');
  } else if (context.has(KEYS.lag)) {
    context.problem(KEYS.lag, 'is for a dynamic table or a task', 'Set firn.current to one of them, or remove it.');
  }
  return {
    kind: wanted?.kind ?? 'view',
    suffix: wanted?.suffix ?? '',
    minutes: lag / MINUTE,
    warehouse: warehouse ?? '',
  };
}
