import type { ReadContext } from '../database/context.ts';
import type { PostgresCatalog } from './catalog.ts';
import type { PostgresServer } from './session.ts';

/** What the parts of one read share. */
export interface PostgresContext extends ReadContext {
  readonly server: PostgresServer;
  readonly catalog: PostgresCatalog;
}
