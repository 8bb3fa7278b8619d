import type { ErrorEntries } from './entry.ts';

export const CONFIG_ERRORS = {
  USAGE: {
    exit: 2,
    cause: 'The command line has an unknown command or option, or lacks an argument.',
    fix: 'Run firn --help.',
  },
  CONFIG_UNREADABLE: {
    exit: 2,
    cause: 'The properties file is absent, or is not text that firn may read.',
    fix: 'Name the file with --config, or write one with firn init.',
  },
  CONFIG_INVALID: {
    exit: 2,
    cause: 'A property is missing, unknown or has a value firn cannot use.',
    fix: 'Correct the property, then run firn check.',
  },
  CONFIG_NOT_WRITTEN: {
    exit: 2,
    cause: 'firn init found a file of that name, which it never overwrites, or could not write there.',
    fix: 'Give firn init another file name.',
  },
  STATEMENT_REFUSED: {
    exit: 2,
    cause: 'The target refused the statement given to firn sql.',
    fix: 'Correct the statement.',
  },
  CONTROL_UNAVAILABLE: {
    exit: 2,
    cause: 'The local socket through which commands reach a running firn cannot be used safely.',
    fix: 'Make sure that the folder the message names is yours alone, and run commands as the user that runs firn.',
  },
  DAEMON_SILENT: {
    exit: 1,
    cause: 'The running firn took a request on its local socket and did not answer.',
    fix: 'Look at its log, and try again.',
  },
} as const satisfies ErrorEntries;
