import { key, section } from '../../../config/section.ts';
import { choice, parsed } from '../../../config/values.ts';
import { snowflake } from '../config.ts';
import { objectName } from '../object-name.ts';
import { type IcebergSettings, SNOWFLAKE_STORAGE } from './settings.ts';

const relativePath = parsed('a path inside the volume, such as cdc/shop, with no scheme and no template', (given) => {
  const folders = given.split('/').filter(Boolean);
  const isPlain = folders.length > 0 && folders.every((folder) => /^[\w=.-]*[\w=-]$/.test(folder));
  return isPlain ? folders.join('/') : undefined;
});

const KEYS = {
  type: key('firn.snowflake.tableType', choice('native', 'iceberg'), {
    defaultText: '`native`',
    neutral: 'native',
    description: 'With `iceberg`, firn creates Iceberg tables that Snowflake manages.',
  }),
  volume: key('firn.iceberg.externalVolume', objectName, {
    defaultText: 'required for Iceberg tables',
    description: "An external volume, or `SNOWFLAKE_MANAGED` for Snowflake's own storage.",
  }),
  baseLocation: key('firn.iceberg.baseLocation', relativePath, {
    defaultText: 'required with an external volume',
    description: 'A path in the volume. Each table goes under `<path>/<DATABASE>.<SCHEMA>.<TABLE>`.',
  }),
  version: key('firn.iceberg.version', choice('2', '3'), {
    default: '2',
    description:
      'The format version of new tables. Version 3 adds VARIANT and nanosecond timestamps, but not every engine reads it.',
  }),
  catalogSync: key('firn.iceberg.catalogSync', objectName, {
    description: 'A catalog integration through which new tables appear in Snowflake Open Catalog.',
  }),
};

/** Defined when the replicated tables are Snowflake-managed Iceberg tables. */
export const iceberg = section('Snowflake: Iceberg tables', KEYS, (values, context): IcebergSettings | undefined => {
  const { type, volume = '', baseLocation, catalogSync } = values;
  if (type !== 'iceberg') {
    // A GoldenGate file that says `native` may keep its Iceberg keys.
    const refused = context.has(KEYS.type) ? [KEYS.version, KEYS.catalogSync] : Object.values(KEYS);
    const stray = refused.find((each) => context.has(each));
    if (stray) context.problem(stray, 'is for Iceberg tables', `Set ${KEYS.type.name} to iceberg, or remove it.`);
    return undefined;
  }
  if (context.section(snowflake).transientTables)
    context.problem('firn.snowflake.transientTables', 'does not go with Iceberg tables', 'Remove it.');
  context.require(KEYS.volume, `Name an external volume, or ${SNOWFLAKE_STORAGE} for Snowflake's own storage.`);
  if (volume !== SNOWFLAKE_STORAGE) context.require(KEYS.baseLocation, 'Give a path inside the external volume.');
  else if (baseLocation) context.problem(KEYS.baseLocation, `does not go with ${SNOWFLAKE_STORAGE}`, 'Remove it.');
  return { volume, baseLocation, version: values.version === '3' ? 3 : 2, catalogSync };
});
