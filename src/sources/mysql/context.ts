import type { TargetLookup } from '../../core/stored-rows.ts';
import type { ReadContext } from '../database/context.ts';
import type { Charsets } from './binlog/charsets.ts';
import type { MysqlCatalog } from './catalog.ts';
import type { MysqlServer } from './server.ts';

/** What the parts of one read share. */
export interface MysqlContext extends ReadContext {
  readonly server: MysqlServer;
  readonly catalog: MysqlCatalog;
  readonly charsets: Charsets;
  readonly targetLookup: TargetLookup | undefined;
}
