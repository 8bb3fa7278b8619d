import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

const START_AGAIN =
  'Copy the table again with firn resync. With a trail, choose where to go on with firn run --begin POSITION --force.';

export const SNOWFLAKE_ERRORS = {
  INGEST_UNAVAILABLE: {
    exit: 1,
    cause: 'Snowpipe or Snowpipe Streaming did not answer, kept refusing requests, or did not commit rows in time.',
    fix: 'Check the network and the state of the pipe. firn.delivery.timeout sets how long firn waits for a commit.',
  },
  CHANNEL_INVALID: {
    exit: 1,
    cause: 'Snowflake invalidated a streaming channel, or another process opened it.',
    fix: 'firn opens it again and goes on from its offset token. If this repeats, look for a second process.',
  },
  INGEST_REFUSED: {
    exit: 2,
    cause: 'Snowpipe or Snowpipe Streaming refused the key pair, the role or the pipe.',
    fix: "Check the user's public key, and that its default role may insert into the table and operate the pipe.",
  },
  DELIVERY_UNFIT: {
    exit: 2,
    cause: 'A table cannot go through Snowpipe or Snowpipe Streaming as it is mapped.',
    fix: 'Set firn.mode=append, or replicate the table in a pipeline with firn.delivery=merge.',
  },
  NOT_AN_INSERT: {
    exit: 3,
    cause: 'Snowpipe and Snowpipe Streaming only add rows, and the source updated, deleted or truncated some.',
    fix: 'Set firn.mode=append, or put INSERTALLRECORDS in the parameter file, to log every change as a row.',
  },
  CHANNEL_GAP: {
    exit: 3,
    cause: "A table's offset token has expired or is behind the checkpoint, so firn cannot tell which rows it has.",
    fix: START_AGAIN,
  },
  REPLAY_DIFFERS: {
    exit: 3,
    cause: 'The mapping was changed while rows that were sent under the old one had yet to be read again.',
    fix: `Restore the old table settings and parameter file, run firn run --once, and then change them. Or: ${START_AGAIN}`,
  },
  ROWS_DROPPED: {
    exit: 3,
    cause: 'Snowflake accepted rows or a file, and then left some of the rows out of the table.',
    fix: `Remove the cause, such as a constraint on the table. ${START_AGAIN}`,
  },
  ROW_TOO_LARGE: {
    exit: 3,
    cause: 'One row does not fit the 4 MB of a streaming request, even compressed.',
    fix: 'Exclude the large column, or replicate the table with firn.delivery=snowpipe or merge.',
  },
  SNOWFLAKE_LOGIN_REFUSED: {
    exit: 2,
    cause: 'Snowflake refused the credentials. firn does not try again, as that could lock the user out.',
    fix: 'Correct the user name and the password, key or token.',
  },
  SNOWFLAKE_CREDENTIAL_UNREADABLE: {
    exit: 2,
    cause: 'The private key or the token cannot be read, or the passphrase does not open the key.',
    fix: 'Give an RSA key in PKCS#8 form that firn may read, and its passphrase in private_key_file_pwd.',
  },
  SNOWFLAKE_URL_REFUSED: {
    exit: 2,
    cause: 'The connection URL names no Snowflake account, or has a parameter that Snowflake or its driver refuses.',
    fix: 'Correct firn.snowflake.account, or the connection URL.',
  },
  SNOWFLAKE_NOT_ALLOWED: {
    exit: 2,
    blocksTable: true,
    cause: 'The session has no usable warehouse, database or role, or the role lacks a privilege.',
    fix: 'Check warehouse, db and role in the connection URL, and grant the role what the message names.',
  },
  SNOWFLAKE_NOT_FOUND: {
    exit: 2,
    blocksTable: true,
    cause: 'A database, schema, table or stage does not exist, or the role may not see it.',
    fix: 'Create the object, or grant the role access to it.',
  },
  SNOWFLAKE_UNREACHABLE: {
    exit: 1,
    cause: 'Snowflake cannot be reached, or answers with a server error.',
    fix: 'Check the network, any proxy, and the host in the connection URL.',
  },
  SNOWFLAKE_TIMEOUT: {
    exit: 1,
    cause: 'A login or a statement passed its deadline. firn cancelled it and ended the session.',
    fix: 'If large batches need longer, raise firn.snowflake.statementTimeout or use a larger warehouse.',
  },
  SNOWFLAKE_SESSION_LOST: {
    exit: 1,
    cause: 'The session expired or was ended, and its open transaction with it.',
    fix: 'firn logs in again by itself. If this recurs, look for a session policy or a job that ends sessions.',
  },
  SNOWFLAKE_INTERRUPTED: {
    exit: 1,
    cause: 'Snowflake stopped a statement for a passing reason: a lock, a quota, a cancellation or a fault of its own.',
    fix: 'Look up the query id in the query history. Check for other writers and for a resource monitor.',
  },
  SNOWFLAKE_TRANSFER_FAILED: {
    exit: 1,
    cause: 'The driver could not move a file to or from the stage.',
    fix: "Check the space in the temporary folder, and that the stage's cloud storage can be reached.",
  },
  SNOWFLAKE_POLICY_HIDES: {
    exit: 3,
    blocksTable: true,
    cause: "A masking or row access policy hides part of a table from firn's role, so a merge would write wrong rows.",
    fix: "Change the policy so that firn's role sees every row and value.",
  },
  SNOWFLAKE_VIEW_GOVERNED: {
    exit: 3,
    cause: "A change log's current state must be made anew, and has policies or tags that would be lost.",
    fix: 'Set them on the change log instead, or on a view of your own above it. Then drop the object and start firn again.',
  },
  SNOWFLAKE_SQL_FAILED: {
    exit: 3,
    blocksTable: true,
    refusesRows: true,
    cause: 'Snowflake refused a statement, and would refuse it again. The batch was not committed.',
    fix: 'Look up the query id in the query history, and compare the target table with its source.',
  },
  ICEBERG_MISMATCH: {
    exit: 2,
    cause: "A target table is not an Iceberg table, or is stored elsewhere than the settings say. A table can't move.",
    fix: 'Restore the earlier setting. Or drop the table and copy it again with firn resync.',
  },
  ASSUMPTION_FALSE: {
    exit: 2,
    cause: 'firn check --deep found that the account does not behave as the delivery or the live views need it to.',
    fix: 'Report the output of firn check --deep as a bug, or do without that feature. A later pass lifts the refusal.',
  },
  FAILED_OVER: {
    exit: 1,
    refusesWrites: true,
    cause: 'Another account has become the primary of the failover group.',
    fix: 'firn reconnects by itself, and replays from the checkpoint that it finds there.',
  },
  SNOWFLAKE_READ_ONLY: {
    exit: 1,
    retriesForever: true,
    cause: 'The database is a secondary, or a primary that was made read-only for a failover.',
    fix: 'firn waits, however long it takes. Promote the failover group, or point the connection at the primary.',
  },
} as const satisfies ErrorEntries;

export type SnowflakeErrorCode = keyof typeof SNOWFLAKE_ERRORS;
export const snowflakeError = errorFactory(SNOWFLAKE_ERRORS);
