export interface ErrorEntry {
  /** 1: an outage, which firn retries. 2: usage, configuration or credentials. 3: stopped to protect the data. */
  readonly exit: 1 | 2 | 3;
  /** Part of normal running: firn goes on from the checkpoint at once, and uses up no retry. */
  readonly routine?: true;
  readonly cause: string;
  readonly fix: string;
}

export type ErrorEntries = Readonly<Record<string, ErrorEntry>>;
