import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

const START_OVER = 'run firn teardown, then firn run --begin earliest, which copies every table again.';

export const MYSQL_ERRORS = {
  MYSQL_UNREACHABLE: {
    exit: 1,
    cause: 'MySQL or MariaDB does not answer, fell silent, ended the connection or is short of a resource.',
    fix: 'Check the server and firn.source.url.',
  },
  BINLOG_SERVER_ID: {
    exit: 1,
    cause: 'Another reader of the binary log took over with the same server id.',
    fix: 'Stop the other reader, or give each its own server id.',
  },
  MYSQL_URL: {
    exit: 2,
    cause: 'firn.source.url cannot be used.',
    fix: 'Give a URL such as mysql://user@host:3306/database?ssl-mode=VERIFY_IDENTITY.',
  },
  MYSQL_LOGIN: {
    exit: 2,
    cause: 'The server refused the user, the password, the host or the database.',
    fix: 'Check firn.source.url, and the hosts from which the user may connect.',
  },
  MYSQL_TLS: {
    exit: 2,
    cause:
      'The connection cannot be secured as ssl-mode asks, or as the server demands. For a server on another host, the default is VERIFY_IDENTITY.',
    fix: "Add ssl-ca=FILE to firn.source.url, with the certificate of the server's authority, and check that the server's certificate names the host. Or choose a weaker mode outright, with ssl-mode=REQUIRED or ssl-mode=DISABLED.",
  },
  MYSQL_PRIVILEGE: {
    exit: 2,
    blocksTable: true,
    cause: 'The user lacks a privilege.',
    fix: 'Run firn check, which prints the GRANT.',
  },
  MYSQL_REFUSED: {
    exit: 3,
    blocksTable: true,
    cause: 'The server refused a statement, or answered in a way that firn does not understand.',
    fix: "See the server's message, and run firn check.",
  },
  BINLOG_GAP: {
    exit: 3,
    cause:
      "The server's binary log does not continue from the checkpoint: it was purged, reset, or is another history.",
    fix: `Point firn.source.url at a server that still has the log, or ${START_OVER}`,
  },
  BINLOG_CORRUPT: {
    exit: 3,
    cause: 'An event of the binary log fails its checksum, or does not hold what its type requires.',
    fix: `Read from a replica whose log is whole, or ${START_OVER}`,
  },
  BINLOG_UNKNOWN: {
    exit: 3,
    cause: 'The binary log holds an event or an encoding that firn does not know, and that may change rows.',
    fix: `Upgrade firn. Or turn off the feature that wrote it, and ${START_OVER}`,
  },
  BINLOG_TYPE: {
    exit: 3,
    blocksTable: true,
    cause: 'A column has a type or a character set that firn cannot read.',
    fix: 'Leave the table out, or change the type of the column.',
  },
  BINLOG_MISMATCH: {
    exit: 3,
    cause: "A table's rows in the binary log do not match the definition that firn has for it.",
    fix: 'Run firn resync for the table. A change of definition with sql_log_bin=0 causes this.',
  },
  BINLOG_PARTIAL_JSON: {
    exit: 3,
    cause: 'An update logged only the difference to a JSON value, and not the value that it applies to.',
    fix: 'Run firn resync for the table. Use binlog_row_image=FULL wherever binlog_row_value_options is PARTIAL_JSON.',
  },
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

export type MysqlErrorCode = keyof typeof MYSQL_ERRORS;
export const mysqlError = errorFactory(MYSQL_ERRORS);
