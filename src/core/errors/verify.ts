import type { ErrorEntries } from './entry.ts';

export const VERIFY_ERRORS = {
  BATCH_PENDING: {
    exit: 2,
    cause: 'firn stopped between committing a batch and seeing it into all its tables, so they cannot be compared.',
    fix: 'firn run finishes it. Then run firn verify again.',
  },
  VERIFY_INCOMPLETE: {
    exit: 1,
    cause: 'A table could not be compared: it is paused, is being copied, or its definition is changing.',
    fix: 'Let firn run until firn status shows no copy, or resync a paused table; then verify again.',
  },
  REPLICA_BEHIND: {
    exit: 1,
    cause: 'The running firn did not reach the position that a command waits for, in the time that --wait allows.',
    fix: 'See firn status for why it lags, or raise --wait.',
  },
  REQUEST_INTERRUPTED: {
    exit: 1,
    cause: 'The pipeline stopped or reconnected before the target confirmed a repair, skip or pause.',
    fix: 'Run the command again.',
  },
  NOT_QUERYABLE: {
    exit: 2,
    cause: 'The source is a stream of changes, and has no tables to compare the target with.',
    fix: 'Compare with another copy in the target: firn verify --against DB.SCHEMA.',
  },
  NEVER_RUN: {
    exit: 2,
    cause: 'The target holds no checkpoint for this pipeline.',
    fix: 'Run firn run first, or check firn.name and the target in the properties file.',
  },
  NO_SUCH_TABLE: {
    exit: 2,
    cause: 'A name on the command line matches no replicated table, or several.',
    fix: 'Write it as schema.table, as the source names it.',
  },
  SKIP_NOT_FOUND: {
    exit: 2,
    cause: 'No transaction after the checkpoint is at the position given to firn skip. Nothing was skipped.',
    fix: "Give the place from firn's error, or the position that firn status shows.",
  },
  REPLAY_INCOMPLETE: {
    exit: 3,
    cause: 'Some rejects could not be replayed safely. They stay in the rejects table.',
    fix: 'Act on the reason printed for each, then replay again.',
  },
} as const satisfies ErrorEntries;
