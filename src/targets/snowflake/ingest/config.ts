import { pipeline } from '../../../config/pipeline.ts';
import { type Context, key, section, type Values } from '../../../config/section.ts';
import { target } from '../../../config/target.ts';
import { choice, duration, flag, parsed } from '../../../config/values.ts';
import { kafka } from '../../../sources/kafka/config.ts';
import { mapping } from '../../../transform/config.ts';
import { snowflake } from '../config.ts';
import { stage as stages } from '../stage/config.ts';
import { streaming } from '../streaming/config.ts';

const MINUTE = 60_000;
const STREAMING_ROLL_MS = 1000;

const shaped = (expected: string, shape: RegExp) =>
  parsed(expected, (given) => (shape.test(given) ? given : undefined));
const identifier = parsed('a Snowflake name', (given) => {
  if (/^[A-Za-z_][\w$]*$/.test(given)) return given.toUpperCase();
  return /^"([^"]|"")+"$/.test(given) ? given.slice(1, -1).replaceAll('""', '"') : undefined;
});

const KEYS = {
  kind: key('firn.delivery', choice('merge', 'streaming', 'snowpipe'), {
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
  current: key('firn.current', choice('none', 'view', 'dynamicTable', 'task'), {
    default: 'none',
    description:
      "Keeps the source's present rows beside each table in `append` mode: as a view, or on Snowflake also as a dynamic table or a table that a task refreshes.",
  }),
  suffix: key('firn.current.suffix', shaped('up to 30 letters, digits and _', /^\w{1,30}$/), {
    default: '_current',
    description: 'Added to the name of a change log to name its current state.',
  }),
  lag: key('firn.current.lag', duration, {
    default: '1m',
    description: 'The target lag of the dynamic table, or the schedule of the task, in whole minutes.',
  }),
  warehouse: key('firn.current.warehouse', identifier, {
    defaultText: 'the one in the URL',
    description: 'The warehouse that refreshes the dynamic table or runs the task.',
  }),
};
const ROLL_KEYS = ['gg.handler.snowflake.fileRollInterval', 'gg.aggregate.operations.flush.interval'];

/** How rows get into Snowflake, and what is built on top of a change log. Times are in milliseconds. */
export const delivery = section('Snowflake: deliveries', KEYS, (values, context) => {
  const handler = context.section(streaming);
  const kind = values.kind ?? (handler ? 'streaming' : 'merge');
  if (handler && kind !== 'streaming')
    context.problem(KEYS.kind, `is ${kind}, but ${handler.property} asks for streaming`, 'Remove one of the two.');
  if (kind !== 'merge') requireFit(kind, values.kind || !handler ? KEYS.kind.name : handler.property, context);
  const hasInterval = ROLL_KEYS.some((name) => context.has(name));
  return {
    kind,
    timeout: values.timeout,
    rollInterval: kind === 'streaming' && !hasInterval ? STREAMING_ROLL_MS : context.section(pipeline).rollInterval,
    snowpipe: snowpipeOf(kind, values, context),
    current: currentOf(values, context),
  };
});

function requireFit(kind: string, property: string, context: Context): void {
  if (context.section(target).kind !== 'snowflake')
    context.problem(property, `asks for ${kind}, which only Snowflake has`, 'Remove it, or write to Snowflake.');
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
  for (const name of context.keysOf('firn.failover.*'))
    context.problem(name, `cannot be used with ${kind}`, 'Remove it, or set firn.delivery=merge.');
  // A replay tells the rows that were sent by their order, and partitions come in another one each time.
  if (context.section(kafka)?.partitionedBy === 'key')
    context.problem(
      property,
      `asks for ${kind}, which needs each table's changes in one Kafka partition`,
      'If they are, set firn.kafka.partitionedBy=table. Otherwise set firn.delivery=merge.',
    );
  const credential = context.section(snowflake)?.connection.credential;
  if (credential && credential.kind !== 'keyPair')
    context.problem(property, `asks for ${kind}, which needs a key pair`, 'Add private_key_file=PATH to the URL.');
}

function snowpipeOf(kind: string, { autoIngest, snsTopic, integration }: Values<typeof KEYS>, context: Context) {
  const isAutomatic = autoIngest || snsTopic !== undefined || integration !== undefined;
  const settings = { autoIngest: isAutomatic, snsTopic, integration };
  if (kind !== 'snowpipe') {
    for (const each of [KEYS.autoIngest, KEYS.snsTopic, KEYS.integration])
      if (context.has(each)) context.problem(each, 'is for Snowpipe', 'Set firn.delivery=snowpipe, or remove it.');
    return settings;
  }
  const stage = 'gg.stage';
  if (!context.section(stages).external)
    context.problem(stage, 'is required for Snowpipe', 'Set it to s3, abs or gcs.');
  const cloud = context.section(stages).external?.bucket.kind ?? 's3';
  if (cloud !== 's3' && snsTopic) context.problem(KEYS.snsTopic, 'is for S3', `Set ${KEYS.integration.name} instead.`);
  else if (cloud !== 's3' && isAutomatic)
    context.require(KEYS.integration, "Name the bucket's notification integration.");
  if (snsTopic && integration)
    context.problem(KEYS.snsTopic, `cannot be used with ${KEYS.integration.name}`, 'Remove one of the two.');
  if (isAutomatic && !autoIngest && context.has(KEYS.autoIngest))
    context.problem(KEYS.autoIngest, 'is false, but a source of notifications is named', 'Remove one of the two.');
  const connection = context.section(snowflake)?.connection;
  if (isAutomatic && connection && !connection.warehouse)
    context.warn(
      KEYS.kind,
      'needs a warehouse to read the load history under auto-ingest',
      'Add warehouse=NAME to the URL.',
    );
  return settings;
}

function currentOf({ current: kind, suffix, lag, warehouse: named }: Values<typeof KEYS>, context: Context) {
  if (kind === 'none') return undefined;
  const warehouse = named ?? context.section(snowflake)?.connection.warehouse;
  if (context.section(target).kind === 'iceberg')
    context.problem(KEYS.current, 'cannot be used with an Iceberg catalog', 'Remove it.');
  else if (kind !== 'view') {
    if (context.section(target).kind !== 'snowflake')
      context.problem(KEYS.current, `is ${kind}, which only Snowflake has`, 'Use view.');
    else if (!warehouse) context.require(KEYS.warehouse, 'Name the warehouse that keeps the current state fresh.');
    if (lag % MINUTE !== 0 || lag > 8 * 24 * 60 * MINUTE)
      context.problem(KEYS.lag, 'is not a whole number of minutes, up to 8 days', 'Give a time such as 1m or 2h.');
  }
  return { kind, suffix, minutes: lag / MINUTE, warehouse: warehouse ?? '' };
}
