import { join } from 'node:path';
import type { InspectorContext, SourceContext } from '../../config/connector.ts';
import type { Inspector } from '../../core/inspector.ts';
import type { Source } from '../../core/source.ts';
import { addressOf } from './binlog/address.ts';
import type { Choice } from './catalog.ts';
import { MysqlInspector } from './inspector.ts';
import type { MysqlServer } from './server.ts';
import type { MysqlSettings } from './settings.ts';
import { MysqlSource } from './source.ts';

export function openMysql(mysql: MysqlSettings, context: SourceContext): Source {
  const { pipeline, log } = context;
  const server = serverOf(mysql, context);
  return new MysqlSource({
    ...choiceOf(server, context),
    server,
    scratch: join(pipeline.dir, `${pipeline.name}.spool`),
    targetLookup: context.targetLookup,
    log,
  });
}

export function openMysqlInspector(mysql: MysqlSettings, context: InspectorContext): Inspector {
  const server = serverOf(mysql, context);
  return new MysqlInspector(server, choiceOf(server, context));
}

function serverOf(mysql: MysqlSettings, { folder }: InspectorContext): MysqlServer {
  return {
    ...mysql,
    // SIGHUP may replace the function.
    login: () => mysql.login?.() ?? mysql,
    folder,
  };
}

/** The URL's database is what is replicated, unless the tables are named. */
function choiceOf({ url, folder }: MysqlServer, { selection, namesTables }: InspectorContext): Choice {
  return { selection, database: namesTables ? undefined : addressOf(url, folder).database };
}
