import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

/** The errors of the record formats, whichever source carries the records. */
export const FORMAT_ERRORS = {
  TRAIL_SETTING: {
    exit: 2,
    cause: 'A character set or time zone is not one that firn knows.',
    fix: 'Use a name such as windows-1252 or WE8MSWIN1252 for a character set, and Europe/Oslo or +02:00 for a zone.',
  },
  RECORD_REPEATED: {
    exit: 3,
    cause: 'A change may be one that the connector sent again, and to apply it twice would leave a wrong row.',
    fix: 'If the connector has restarted, these are repeats: set them aside by running once with firn.onBadRecord=record. Otherwise reload the table.',
  },
  DEBEZIUM_SCHEMALESS: {
    exit: 3,
    cause: 'A Debezium record has no schema, and holds what seems to be a decimal or bytes in base64.',
    fix: "Turn on the converter's schemas.enable, or set decimal.handling.mode=string, and take a new snapshot. To store values as they are written, set firn.source.schemaless=plain.",
  },
  DEBEZIUM_SNAPSHOT: {
    exit: 3,
    cause:
      'A connector takes a new snapshot of a table whose records come in several partitions, topics or connectors.',
    fix: 'Empty the table, set firn.source.snapshots=merge, and begin again at the time of the snapshot with --begin and --force.',
  },
} as const satisfies ErrorEntries;

export const formatError = errorFactory(FORMAT_ERRORS);
