import { key, section } from './section.ts';
import { choice, duration, text } from './values.ts';

const KEYS = {
  kind: key('firn.source', choice('trail', 'postgres', 'mysql', 'datastream', 'kafka'), {
    defaultText: 'required',
    description: 'Where the changes come from.',
  }),
  path: key('firn.source.path', text, {
    path: true,
    defaultText: 'required',
    description: 'A trail file, a folder of them, or a prefix that digits follow, such as `dirdat/tr`.',
  }),
  url: key('firn.source.url', text, {
    secret: 'url',
    defaultText: 'required',
    description: 'The address of the source.',
  }),
  charset: key('firn.source.charset', text, {
    defaultText: "the trail's own, and UTF-8 for JSON",
    description: "The character set of the trail's text, such as `windows-1252` or Oracle's `WE8MSWIN1252`.",
  }),
  timeZone: key('firn.source.timeZone', text, {
    defaultText: '`UTC`',
    description: 'The time zone of a GoldenGate `op_ts` that names none. It affects commit times, never column values.',
  }),
  placeholder: key('firn.source.unavailableValue', text, {
    defaultText: '`__debezium_unavailable_value`',
    description:
      'The text that Debezium sends for a value that it left out, which is its `unavailable.value.placeholder`.',
  }),
  pollMs: key('firn.source.pollInterval', duration, {
    defaultText: '`100ms`',
    description: 'How often firn looks at an idle trail for new records.',
  }),
};

export type SourceSettings =
  | {
      readonly kind: 'trail';
      readonly path: string;
      readonly charset?: string;
      readonly timeZone?: string;
      readonly placeholder?: string;
      readonly pollMs?: number;
    }
  | {
      readonly kind: keyof typeof URLS;
      readonly url: string;
      readonly timeZone?: string;
      readonly placeholder?: string;
    };

const URLS = {
  datastream: 'Give a URL such as wss://host:port/services/v2/stream/NAME.',
  postgres: 'Give a URL such as postgres://user@host:5432/database.',
  mysql: 'Give a URL such as mysql://user@host:3306/database.',
  kafka: 'Give the brokers, as in host:9092,host:9092.',
};

export const source = section('Source', KEYS, ({ kind, path = '', url = '', ...trail }, context): SourceSettings => {
  if (kind === undefined) {
    context.require(KEYS.kind, 'Set it to trail, postgres, mysql, datastream or kafka.');
    return { kind: 'trail', path };
  }
  if (kind === 'trail') {
    context.require(KEYS.path, 'Name a trail file, a folder of them, or a prefix such as dirdat/tr.');
    if (url) context.warn(KEYS.url, 'has no effect on a trail source');
    return { kind, path, ...trail };
  }
  context.require(KEYS.url, URLS[kind]);
  if (path) context.warn(KEYS.path, `has no effect on a ${kind} source`);
  return { kind, url, timeZone: trail.timeZone, placeholder: trail.placeholder };
});
