import type { CopyScope } from '../database/rounds.ts';
import type { Catalog } from './catalog.ts';
import type { Server } from './session.ts';

/** What the parts of one read share. */
export interface Scope extends CopyScope {
  readonly server: Server;
  readonly catalog: Catalog;
  /** The folder for spools. */
  readonly scratch: string;
}
