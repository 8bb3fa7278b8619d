import { basename } from 'node:path';
import { type Batch, fieldsOf, type Segment, segmentsOf } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { type Dialect, type LoadDestination, type Loader, type LoadOptions, quote } from '../../sql/engine.ts';
import { recordsOf, type Script } from '../../sql/script.ts';
import { ScratchTable, shapeOf } from './scratch-table.ts';
import { type Stage, stageFolder } from './stage/stage.ts';

const MAX_FILES = 1000;
/** CURRENT_TIMESTAMP is not among the functions that a COPY may call. */
const LOAD_TIME = 'METADATA$START_SCAN_TIME';

/**
 * Loads all of a batch's files into one temporary table of text columns, so that loading takes the same few statements
 * however many tables changed. It must run on the session that merges: another might not see the rows yet. Copied rows
 * go straight into their shadow table, or a new table, instead.
 */
export function stageLoader(stage: Stage, dialect: Dialect, clock: Clock): Loader {
  const scratch = new ScratchTable(dialect);
  const text = dialect.rules.typeFor({ kind: 'text', lob: true }).sql;
  const filesOf = (batch: Batch) => segmentsOf(batch).map((segment) => segment.file);
  const isPurged = (how: LoadOptions) => how.purges && stage.allowsPurge;
  /** The id of the batch with which each segment was loaded. */
  const batchOf = new WeakMap<Segment, string>();

  const forScratch = (batch: Batch, how: LoadOptions) => segmentsOf(batch).filter((each) => !how.direct?.has(each));

  function copy(batch: Batch, how: LoadOptions): Script {
    const segments = forScratch(batch, how);
    for (const segment of segments) batchOf.set(segment, batch.id);
    const fields = fieldsOf(shapeOf(segments));
    return loadInto(batch, how, segments, {
      table: scratch.name,
      columns: ['batch', ...fields].map(quote),
      values: (field) => [dialect.literal(batch.id), ...fields.map(field)],
    });
  }

  function* loadInto(batch: Batch, how: LoadOptions, segments: readonly Segment[], into: LoadDestination): Script {
    const values = into.values((field) => `$1:${field}::${text}`, LOAD_TIME);
    for (let at = 0; at < segments.length; at += MAX_FILES) {
      const some = segments.slice(at, at + MAX_FILES);
      const result = yield [
        `COPY INTO ${into.table} (${into.columns.join(', ')})`,
        `FROM (SELECT ${values.join(', ')} FROM ${stage.location(stageFolder(how.number, batch.id))})`,
        `FILES = (${some.map((segment) => dialect.literal(basename(segment.file))).join(', ')})`,
        `FILE_FORMAT = (TYPE = AVRO) ON_ERROR = ABORT_STATEMENT${isPurged(how) ? ' PURGE = TRUE' : ''}`,
      ].join(' ');
      if (!result) continue;
      const loaded = recordsOf(result).reduce((sum, file) => sum + Number(file.rows_loaded ?? 0), 0);
      const staged = some.reduce((sum, segment) => sum + segment.rows, 0);
      if (loaded !== staged) throw new FirnError('LOAD_INCOMPLETE', `COPY loaded ${loaded} rows of ${staged}`);
    }
  }

  return {
    async prepare(session, committed) {
      await stage.prepare(session, committed);
      await scratch.makeRoom(session, []);
    },
    async load(session, batch, times, how) {
      const { number, alone, staged } = how;
      const files = filesOf(batch);
      if (files.length === 0) return;
      const started = clock.now();
      if (!staged) await stage.upload(session, stageFolder(number, batch.id), files, alone);
      times.upload = clock.now() - started;
      await scratch.makeRoom(session, forScratch(batch, how));
      times.load = clock.now() - started - times.upload;
    },
    copy,
    loadInto,
    explain(batch, { number }) {
      const files = filesOf(batch);
      if (files.length === 0) return [];
      return [...stage.explain(stageFolder(number, batch.id), files), scratch.definition(shapeOf(segmentsOf(batch)))];
    },
    // Snowflake may evaluate a cast before the filter, where another table's text in the same field would fail it.
    relation(segment) {
      const mine = `"batch" = ${dialect.literal(batchOf.get(segment) ?? neverLoaded(segment))} AND "seg" = '${segment.id}'`;
      const fields = fieldsOf(segment)
        .slice(1)
        .map((field) =>
          /^(op|mask)$/.test(field) ? quote(field) : `IFF(${mine}, ${quote(field)}, NULL) AS ${quote(field)}`,
        );
      return `(SELECT ${fields.join(', ')} FROM ${scratch.name} WHERE ${mine})`;
    },
    async clean(session, batch, how) {
      if (filesOf(batch).length > 0 && !isPurged(how)) await stage.remove(session, stageFolder(how.number, batch.id));
    },
  };
}

function neverLoaded({ id }: Segment): never {
  throw new Error(`segment ${id} is read before it is loaded`);
}
