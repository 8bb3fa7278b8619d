import { generateKeyPairSync } from 'node:crypto';
import { afterAll, beforeAll } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import type { SourceEvent } from '../../../../src/core/event.ts';
import { silentLog } from '../../../../src/core/log.ts';
import { openMapping } from '../../../../src/operations/open.ts';
import type { PipelineOptions } from '../../../../src/pipeline/options.ts';
import type { CloudBucket } from '../../../standin/external-stage.ts';
import { type Standin, startStandin } from '../../../standin/index.ts';
import { Rig } from '../../../support/rig.ts';
import { sorted } from '../../history.ts';

export const KEYS = generateKeyPairSync('rsa', { modulusLength: 2048 });
const PRIVATE_KEY = KEYS.privateKey.export({ type: 'pkcs8', format: 'der' }).toString('base64');

/** Logs in with the key pair, and by default with no warehouse, so that any statement which needs one fails. */
export function login(standin: Standin, warehouse = false): Record<string, string> {
  const url = warehouse ? standin.jdbcUrl : standin.jdbcUrl.replace('&warehouse=WH', '');
  return {
    'gg.eventhandler.snowflake.connectionURL': `${url}&private_key_base64=${encodeURIComponent(PRIVATE_KEY)}`,
    'gg.eventhandler.snowflake.UserName': 'firn',
  };
}

/** One stand-in for the tests of a file. Buckets may be added to the list later. */
export function sharedStandin(buckets: CloudBucket[] = []): () => Standin {
  let standin: Standin;
  beforeAll(async () => {
    standin = await startStandin({ user: 'firn', publicKey: KEYS.publicKey, buckets });
  });
  afterAll(() => standin?.close());
  return () => standin;
}

/** A rig that also runs the real mapping, and whose properties can change between runs. */
export class DeliveryRig extends Rig {
  readonly #standin: Standin | undefined;
  #properties: Record<string, string> = { 'firn.source': 'trail', 'firn.source.path': '.', 'firn.mode': 'append' };
  config = '';

  constructor(standin: Standin | undefined, properties: Record<string, string>) {
    super();
    this.#standin = standin;
    this.set({ ...(standin && login(standin)), ...properties });
  }

  set(properties: Record<string, string>): void {
    this.#properties = { ...this.#properties, ...properties };
    const lines = Object.entries(this.#properties).map(([key, value]) => `${key}=${value}\n`);
    this.config = this.folder.write(`${this.name}.properties`, lines.join(''));
  }

  override async run(
    script: readonly (readonly SourceEvent[])[],
    overrides: Partial<PipelineOptions> = {},
  ): Promise<void> {
    const mapping = await openMapping(loadSettings(this.config).settings, silentLog);
    await super.run(script, { mapping, ...overrides });
  }

  /** On the stand-in, in the test's own session. */
  override async sql(sql: string): Promise<(string | null)[][]> {
    if (!this.#standin) return super.sql(sql);
    const text = sql
      .replaceAll('@.', `DB.${this.name}.`)
      .replaceAll('@_', `DB._FIRN.${this.name}_`)
      .replace(/@$/, this.name);
    return (await this.#standin.query(text)).map((row) => Object.values(row));
  }

  async rows(sql: string): Promise<string[]> {
    return sorted(await this.sql(sql));
  }

  /** The first column of each row, joined by spaces. */
  async column(sql: string): Promise<string> {
    return (await this.sql(sql)).map(([value]) => value).join(' ');
  }
}

export function propertiesOf(text: string): Record<string, string> {
  return Object.fromEntries([...text.matchAll(/^([^=\n]+)=(.*)$/gm)].map(([, key, value]) => [key, value]));
}
