import type { ErrorEntries } from './entry.ts';

const START_AGAIN =
  'Copy the table again with firn resync. With a trail, choose where to go on with firn run --begin POSITION --force.';

export const DELIVERY_ERRORS = {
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
  CURRENT_STATE_TAKEN: {
    exit: 2,
    cause: "Something that firn did not make has the name of a change log's current state.",
    fix: 'Rename or drop it, or set another firn.current.suffix.',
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
} as const satisfies ErrorEntries;
