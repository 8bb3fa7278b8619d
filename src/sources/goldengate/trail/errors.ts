import { errorFactory } from '../../../core/error.ts';
import type { ErrorEntries } from '../../../core/errors/entry.ts';
import { FORMAT_ERRORS } from '../../formats/errors.ts';

export const TRAIL_ERRORS = {
  TRAIL_NOT_FOUND: {
    exit: 2,
    cause: 'The path names no trail that firn may read, or names several trails.',
    fix: 'Set firn.source.path to a readable trail file, a folder that holds one trail, or a prefix such as dirdat/tr.',
  },
  ...FORMAT_ERRORS,
  TRAIL_START: {
    exit: 2,
    cause:
      'The requested start is not a place where a transaction begins, or the trail lacks what is needed to find it.',
    fix: 'Give a position that `firn trail dump` shows after a commit.',
  },
  TRAIL_IO: {
    exit: 1,
    cause: 'The file system failed while firn was reading a trail.',
    fix: 'Check the disk or the network mount. firn tries again by itself.',
  },
  TRAIL_GAP: {
    exit: 3,
    cause: 'A trail file that firn still needs is missing, replaced or shortened.',
    fix: 'Restore the file. If it is gone for good, load the tables again and start afresh with --begin and --force.',
  },
  TRAIL_ORDER: {
    exit: 3,
    cause: 'A file that sorts before the one being read has appeared or grown, so its records would be passed over.',
    fix: 'Move the new records into a file whose name sorts last. Files written side by side need a pipeline each.',
  },
  TRAIL_CHECKPOINT: {
    exit: 3,
    cause: 'The stored checkpoint was written by another kind of source, or by a newer firn.',
    fix: 'Give this pipeline a firn.name of its own, or run the release that wrote the checkpoint.',
  },
  TRAIL_FORMAT: {
    exit: 3,
    cause: 'A file is neither a GoldenGate binary trail nor JSON.',
    fix: 'Move the file out of the folder, or set firn.source.path to a prefix that leaves it out.',
  },
  TRAIL_DAMAGED: {
    exit: 3,
    cause: 'A trail breaks its own format, so firn cannot tell where the next record or transaction begins.',
    fix: 'Copy the file again from its origin, or repair it at the place named. Leave what comes before as it is.',
  },
  TRAIL_UNSUPPORTED: {
    exit: 3,
    cause: 'A binary trail uses a part of the format whose layout firn does not know.',
    fix: 'Exclude the table or column, or have GoldenGate deliver JSON. `firn trail stats` lists every such record.',
  },
} as const satisfies ErrorEntries;

export const trailError = errorFactory(TRAIL_ERRORS);
