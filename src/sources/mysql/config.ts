import { key, section } from '../../config/section.ts';
import { ACCESS_KEYS, sourceAccess, sourceUrl } from '../../config/source-access.ts';
import { duration, flag, integer } from '../../config/values.ts';
import type { MysqlSettings } from './settings.ts';

const KEYS = {
  url: sourceUrl(
    'The server, as `mysql://user:password@host:3306/database?ssl-mode=...`. It may also begin with `mariadb://`.',
  ),
  ...ACCESS_KEYS,
  serverId: key('firn.mysql.serverId', integer(1, 2 ** 32 - 1), {
    defaultText: 'random',
    description: 'The replica id under which firn asks for the binlog.',
  }),
  copyConnections: key('firn.mysql.copyConnections', integer(1, 32), {
    default: '4',
    description: 'How many connections read one table side by side during a copy.',
  }),
  copyRate: key('firn.mysql.copyRate', integer(1, 2 ** 40), {
    defaultText: 'no limit',
    description: 'The most rows per second that copies read, over all tables and connections.',
  }),
  sliceRows: key('firn.mysql.sliceRows', integer(1, 2 ** 40), {
    default: '250000',
    description:
      'A table with more rows than this is copied in slices, so that its copy can resume. The first slice has this many rows.',
  }),
  lockTimeout: key('firn.mysql.lockTimeout', duration, {
    default: '2s',
    description: "How long a copy may wait for its table's lock, in whole seconds. The table's writers wait behind it.",
  }),
  blockWrites: key('firn.mysql.blockWrites', flag, {
    default: 'false',
    description: 'Keeps a table that is not InnoDB locked while firn reads it, however long its writers have to wait.',
  }),
  schemaInterval: key('firn.mysql.schemaInterval', duration, {
    default: '1m',
    description: 'How often firn reads the catalog for changed tables. It also does so after each DDL statement.',
  }),
  timeout: key('firn.mysql.timeout', duration, {
    default: '2m',
    description: 'How long the server may be silent before firn reconnects.',
  }),
  idleCheckpointInterval: key('firn.mysql.idleCheckpointInterval', duration, {
    default: '1h',
    description:
      "How long the checkpoint of an idle pipeline may stay in a binlog file that the server has closed. Keep it well under the binlog's expiry.",
  }),
};

export const mysql = section('MySQL and MariaDB', KEYS, (values, context): MysqlSettings => {
  context.require(KEYS.url, 'Give a URL such as mysql://user@host:3306/database.');
  return { ...values, ...sourceAccess(KEYS.url, context) };
});
