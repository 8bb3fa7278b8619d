import type { SourceConnector } from '../../config/connector.ts';
import { replaceUrlLogin } from '../../config/login.ts';
import { mysql } from './config.ts';
import { MYSQL_ERRORS } from './errors.ts';

const sections = { mysql };

const starter = `\
# MySQL or MariaDB. firn copies the tables, then follows the binlog. firn check names any setting or grant that is missing.
firn.source=mysql
firn.source.url=mysql://<user>@<host>:3306/<database>
firn.source.password=\${env:MYSQL_PWD}
`;

export const mysqlConnector: SourceConnector<typeof sections> = {
  name: 'mysql',
  sections,
  errors: MYSQL_ERRORS,
  starter,
  capabilities: ({ mysql }) => ({
    queries: true,
    tableOrder: true,
    // The server disconnects a replica when another connects with its id.
    shards: mysql.serverId === undefined || {
      setting: 'firn.mysql.serverId',
      fix: 'Remove firn.mysql.serverId, and each shard draws its own.',
    },
  }),
  reloadLogin: (running, fresh) => replaceUrlLogin(running.mysql, fresh.mysql),
  open: async ({ mysql }, context) => (await import('./open.ts')).openMysql(mysql, context),
  openInspector: async ({ mysql }, context) => (await import('./open.ts')).openMysqlInspector(mysql, context),
  async keptLog({ mysql }, { folder, position, signal }) {
    const { readKeptLog } = await import('./kept-log.ts');
    return position === null ? undefined : readKeptLog({ ...mysql, folder }, position, signal);
  },
};
