import { key } from '../../config/section.ts';
import { text } from '../../config/values.ts';

/** The keys of every source that carries GoldenGate's or Debezium's JSON records. */
export const RECORD_KEYS = {
  timeZone: key('firn.source.timeZone', text, {
    defaultText: '`UTC`',
    description: 'The time zone of a GoldenGate `op_ts` that names none. It affects commit times, never column values.',
  }),
  placeholder: key('firn.source.unavailableValue', text, {
    defaultText: '`__debezium_unavailable_value`',
    description:
      'The text that Debezium sends for a value that it left out, which is its `unavailable.value.placeholder`.',
  }),
};
