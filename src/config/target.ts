import zlib from 'node:zlib';
import { streaming } from '../targets/snowflake/streaming/config.ts';
import { type Context, key, section } from './section.ts';
import { choice, flag, integer } from './values.ts';

export const HANDLER = 'gg.eventhandler.snowflake.';
export const STAGE = key('gg.stage', choice('snowflake', 's3', 'abs', 'gcs'), {
  defaultText: '`snowflake`',
  description:
    "Where a batch's files wait to be loaded: an internal stage, or a bucket on S3, Azure or Google Cloud. Setting it selects Snowflake.",
});

const KEYS = {
  kind: key('gg.target', choice('duckdb', 'snowflake', 'iceberg'), {
    defaultText: 'the target whose keys the file has, or else `duckdb`',
    description: 'Where the changes go.',
  }),
  stage: STAGE,
  codec: key('firn.avro.codec', choice('null', 'deflate', 'snappy', 'zstandard'), {
    defaultText: '`deflate` for Snowflake, otherwise `null`',
    description:
      'Compresses the files of a batch. `snappy` takes less CPU than `deflate` and makes larger files, and `zstandard` needs Node 22.15 or later.',
  }),
  createTable: key(`${HANDLER}createTable`, flag, {
    default: 'true',
    description: 'Creates the tables that the target lacks. It holds for every target.',
  }),
  deleteInsert: key(`${HANDLER}deleteInsert`, flag, {
    default: 'false',
    description:
      'Applies changes with DELETE and INSERT instead of MERGE. It promises that every update carries the whole row, so one that does not stops firn.',
  }),
  detectMissingBaseRow: key(`${HANDLER}detectMissingBaseRow`, flag, {
    default: 'false',
    description: 'Stops at an update that finds no row in the target. It holds for every target.',
  }),
  compressedUpdate: key('gg.compressed.update', flag, {
    default: 'true',
    description: 'With `false` you promise that every update carries the whole row, so one that does not stops firn.',
  }),
  foldInSql: key('gg.aggregate.operations.using.sql', flag, {
    default: 'false',
    description:
      "Stages every change, and lets the target's SQL fold the changes to one row. By default firn folds them before staging.",
  }),
  retries: key(`${HANDLER}connectionRetries`, integer(0), {
    default: '3',
    description:
      'How many times firn tries again after an outage of the source or the target. Refused credentials are never retried.',
  }),
  retrySeconds: key(`${HANDLER}connectionRetryIntervalSeconds`, integer(0, 86_400), {
    default: '30',
    description: 'The seconds to wait between those retries.',
  }),
};

/** Which target it is, and the settings that hold for any of them. */
export const target = section('Any target', KEYS, (values, context) => {
  const { kind: chosen, stage, codec, compressedUpdate, retrySeconds, ...rest } = values;
  if (codec === 'zstandard' && !('zstdCompress' in zlib)) {
    context.problem(
      KEYS.codec,
      `is zstandard, which Node ${process.version} lacks`,
      'Use deflate, or Node 22.15 or later.',
    );
  }
  const kind = chosen ?? impliedKind(context, stage !== undefined);
  return {
    ...rest,
    createTable: context.section(streaming)?.createTable ?? rest.createTable,
    kind,
    codec: codec ?? (kind === 'snowflake' ? 'deflate' : 'null'),
    /** The property that promised whole rows, if one did. A partial image then stops firn. */
    fullImagesPromisedBy: promiseOfFullImages(values.deleteInsert, compressedUpdate),
    /** Milliseconds. */
    retryInterval: retrySeconds * 1000,
  };
});

/** Any sign of another target selects it, so that a mistake never diverts changes into a local file. */
function impliedKind(context: Context, hasStage: boolean): 'duckdb' | 'snowflake' | 'iceberg' {
  if (context.keysOf('gg.eventhandler.iceberg.*').length > 0) return 'iceberg';
  if (context.section(streaming)) return 'snowflake';
  return hasStage || context.keysOf(`${HANDLER}*`).length > 0 ? 'snowflake' : 'duckdb';
}

function promiseOfFullImages(deleteInsert: boolean, compressedUpdate: boolean): string | undefined {
  if (deleteInsert) return `${KEYS.deleteInsert.name}=true`;
  return compressedUpdate ? undefined : `${KEYS.compressedUpdate.name}=false`;
}
