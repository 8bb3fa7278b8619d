import type { SourceConnector } from '../../config/connector.ts';
import { replaceUrlLogin } from '../../config/login.ts';
import { postgres } from './config.ts';
import { POSTGRES_ERRORS } from './errors.ts';

const sections = { postgres };

const starter = `\
# firn copies the tables, then follows the log. firn check prints the SQL for any setting or grant that is missing.
firn.source=postgres
firn.source.url=postgres://<user>@<host>:5432/<database>
firn.source.password=\${env:PGPASSWORD}
`;

export const postgresConnector: SourceConnector<typeof sections> = {
  name: 'postgres',
  sections,
  errors: POSTGRES_ERRORS,
  starter,
  capabilities: () => ({ queries: true, shards: true, tableOrder: true }),
  reloadLogin: (running, fresh) => replaceUrlLogin(running.postgres, fresh.postgres),
  async open({ postgres }, { pipeline, folder, selection, log }) {
    const { PostgresSource } = await import('./source.ts');
    const server = {
      ...postgres,
      // SIGHUP may replace the function.
      login: () => postgres.login?.() ?? postgres,
      folder,
    };
    return new PostgresSource({ server, selection, scratch: pipeline.dir, log });
  },
  async openInspector({ postgres }, { folder, selection }) {
    const { PostgresInspector } = await import('./inspector.ts');
    return new PostgresInspector({ ...postgres, folder }, selection);
  },
  async keptLog({ postgres }, { folder, signal }) {
    const { readKeptLog } = await import('./kept-log.ts');
    return readKeptLog({ ...postgres, folder }, signal);
  },
};
