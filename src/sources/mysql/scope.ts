import type { CopyScope } from '../database/rounds.ts';
import type { Charsets } from './binlog/charsets.ts';
import type { Catalog } from './catalog.ts';
import type { Server } from './server.ts';

/** What the parts of one read share. */
export interface Scope extends CopyScope {
  readonly server: Server;
  readonly catalog: Catalog;
  readonly charsets: Charsets;
}
