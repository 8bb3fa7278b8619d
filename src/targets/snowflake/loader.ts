import { basename } from 'node:path';
import { type Batch, fieldsOf, segmentsOf } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { type Dialect, type Loader, quote } from '../../sql/engine.ts';
import { perform, recordsOf, type Script } from '../../sql/script.ts';
import { type Stage, stageFolder } from './stage/stage.ts';

const MAX_FILES = 1000;

/**
 * Loads all of a batch's files into one temporary table of text columns, so that loading takes the same few statements
 * however many tables changed. It must run on the session that merges: another might not see the rows yet.
 */
export function stageLoader(stage: Stage, dialect: Dialect, clock: Clock): Loader {
  const scratch = dialect.temporary('_FIRN_STAGED');
  const text = dialect.rules.typeFor({ kind: 'text', lob: true }).sql;
  const filesOf = (batch: Batch) => segmentsOf(batch).map((segment) => segment.file);

  function* copy(batch: Batch, from: string): Script {
    const segments = segmentsOf(batch);
    const most = (size: 'origins' | 'width') => segments.reduce((max, segment) => Math.max(max, segment[size]), 0);
    const fields = fieldsOf({ origins: most('origins'), width: most('width') });
    yield `CREATE OR REPLACE TEMPORARY TABLE ${scratch} (${fields.map((field) => `${quote(field)} ${text}`).join(', ')})${dialect.tableOptions}`;
    for (let at = 0; at < segments.length; at += MAX_FILES) {
      const some = segments.slice(at, at + MAX_FILES);
      const result = yield [
        `COPY INTO ${scratch} (${fields.map(quote).join(', ')})`,
        `FROM (SELECT ${fields.map((field) => `$1:${field}::${text}`).join(', ')} FROM ${stage.location(from)})`,
        `FILES = (${some.map((segment) => dialect.literal(basename(segment.file))).join(', ')})`,
        'FILE_FORMAT = (TYPE = AVRO) ON_ERROR = ABORT_STATEMENT',
      ].join(' ');
      if (!result) continue;
      const loaded = recordsOf(result).reduce((sum, file) => sum + Number(file.rows_loaded ?? 0), 0);
      const staged = some.reduce((sum, segment) => sum + segment.rows, 0);
      if (loaded !== staged) throw new FirnError('LOAD_INCOMPLETE', `COPY loaded ${loaded} rows of ${staged}`);
    }
  }

  return {
    prepare: (session, committed) => stage.prepare(session, committed),
    async load(session, batch, times, { number, alone, staged }) {
      const files = filesOf(batch);
      if (files.length === 0) return;
      const started = clock.now();
      const folder = stageFolder(number, batch.id);
      if (!staged) await stage.upload(session, folder, files, alone);
      times.upload = clock.now() - started;
      await perform(session, copy(batch, folder));
      times.load = clock.now() - started - times.upload;
    },
    explain: (batch) =>
      filesOf(batch).length ? [...stage.explain(batch.id, filesOf(batch)), ...copy(batch, batch.id)] : [],
    // Snowflake may evaluate a cast before the filter, where another table's text in the same field would fail it.
    relation(segment) {
      const mine = `"seg" = '${segment.id}'`;
      const fields = fieldsOf(segment)
        .slice(1)
        .map((field) =>
          /^(op|mask)$/.test(field) ? quote(field) : `IFF(${mine}, ${quote(field)}, NULL) AS ${quote(field)}`,
        );
      return `(SELECT ${fields.join(', ')} FROM ${scratch} WHERE ${mine})`;
    },
    async clean(session, batch, number) {
      if (filesOf(batch).length > 0) await stage.remove(session, stageFolder(number, batch.id));
    },
  };
}
