import type { Connection } from '../../../core/connection.ts';
import { timestampOf } from '../../../core/event.ts';
import type { TableName } from '../../../core/target-table.ts';
import { type Dialect, quote } from '../../../sql/engine.ts';
import { recordsOf } from '../../../sql/script.ts';
import { jsonOf, responseError, type SnowflakeRestClient } from '../ingest/rest-client.ts';

/** What Snowflake says of a file that it has finished with. */
export interface FileOutcome {
  /** Without its folder. */
  readonly file: string;
  readonly loaded: boolean;
  readonly rows: number;
  readonly reason: string;
}

interface LoadReport {
  readonly files: readonly {
    readonly path: string;
    readonly status: string;
    readonly rowsInserted?: number;
    readonly firstError?: string;
    readonly systemError?: string;
  }[];
}

const nameOf = (path: string) => path.slice(path.lastIndexOf('/') + 1);

/** Of files submitted by REST: the last ten minutes, or with `since` the slower scan that reaches further back. */
export async function loadReport(rest: SnowflakeRestClient, pipeUrl: string, since?: number): Promise<FileOutcome[]> {
  const response = await rest.call({
    method: 'GET',
    url: `${pipeUrl}/${since === undefined ? 'insertReport' : 'loadHistoryScan'}`,
    query: { startTimeInclusive: since === undefined ? undefined : new Date(since).toISOString() },
  });
  const { files } = jsonOf<LoadReport>(response);
  if (response.status !== 200 || !files) throw responseError("read the pipe's load history", response);
  return files
    .filter(({ status }) => status !== 'LOAD_IN_PROGRESS')
    .map(({ path, status, rowsInserted, firstError, systemError }) => ({
      file: nameOf(path),
      loaded: status === 'LOADED',
      rows: Number(rowsInserted ?? 0),
      reason: firstError ?? systemError ?? status,
    }));
}

/** The REST reports leave out what auto-ingest loaded. This query has it, and needs a warehouse. */
export async function copyHistory(
  session: Connection,
  dialect: Dialect,
  table: TableName,
  since: number,
): Promise<FileOutcome[]> {
  const { literal } = dialect;
  const start = `CAST(${literal(timestampOf(since * 1000))} AS TIMESTAMP_LTZ)`;
  const history = `${quote(table.database ?? dialect.rules.database ?? '')}.INFORMATION_SCHEMA.COPY_HISTORY`;
  const result = await session.run(
    `SELECT FILE_NAME, STATUS, ROW_COUNT, FIRST_ERROR_MESSAGE FROM TABLE(${history}(TABLE_NAME => ${literal(dialect.table(table))}, START_TIME => ${start}))`,
  );
  await session.run('COMMIT');
  return recordsOf(result)
    .filter(({ status }) => !/progress/i.test(status ?? ''))
    .map(({ file_name, status, row_count, first_error_message }) => ({
      file: nameOf(file_name ?? ''),
      loaded: /^loaded$/i.test(status ?? ''),
      rows: Number(row_count ?? 0),
      reason: first_error_message ?? status ?? '',
    }));
}
