import { dirname, join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import type { Inspector } from '../../core/inspector.ts';
import type { Log } from '../../core/log.ts';
import type { Selection, Source } from '../../core/source.ts';
import { addressOf } from './binlog/address.ts';
import type { Choice } from './catalog.ts';
import { MysqlInspector } from './inspector.ts';
import type { Server } from './server.ts';
import type { MysqlSettings } from './settings.ts';
import { MysqlSource } from './source.ts';

export function openMysql(settings: Settings, mysql: MysqlSettings, selection: Selection, log: Log): Source {
  const { dir, name } = settings.pipeline;
  const server = serverOf(settings, mysql);
  return new MysqlSource({
    ...choiceOf(settings, server, selection),
    server,
    scratch: join(dir, `${name}.spool`),
    log,
  });
}

export function openMysqlInspector(settings: Settings, mysql: MysqlSettings, selection: Selection): Inspector {
  const server = serverOf(settings, mysql);
  return new MysqlInspector(server, choiceOf(settings, server, selection));
}

function serverOf(settings: Settings, mysql: MysqlSettings): Server {
  return {
    ...mysql,
    // SIGHUP may give the URL another password.
    get url() {
      return mysql.url;
    },
    folder: dirname(settings.file),
  };
}

/** The URL's database is what is replicated, unless the tables are named. */
function choiceOf({ mapping }: Settings, { url, folder }: Server, selection: Selection): Choice {
  const isNamed = mapping.tables?.length || mapping.params;
  return { selection, database: isNamed ? undefined : addressOf(url, folder).database };
}
