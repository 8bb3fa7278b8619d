import zlib from 'node:zlib';
import { live } from './live.ts';
import { type Context, key, section } from './section.ts';
import { target } from './target.ts';
import { choice, flag, goldenGateDuration, integer } from './values.ts';

const LIVE_ROLL_MS = 3_600_000;

const KEYS = {
  rollInterval: key('firn.batch.interval', goldenGateDuration, {
    default: '3m',
    defaultText: '`3m`, or `1s` with streaming, or `1h` with `firn.live`',
    description:
      'How long changes gather before they are applied as one batch, for every target. A bare number is milliseconds.',
  }),
  codec: key('firn.avro.codec', choice('null', 'deflate', 'snappy', 'zstandard'), {
    defaultText: '`snappy` for Snowflake, otherwise `null`',
    description:
      'Compresses the Avro files that go to Snowflake, and has no effect on DuckDB or Iceberg. `deflate` makes files a third smaller than `snappy` does, with five times the CPU, so it suits a slow link; `zstandard` needs Node 22.15 or later.',
  }),
  createTable: key('firn.apply.createTables', flag, {
    default: 'true',
    description: 'Creates the tables that the target lacks. It holds for every target.',
  }),
  deleteInsert: key('firn.apply.deleteInsert', flag, {
    default: 'false',
    description:
      'Applies changes with DELETE and INSERT instead of MERGE. It promises that every update carries the whole row, so one that does not stops firn.',
  }),
  detectMissingBaseRow: key('firn.apply.stopOnMissingRow', flag, {
    default: 'false',
    description: 'Stops at an update that finds no row in the target. It holds for every target.',
  }),
  compressedUpdate: key('firn.apply.partialUpdates', flag, {
    default: 'true',
    description: 'With `false` you promise that every update carries the whole row, so one that does not stops firn.',
  }),
  foldInSql: key('firn.apply.foldInSql', flag, {
    default: 'false',
    description:
      "Stages every change, and lets the target's SQL fold the changes to one row. By default firn folds them before staging.",
  }),
  retries: key('firn.retries', integer(0), {
    default: '3',
    description:
      'How many times firn tries again after an outage of the source or the target. Refused credentials are never retried.',
  }),
  retrySeconds: key('firn.retrySeconds', integer(0, 86_400), {
    default: '30',
    description: 'The seconds to wait between those retries.',
  }),
};

/** How batches are applied to whichever target is chosen, with that target's own defaults. Times are in milliseconds. */
export const apply = section('Applying changes to any target', KEYS, (values, context) => {
  const { rollInterval, codec, createTable, compressedUpdate, retrySeconds, ...rest } = values;
  const chosen = context.section(target);
  const { traits } = chosen;
  const usualInterval = context.section(live) ? LIVE_ROLL_MS : traits.rollInterval;
  if (codec === 'zstandard' && !('zstdCompress' in zlib)) {
    context.problem(
      KEYS.codec,
      `is zstandard, which Node ${process.version} lacks`,
      'Use deflate, or Node 22.15 or later.',
    );
  }
  // A target that only inserts reads the rows back from a batch's files, and sends them in a format of its own.
  if (codec !== undefined && codec !== 'null') chosen.require('updates', KEYS.codec, context);
  return {
    ...rest,
    rollInterval: context.has(KEYS.rollInterval) ? rollInterval : (usualInterval ?? rollInterval),
    codec: codec ?? traits.codec,
    createTable: traits.createTable ?? createTable,
    /** The property that promised whole rows, if one did. A partial image then stops firn. */
    fullImagesPromisedBy: promiseOfFullImages(values.deleteInsert, compressedUpdate, context),
    retryInterval: retrySeconds * 1000,
  };
});

function promiseOfFullImages(deleteInsert: boolean, compressedUpdate: boolean, context: Context): string | undefined {
  if (deleteInsert) return `${context.keysOf(KEYS.deleteInsert).at(-1)}=true`;
  return compressedUpdate ? undefined : `${context.keysOf(KEYS.compressedUpdate).at(-1)}=false`;
}
