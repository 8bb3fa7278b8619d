import { key, section, when } from '../../config/section.ts';
import { source } from '../../config/source.ts';
import { duration, integer } from '../../config/values.ts';
import type { MysqlSettings } from './settings.ts';

const KEYS = {
  serverId: key('firn.mysql.serverId', integer(1, 2 ** 32 - 1)),
  copyConnections: key('firn.mysql.copyConnections', integer(1, 32), { default: '4' }),
  lockTimeout: key('firn.mysql.lockTimeout', duration, { default: '2s' }),
  schemaInterval: key('firn.mysql.schemaInterval', duration, { default: '1m' }),
  timeout: key('firn.mysql.timeout', duration, { default: '2m' }),
  idleCheckpointInterval: key('firn.mysql.idleCheckpointInterval', duration, { default: '1h' }),
};

export const mysql = when(
  (context) => context.section(source).kind === 'mysql',
  section(KEYS, (values, context): MysqlSettings => {
    const given = context.section(source);
    return { ...values, url: 'url' in given ? given.url : '' };
  }),
);
