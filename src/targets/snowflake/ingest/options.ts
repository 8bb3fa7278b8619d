import type { Clock } from '../../../core/clock.ts';
import type { Log } from '../../../core/log.ts';
import type { Engine } from '../../../sql/engine.ts';
import type { IngestClient } from './client.ts';

export interface IngestOptions {
  /** The pipeline's name. */
  readonly name: string;
  /** For DDL, which needs no warehouse. */
  readonly engine: Engine;
  readonly client: IngestClient;
  /** A digest of every setting that decides which rows a table gets. */
  readonly mapping: string;
  /** A local folder. */
  readonly scratch: string;
  readonly clock: Clock;
  readonly log: Log;
}
