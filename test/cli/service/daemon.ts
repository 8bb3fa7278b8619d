import { appendFileSync } from 'node:fs';
import { changeEntries, DEFAULT_DOMAIN, type StorePaths } from '../../../src/config/secret-store.ts';
import { eventually, FirnProcess } from '../../support/firn.ts';
import { Folder } from '../../support/folder.ts';

export const HANDLER = 'gg.eventhandler.snowflake';

/** Makes this the store's one entry. */
export function keep(paths: StorePaths, alias: string, user: string, password: string): void {
  changeEntries(paths, () => [{ alias, domain: DEFAULT_DOMAIN, user, password }]);
}

/** A pipeline named shop, from a JSON trail that the test appends to. */
export class Shop implements Disposable {
  readonly folder = new Folder();
  readonly config = this.folder.path('shop.properties');
  readonly trail = this.folder.write('dirdat/changes1.json', '');
  readonly secrets = { store: this.folder.path('firn.secrets'), keyFile: this.folder.path('secret.key') };
  #records = 0;

  constructor(...properties: string[]) {
    this.configure(...properties);
  }

  configure(...properties: string[]): void {
    const namesSource = /^firn\.source=(?!trail)/m.test(properties.join('\n'));
    const always = [
      ...(namesSource ? [] : ['firn.source=trail', 'firn.source.path=dirdat']),
      'firn.secrets.keyFile=secret.key',
      'gg.aggregate.operations.flush.interval=200ms',
    ];
    this.folder.write('shop.properties', [...always, ...properties].join('\n'));
  }

  /** Appends changes to the rows with these ids in one write, each a transaction that committed a minute ago. */
  write(operation: 'I' | 'U' | 'D', ids: readonly number[], table = 'shop.orders'): void {
    const time = new Date(Date.now() - 60_000).toISOString().replace('T', ' ').slice(0, -1);
    const lines = ids.map((id) => {
      const row = { id, note: `record ${++this.#records}` };
      const images = { before: operation === 'I' ? undefined : row, after: operation === 'D' ? undefined : row };
      const pos = String(this.#records).padStart(20, '0');
      return `${JSON.stringify({ table, op_type: operation, op_ts: time, pos, primary_keys: ['id'], ...images })}\n`;
    });
    appendFileSync(this.trail, lines.join(''));
  }

  [Symbol.dispose](): void {
    this.folder[Symbol.dispose]();
  }
}

/** `firn run`, with `firn.http.port=0` in its properties. */
export class Daemon extends FirnProcess {
  constructor(config: string, env?: Record<string, string>) {
    super(['run', '-c', config], { env });
  }

  /** The first log line whose message matches. */
  logged(message: RegExp): Promise<Record<string, unknown>> {
    return eventually(() => {
      const line = this.logs.find(({ msg }) => message.test(String(msg)));
      if (!line) throw new Error(`nothing matches ${message} in\n${this.stderr}`);
      return line;
    }, 100_000);
  }

  async url(): Promise<string> {
    return String((await this.logged(/^serving/)).url);
  }

  async get(path: string): Promise<[status: number, body: string]> {
    const reply = await fetch((await this.url()) + path);
    return [reply.status, await reply.text()];
  }

  /** Each sample by its name and labels, less the label of the pipeline. */
  async metrics(): Promise<Record<string, number>> {
    const lines = (await this.get('metrics'))[1].split('\n').filter((line) => /^\w/.test(line));
    const samples = lines.map((line) => line.replace(/\{pipeline="shop"\}|,pipeline="shop"/, '').split(/ (?=\S+$)/));
    return Object.fromEntries(samples.map(([name, value]) => [name, Number(value)]));
  }

  /** Resolves once this process has committed that many changes in all. */
  committed(changes: number): Promise<void> {
    return eventually(() => {
      const batches = this.logs.filter(({ msg }) => msg === 'batch committed');
      const sum = batches.reduce((total, batch) => total + Number(batch.changes), 0);
      if (sum !== changes) throw new Error(`${sum} changes of ${changes} are committed:\n${this.stderr}`);
    }, 100_000);
  }
}
