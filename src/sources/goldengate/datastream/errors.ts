import { errorFactory } from '../../../core/error.ts';
import type { ErrorEntries } from '../../../core/errors/entry.ts';

export const DATASTREAM_ERRORS = {
  DATASTREAM_UNAVAILABLE: {
    exit: 1,
    cause: 'The Data Stream could not be reached, ended the connection, or stopped answering.',
    fix: 'Check the Distribution Service and the network. firn tries again by itself.',
  },
  DATASTREAM_LOGIN: {
    exit: 2,
    cause: 'The Data Stream refused the credentials, or a file that holds one could not be used.',
    fix: 'Check firn.datastream.user and password, the token, or the client certificate.',
  },
  DATASTREAM_TLS: {
    exit: 2,
    cause: "The server's certificate is not trusted, or the server does not speak TLS.",
    fix: "Set firn.datastream.caFile to the server's authority, and use the host name that its certificate has.",
  },
  DATASTREAM_REFUSED: {
    exit: 2,
    cause: 'The server answered, but not with a Data Stream.',
    fix: 'Set firn.source.url to the whole URL, such as wss://host:port/services/v2/stream/NAME.',
  },
  DATASTREAM_START: {
    exit: 2,
    cause: 'A Data Stream cannot begin at a CSN.',
    fix: 'Use --begin with earliest, now, a time or the pos of a record.',
  },
  DATASTREAM_GAP: {
    exit: 3,
    cause: 'The Data Stream cannot show that it goes on where firn left off, so changes may be missing or repeated.',
    fix: 'Restore the purged trail files, or load the tables again and use --begin with --force. firn.datastream.allowGaps=true accepts the loss.',
  },
  DATASTREAM_PROTOCOL: {
    exit: 3,
    cause: 'A message is not whole JSON records, or a record lacks the position or time that a restart needs.',
    fix: 'Give the stream JSON encoding with pos and op_ts in each record, and a maxRecordSize above the largest row.',
  },
  DATASTREAM_CHECKPOINT: {
    exit: 3,
    cause: 'The stored checkpoint was not written by a Data Stream source.',
    fix: 'Give this pipeline a firn.name of its own, or start afresh with --begin and --force.',
  },
} as const satisfies ErrorEntries;

export type DataStreamErrorCode = keyof typeof DATASTREAM_ERRORS;
export const dataStreamError = errorFactory(DATASTREAM_ERRORS);
