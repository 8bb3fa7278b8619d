import type { ErrorEntries } from './entry.ts';

export const MAPPING_ERRORS = {
  PARAMS_INVALID: {
    exit: 2,
    cause: 'The parameter file has a mistake, or a keyword firn cannot honour.',
    fix: 'Correct the line that the message names.',
  },
  MAPPING_MISMATCH: {
    exit: 2,
    cause:
      'A rule does not fit a table that it matches: it names a column the table lacks, or leaves out a key column.',
    fix: 'Correct the rule that the message names, then start firn again.',
  },
  CLEAR_VALUES_STORED: {
    exit: 3,
    cause:
      'A column is now excluded, hashed or masked, and the target holds clear values of it that no copy would replace.',
    fix: 'Erase them with firn run --erase-protected, or take the rule back.',
  },
  FILTER_UNDECIDED: {
    exit: 3,
    cause: 'A change lacks a value that a filter needs, or moves a row into a filter without all of its columns.',
    fix: 'Make the source log every column (REPLICA IDENTITY FULL, or supplemental logging of all columns), or filter on key columns.',
  },
  CHANGE_UNMAPPABLE: {
    exit: 3,
    cause: 'The mapping leaves no way to find the target rows that a change applies to, or to compute their values.',
    fix: 'Give the table a key with KEYCOLS, or keep every change as a row with INSERTALLRECORDS.',
  },
  TRUNCATE_UNDECIDED: {
    exit: 3,
    cause: 'The source truncated a table, and the parameter file does not say whether the target follows.',
    fix: 'Put GETTRUNCATES above the MAP to empty the table too, or IGNORETRUNCATES to keep its rows.',
  },
  DDL_STOP: {
    exit: 3,
    cause: 'The source changed its schema, and the parameter file has a DDL rule with EVENTACTIONS (STOP).',
    fix: 'Review the change, then go on with firn run --accept-schema-change.',
  },
} as const satisfies ErrorEntries;
