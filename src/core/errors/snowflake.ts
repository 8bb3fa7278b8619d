import type { ErrorEntries } from './entry.ts';

export const SNOWFLAKE_ERRORS = {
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
    fix: 'Correct gg.eventhandler.snowflake.connectionURL.',
  },
  SNOWFLAKE_NOT_ALLOWED: {
    exit: 2,
    cause: 'The session has no usable warehouse, database or role, or the role lacks a privilege.',
    fix: 'Check warehouse, db and role in the connection URL, and grant the role what the message names.',
  },
  SNOWFLAKE_NOT_FOUND: {
    exit: 2,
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
  SNOWFLAKE_SQL_FAILED: {
    exit: 3,
    cause: 'Snowflake refused a statement, and would refuse it again. The batch was not committed.',
    fix: 'Look up the query id in the query history, and compare the target table with its source.',
  },
} as const satisfies ErrorEntries;
