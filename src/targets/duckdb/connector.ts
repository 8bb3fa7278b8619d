import { basename } from 'node:path';
import type { TargetConnector } from '../../config/connector.ts';
import { duckdb } from './config.ts';
import { duckdbDialect } from './dialect.ts';
import { DUCKDB_ERRORS } from './errors.ts';

const sections = { duckdb };

const starter = `\
# A local file, which you can query with firn sql.
firn.target=duckdb
#firn.duckdb.path=shop.duckdb

# How long changes gather before they are applied together.
firn.batch.interval=5s
`;

export const duckdbConnector: TargetConnector<typeof sections> = {
  name: 'duckdb',
  sections,
  errors: DUCKDB_ERRORS,
  starter,
  capabilities: () => ({ updates: true, sqlMerge: true, sharedCheckpoint: true, views: true }),
  traits: ({ duckdb }) => ({ id: [duckdb.path], codec: 'null', soleDatabase: basename(duckdb.path).split('.')[0] }),
  dialect: (_, { number }) => duckdbDialect(number),
  open: async ({ duckdb }, context) => (await import('./open.ts')).openDuckDb(duckdb, context),
  async currentSql(_, dialect) {
    const { duckdbViews } = await import('../../sql/current-state/objects.ts');
    const { beforeReplacing } = await import('./comments.ts');
    return { ...duckdbViews(dialect), beforeReplacing: beforeReplacing(dialect) };
  },
};
