import { basename } from 'node:path';
import { mapConcurrent } from '../../../core/concurrency.ts';
import type { Connection } from '../../../core/connection.ts';
import { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { Log } from '../../../core/log.ts';
import type { OwnObject } from '../../../core/teardown.ts';
import type { Bucket } from '../../../storage/bucket.ts';
import { checkBucket, checkIntegration } from './check.ts';
import { isStaged, type Retention } from './retention.ts';
import { field, findStage, type StageName } from './show.ts';
import type { ExternalStageSettings, Stage } from './stage.ts';

export interface ExternalStageOptions {
  readonly stage: StageName;
  readonly bucket: Bucket;
  readonly settings: ExternalStageSettings;
  /** The pipeline's folder, from the bucket's root, with a final slash. The stage's URL ends with it. */
  readonly prefix: string;
  readonly retention: Retention;
  /** Files uploaded side by side. */
  readonly uploadsAtOnce: number;
  readonly log: Log;
  literal(text: string): string;
}

/** A folder in a bucket. firn writes it with its own cloud credentials, and Snowflake reads it with others. */
export class ExternalStage implements Stage {
  readonly #options: ExternalStageOptions;

  constructor(options: ExternalStageOptions) {
    this.#options = options;
  }

  async prepare(session: Connection, committed = 0): Promise<void> {
    await this.declare(session);
    await this.#sweep(committed);
    const { bucket, prefix, retention, log } = this.#options;
    if (retention.shared) return;
    await bucket
      .abandonUploads(prefix, (key) => key.startsWith(prefix) && isStaged(key.slice(prefix.length)))
      .catch((error: FirnError) => {
        // S3 cannot grant this listing for one prefix only, so a careful policy leaves it out.
        if (error.code !== 'STAGE_ACCESS_DENIED') throw error;
        log.warn({ fix: 'Allow it, or give the bucket a rule that aborts incomplete uploads.' }, error.message);
      });
  }

  /** Makes Snowflake's stage point at the folder. A stage that does is left alone, with its grants and its pipes. */
  async declare(session: Connection): Promise<void> {
    const { stage, settings, literal } = this.#options;
    const found = await findStage(session, stage, literal);
    const isSame =
      found && field(found, 'url') === this.#url && field(found, 'storage_integration') === settings.integration;
    if (isSame) return;
    await session.run(
      `CREATE OR REPLACE STAGE ${stage.sql} URL = ${literal(this.#url)} ${this.#access()} FILE_FORMAT = (TYPE = AVRO)`,
    );
  }

  async upload(_: Connection, folder: string, files: readonly string[]): Promise<void> {
    const { bucket, prefix, uploadsAtOnce } = this.#options;
    await mapConcurrent(files, uploadsAtOnce, (file) => bucket.put(`${prefix}${folder}/${basename(file)}`, file));
  }

  explain(folder: string, files: readonly string[]): string[] {
    return [`-- upload ${files.length} ${files.length === 1 ? 'file' : 'files'} to ${this.#url}${folder}/`];
  }

  location(folder: string): string {
    return this.#options.literal(`@${this.#options.stage.sql}/${folder}/`);
  }

  async remove(_: Connection, folder: string): Promise<void> {
    const { bucket, prefix, retention } = this.#options;
    if (retention.keeps) return retention.due ? this.#sweep() : undefined;
    await bucket.remove((await bucket.list(`${prefix}${folder}/`)).map(({ key }) => key));
  }

  async check(session: Connection): Promise<Finding[]> {
    const { bucket, prefix, settings } = this.#options;
    const trust = settings.integration ? await checkIntegration(session, settings.integration, this.#url) : [];
    return [...(await checkBucket(bucket, prefix)), ...trust];
  }

  /** Files that are kept for audit stay. */
  ownObjects(session: Connection): OwnObject[] {
    const { sql } = this.#options.stage;
    const drop = () => session.run(`DROP STAGE IF EXISTS ${sql}`).then(() => this.#sweep());
    return [{ name: sql.replaceAll('"', ''), drop }];
  }

  async close(): Promise<void> {
    this.#options.bucket.close();
  }

  get #url(): string {
    const { bucket, prefix, settings } = this.#options;
    return (settings.integration ? bucket.url : bucket.url.replace(/^\w+/, 's3compat')) + prefix;
  }

  #access(): string {
    const { settings, literal } = this.#options;
    const { bucket, integration } = settings;
    if (integration) return `STORAGE_INTEGRATION = "${integration.replaceAll('"', '""')}"`;
    if (bucket.kind !== 's3' || !bucket.endpoint || !bucket.keys)
      throw new FirnError('INTERNAL', 'the stage has neither a storage integration nor keys');
    const keys = `AWS_KEY_ID = ${literal(bucket.keys.accessKeyId)} AWS_SECRET_KEY = ${literal(bucket.keys.secretAccessKey)}`;
    return `ENDPOINT = ${literal(new URL(bucket.endpoint).host)} CREDENTIALS = (${keys})`;
  }

  async #sweep(committed?: number): Promise<void> {
    const { bucket, prefix, retention } = this.#options;
    const files = (await bucket.list(prefix)).map((file) => ({ ...file, key: file.key.slice(prefix.length) }));
    await bucket.remove(retention.sweep(files, committed).map((key) => prefix + key));
  }
}
