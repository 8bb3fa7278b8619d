import type { Connection } from '../../../core/connection.ts';
import type { Finding } from '../../../core/finding.ts';

/** Where staged files wait for Snowflake's COPY. Everything a stage writes or removes is under its pipeline's prefix. */
export interface Stage {
  /**
   * Creates what is missing, and removes what a crash left behind. Only the pipeline's one writer may call it.
   * `committed` is the number of the last batch in the target, which tells applied files from orphans.
   */
  prepare(session: Connection, committed?: number): Promise<void>;
  /** Resolves only when every file is there whole. `alone`: it opens no connection of its own. */
  upload(session: Connection, folder: string, files: readonly string[], alone?: boolean): Promise<void>;
  /** What `upload` would do, for a dry run. */
  explain(folder: string, files: readonly string[]): string[];
  /** The folder as COPY names it. */
  location(folder: string): string;
  /** The folder's batch has committed. Its files go now, or when their retention ends. */
  remove(session: Connection, folder: string): Promise<void>;
  check(session: Connection): Promise<Finding[]>;
  /** Drops what `prepare` made, and returns its names. */
  teardown(session: Connection): Promise<string[]>;
  close(): Promise<void>;
}

/** A batch's folder begins with its number in the table of batches. */
export function stageFolder(batch: number, id: string): string {
  return `${String(batch).padStart(10, '0')}-${id}`;
}

export interface StoredFile {
  readonly key: string;
  /** Milliseconds since 1970. */
  readonly modifiedAt: number;
}

/** A bucket or container, reached with firn's own cloud credentials. Keys start at its root. */
export interface Bucket {
  /** Its root as Snowflake spells it, with the final slash. */
  readonly url: string;
  /** The service checks a checksum of every part, and shows no file until it has them all. */
  put(key: string, file: string): Promise<void>;
  list(prefix: string): Promise<StoredFile[]>;
  /** A key that is already gone is no error. */
  remove(keys: readonly string[]): Promise<void>;
  /** Discards the parts of unfinished uploads whose key passes `test`, where the service would keep them for ever. */
  abandonUploads(prefix: string, test: (key: string) => boolean): Promise<void>;
  close(): void;
}

export interface S3Settings {
  readonly kind: 's3';
  readonly bucket: string;
  readonly region?: string;
  readonly endpoint?: string;
  readonly pathStyle: boolean;
  /** Absent: the default chain. */
  readonly keys?: { readonly accessKeyId: string; readonly secretAccessKey: string; readonly sessionToken?: string };
  readonly encryption?: 'AES256' | 'aws:kms';
  readonly kmsKey?: string;
  /** A URL, with any user and password in it. */
  readonly proxy?: string;
}

export interface AzureSettings {
  readonly kind: 'abs';
  readonly bucket: string;
  readonly account: string;
  /** The account's Blob service. */
  readonly endpoint: string;
  readonly credential:
    | { readonly kind: 'default' }
    | { readonly kind: 'key' | 'sas'; readonly secret: string }
    | { readonly kind: 'client'; readonly tenant: string; readonly client: string; readonly secret: string };
  readonly encryptionScope?: string;
}

export interface GcsSettings {
  readonly kind: 'gcs';
  readonly bucket: string;
  readonly endpoint?: string;
  readonly project?: string;
  /** With neither this nor `serviceAccount`: the application default credentials. */
  readonly credentialsFile?: string;
  readonly serviceAccount?: { readonly email: string; readonly privateKey: string };
  readonly kmsKey?: string;
}

export type BucketSettings = S3Settings | AzureSettings | GcsSettings;

export interface ExternalStageSettings {
  readonly bucket: BucketSettings;
  /** Empty, or folders with a final slash. */
  readonly path: string;
  /** The storage integration's exact name. Only S3-compatible storage has none. */
  readonly integration?: string;
  /** Milliseconds for one file, listing or removal. */
  readonly timeout: number;
}
