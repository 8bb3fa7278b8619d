import type { Connection, ConnectionOptions } from 'snowflake-sdk';
import type { Standin } from './index.ts';

// The driver reads these as it loads. Without the first, it contacts cloud metadata addresses.
process.env.SNOWFLAKE_DISABLE_PLATFORM_DETECTION = 'true';
process.env.SNOWFLAKE_DISABLE_MINICORE = '1';
const { default: snowflake } = await import('snowflake-sdk');
const quiet = () => {};
snowflake.configure({
  disableOCSPChecks: true,
  // The driver stays loaded between test files, and firn changes this setting.
  jsonColumnVariantParser: (text: string) => JSON.parse(text),
  customLogger: { error: quiet, warn: quiet, info: quiet, debug: quiet, trace: quiet },
});

export type Row = Record<string, unknown>;

/** A connection through the real driver. */
export class Client implements AsyncDisposable {
  readonly connection: Connection;

  static async connect(standin: Standin, options: Partial<ConnectionOptions> = {}): Promise<Client> {
    const connection = snowflake.createConnection({
      accessUrl: standin.url,
      account: 'test',
      username: 'firn',
      password: 'secret',
      database: 'DB',
      warehouse: 'WH',
      ...options,
    });
    await new Promise((resolve, reject) => {
      connection.connectAsync((error) => (error ? reject(error) : resolve(undefined))).catch(reject);
    });
    return new Client(connection);
  }

  private constructor(connection: Connection) {
    this.connection = connection;
  }

  /** Runs the statements in turn, and returns the rows of the last. */
  async run(...statements: string[]): Promise<Row[]> {
    let rows: Row[] = [];
    for (const sqlText of statements) {
      rows = await new Promise((resolve, reject) => {
        this.connection.execute({
          sqlText,
          complete: (error, _, result = []) => (error ? reject(error) : resolve(result)),
        });
      });
    }
    return rows;
  }

  /** 'ok', or the code of the error. */
  outcome(sql: string): Promise<string> {
    return this.run(sql).then(
      () => 'ok',
      (error) => String(error.code),
    );
  }

  [Symbol.asyncDispose](): Promise<void> {
    return new Promise((resolve) => this.connection.destroy(() => resolve()));
  }
}
