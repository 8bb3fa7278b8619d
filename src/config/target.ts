import zlib from 'node:zlib';
import { streaming } from '../targets/snowflake/streaming/config.ts';
import { type Context, key, pattern, section } from './section.ts';
import { choice, flag, integer, text } from './values.ts';

export const HANDLER = 'gg.eventhandler.snowflake.';
export const STAGE = key('gg.stage', choice('snowflake', 's3', 'abs', 'gcs'));

const KEYS = {
  kind: key('gg.target', choice('duckdb', 'snowflake', 'iceberg')),
  stage: STAGE,
  codec: key('firn.avro.codec', choice('null', 'deflate', 'snappy', 'zstandard')),
  createTable: key(`${HANDLER}createTable`, flag, { default: 'true' }),
  deleteInsert: key(`${HANDLER}deleteInsert`, flag, { default: 'false' }),
  detectMissingBaseRow: key(`${HANDLER}detectMissingBaseRow`, flag, { default: 'false' }),
  compressedUpdate: key('gg.compressed.update', flag, { default: 'true' }),
  foldInSql: key('gg.aggregate.operations.using.sql', flag, { default: 'false' }),
  retries: key(`${HANDLER}connectionRetries`, integer(0), { default: '3' }),
  retrySeconds: key(`${HANDLER}connectionRetryIntervalSeconds`, integer(0, 86_400), { default: '30' }),
};

/** Which target it is, and the settings that hold for any of them. */
export const target = section(KEYS, (values, context) => {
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
  if (context.keysOf(pattern('gg.eventhandler.iceberg.*', text)).length > 0) return 'iceberg';
  if (context.section(streaming)) return 'snowflake';
  return hasStage || context.keysOf(pattern(`${HANDLER}*`, text)).length > 0 ? 'snowflake' : 'duckdb';
}

function promiseOfFullImages(deleteInsert: boolean, compressedUpdate: boolean): string | undefined {
  if (deleteInsert) return `${KEYS.deleteInsert.name}=true`;
  return compressedUpdate ? undefined : `${KEYS.compressedUpdate.name}=false`;
}
