import { key, section } from '../../config/section.ts';
import { choice } from '../../config/values.ts';

const KEYS = {
  background: key('firn.verify.background', choice('report', 'repair', 'off'), {
    default: 'report',
    description:
      'The daemon compares the tables with the source, a slice at a time, just after a batch. `report` makes a table that differs `drifted`, and `repair` mends it.',
  }),
};

export const verify = section('Background checks', KEYS, ({ background }, context) => ({
  background,
  /** The user has asked for checks, so it is an error if there can be none. */
  isDemanded: background !== 'off' && context.has(KEYS.background),
}));
