import type { ErrorEntries } from './entry.ts';

export const INSTANTIATION_ERRORS = {
  INITIAL_LOAD_CUT_SHORT: {
    exit: 3,
    cause: "An initial load's files are absent, or end in the middle of a record or a transaction.",
    fix: 'Wait until all the files are written, then run firn run --once again. It goes on where it left off.',
  },
  INITIAL_LOAD_NOT_AN_INSERT: {
    exit: 3,
    cause: "An initial load's files hold an update, a delete or a truncate.",
    fix: "Point firn.source.path at the initial load's files alone, and give the change trail a pipeline of its own.",
  },
  INITIAL_LOAD_TABLE_TAKEN: {
    exit: 3,
    cause: 'An initial load met a table that has rows from elsewhere, or that a change pipeline has taken over.',
    fix: 'To load the table again, run firn teardown for the pipelines that wrote it, and empty it.',
  },
  INITIAL_LOAD_TYPES_DIFFER: {
    exit: 3,
    cause: 'Two initial loads fill one table, and might choose different types for its columns.',
    fix: 'Create the table before the loads start, so that its types win, or fill it with one pipeline.',
  },
  INITIAL_LOAD_DUPLICATE_KEY: {
    exit: 3,
    cause: 'An initial load left two rows with one key, as when ranges overlap or an Extract was run twice.',
    fix: 'Delete the surplus rows from the table, then run firn run --once again.',
  },
  INITIAL_LOAD_PENDING: {
    exit: 3,
    cause: 'A change pipeline follows an initial load that is not complete.',
    fix: "Once all the load's files are written, run firn run --once with the load's configuration.",
  },
  INITIAL_LOAD_MISMATCH: {
    exit: 2,
    cause: 'Initial loads and the pipeline that follows them disagree about the CSN, the start or a table.',
    fix: 'Compare firn.initialLoad.csn, firn.afterLoad and the start option with _FIRN.INSTANTIATIONS.',
  },
} as const satisfies ErrorEntries;
