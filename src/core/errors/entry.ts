export interface ErrorEntry {
  /** 1: an outage, which firn retries. 2: usage, configuration or credentials. 3: stopped to protect the data. */
  readonly exit: 1 | 2 | 3;
  /** Part of normal running: firn goes on from the checkpoint at once, and uses up no retry. */
  readonly routine?: true;
  /** An outage that lasts as long as someone else's work does, such as a failover. It uses up no retry. */
  readonly retriesForever?: true;
  /** The target refused a statement, perhaps for one row. firn halves the batch to find that row's transaction. */
  readonly refusesRows?: true;
  /** The target takes no more writes, so what is in hand is dropped. To try would only hide this error behind another. */
  readonly refusesWrites?: true;
  /** Not even the transactions before the one that raised it may be committed. */
  readonly commitsNothing?: true;
  /** If it arises while firn works on one table, it is that table's alone. See `concerning`. */
  readonly blocksTable?: true;
  readonly cause: string;
  readonly fix: string;
}

export type ErrorEntries = Readonly<Record<string, ErrorEntry>>;
