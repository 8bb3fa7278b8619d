import type { ErrorEntries } from './entry.ts';

export const RECORD_ERRORS = {
  RECORD_INVALID: {
    exit: 3,
    cause: 'A change record is malformed, or lacks something that is needed to apply it.',
    fix: 'Correct the record, or set firn.onBadRecord=record to keep it in the rejects table and go on.',
  },
} as const satisfies ErrorEntries;
