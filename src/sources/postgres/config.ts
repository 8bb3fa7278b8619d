import { pipeline } from '../../config/pipeline.ts';
import { type Key, key, section } from '../../config/section.ts';
import { ACCESS_KEYS, sourceAccess, sourceUrl } from '../../config/source-access.ts';
import { duration, integer, parsed, size } from '../../config/values.ts';
import { digestOf } from '../../core/digest.ts';
import type { PostgresSettings } from './settings.ts';

const slotName = parsed('up to 63 lower-case letters, digits and underscores', (given) =>
  /^[a-z0-9_]{1,63}$/.test(given) ? given : undefined,
);
const identifier = parsed('a name of up to 63 bytes', (given) => (Buffer.byteLength(given) <= 63 ? given : undefined));

const KEYS = {
  url: sourceUrl('The database, as `postgres://user:password@host:5432/database?sslmode=...`.'),
  ...ACCESS_KEYS,
  slot: key('firn.postgres.slot', slotName, {
    defaultText: '`firn_<firn.name>`',
    description:
      'The replication slot. A pipeline name that a slot cannot have is put in lower case and given a digest.',
  }),
  publication: key('firn.postgres.publication', identifier, {
    defaultText: '`firn_<firn.name>`',
    description: 'The publication that lists the replicated tables.',
  }),
  copyConnections: key('firn.postgres.copyConnections', integer(1, 32), {
    default: '4',
    description: 'How many connections read one table side by side during a copy.',
  }),
  copyRate: key('firn.postgres.copyRate', integer(1, 2 ** 40), {
    defaultText: 'no limit',
    description: 'The most rows per second that copies read, over all tables and connections.',
  }),
  sliceRows: key('firn.postgres.sliceRows', integer(1, 2 ** 40), {
    default: '250000',
    description:
      'A table with more rows than this is copied in slices, so that its copy can resume. The first slice has this many rows.',
  }),
  schemaInterval: key('firn.postgres.schemaInterval', duration, {
    default: '10s',
    description: 'How often firn reads the catalog for changed tables.',
  }),
  timeout: key('firn.postgres.timeout', duration, {
    default: '2m',
    description: 'How long the server may be silent before firn reconnects.',
  }),
  idleLogLimit: key('firn.postgres.idleLogLimit', size, {
    default: '1g',
    description:
      'How much log an idle pipeline may read past its checkpoint before it commits a new one, so that the server can release that log. firn commits sooner if `max_slot_wal_keep_size` calls for that.',
  }),
};

/** A name that a slot cannot take is changed, and gets a digest so that two such names stay apart. */
function objectName(pipelineName: string): string {
  const safe = pipelineName.toLowerCase().replace(/\W/g, '_');
  if (safe === pipelineName && safe.length <= 58) return `firn_${safe}`;
  return `firn_${safe.slice(0, 49)}_${digestOf(pipelineName, 8)}`;
}

export const postgres = section('PostgreSQL', KEYS, ({ slot, publication, ...rest }, context): PostgresSettings => {
  context.require(KEYS.url, 'Give a URL such as postgres://user@host:5432/database.');
  const { name, family } = context.section(pipeline);
  // Shards that shared a publication would take each other's tables out of it.
  const own = (property: Key<unknown>, named: string | undefined) => {
    const full = named === undefined ? objectName(name) : named + name.slice(family.length);
    if (Buffer.byteLength(full) > 63) context.problem(property, `becomes ${full}, which is too long`, 'Shorten it.');
    return full;
  };
  return {
    ...rest,
    ...sourceAccess(KEYS.url, context),
    slot: own(KEYS.slot, slot),
    namesSlot: slot !== undefined,
    publication: own(KEYS.publication, publication),
  };
});
