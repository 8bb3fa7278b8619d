import pRetry from 'p-retry';
import type { TableName } from '../../core/target-table.ts';
import { ATTEMPTS, contended } from './failure.ts';

/** The catalog refused a commit, because another writer had changed the table first. */
export class CommitConflict extends Error {
  readonly table: TableName;

  constructor(table: TableName) {
    super('another writer committed first');
    this.table = table;
  }
}

/** Calls `commit` again at once after each `CommitConflict`. When the attempts run out it throws `CATALOG_CONTENDED`. */
export async function retryOnConflict<T>(commit: () => Promise<T>): Promise<T> {
  try {
    return await pRetry(commit, {
      retries: ATTEMPTS - 1,
      minTimeout: 0,
      shouldRetry: ({ error }) => error instanceof CommitConflict,
    });
  } catch (error) {
    throw error instanceof CommitConflict ? contended(error.table) : error;
  }
}
