import { BINLOG_ERRORS } from './binlog.ts';
import type { ErrorEntries } from './entry.ts';

export const MYSQL_ERRORS = {
  ...BINLOG_ERRORS,
  MYSQL_SETUP: {
    exit: 2,
    cause: 'A setting of the server, or a table, does not allow replication.',
    fix: 'Run firn check, which prints the fix for each problem.',
  },
  MYSQL_START: {
    exit: 2,
    cause: 'The start option does not name a point between two transactions of the binary log.',
    fix: 'Use --begin with earliest, now, FILE:OFFSET, or the GTID set that the target already holds.',
  },
  MYSQL_NO_TABLE: {
    exit: 2,
    cause: 'A command names a table that this pipeline does not replicate.',
    fix: 'Name it as database.table, and see that firn.source.tables selects it.',
  },
  MYSQL_OTHER_HISTORY: {
    exit: 3,
    cause: 'The server is another one, was restored or reset, or is a replica that has not reached the checkpoint.',
    fix: 'Point firn.source.url at a server that has all that the target has. If there is none, run firn teardown, then firn run --begin earliest, which copies every table again.',
  },
  MYSQL_STATEMENT: {
    exit: 3,
    cause: 'The binary log holds a statement in place of the rows that it changed.',
    fix: 'Run firn resync for the table, and keep binlog_format=ROW in every session.',
  },
} as const satisfies ErrorEntries;
