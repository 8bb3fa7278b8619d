import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

/** The errors of the record formats, whichever source carries the records. */
export const FORMAT_ERRORS = {
  TRAIL_SETTING: {
    exit: 2,
    cause: 'A character set or time zone is not one that firn knows.',
    fix: 'Use a name such as windows-1252 or WE8MSWIN1252 for a character set, and Europe/Oslo or +02:00 for a zone.',
  },
} as const satisfies ErrorEntries;

export const formatError = errorFactory(FORMAT_ERRORS);
