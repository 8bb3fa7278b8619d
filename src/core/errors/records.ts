import type { ErrorEntries } from './entry.ts';

export const RECORD_ERRORS = {
  RECORD_INVALID: {
    exit: 3,
    cause: 'A change record is malformed, or lacks something that is needed to apply it.',
    fix: 'Correct the record, or set firn.onBadRecord=record to keep it in the rejects table and go on.',
  },
  DDL_UNSUPPORTED: {
    exit: 3,
    cause: 'DDL in a trail, a stream or a topic may have changed rows, and no record says how.',
    fix: "Make the same change to the target's rows or load the table again. Then pass the statement with one run of firn.onBadRecord=record.",
  },
} as const satisfies ErrorEntries;
