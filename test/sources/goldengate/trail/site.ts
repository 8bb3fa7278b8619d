import { appendFileSync } from 'node:fs';
import { loadSettings, type Settings } from '../../../../src/config/settings.ts';
import { type Log, silentLog } from '../../../../src/core/log.ts';
import { openTarget } from '../../../../src/operations/open.ts';
import type { RunChoices } from '../../../../src/operations/run/choices.ts';
import { openPipeline } from '../../../../src/operations/run/pipeline.ts';
import { Folder } from '../../../support/folder.ts';
import { lines } from '../../formats/records.ts';

/** A trail of one file and a pipeline from it into DuckDB, run in this process. */
export class Site extends Folder {
  readonly logged: string[] = [];
  settings!: Settings;
  readonly #trail = this.write('dirdat/tr000000000', '');

  constructor(properties = '', params?: string) {
    super();
    this.configure(properties, params);
  }

  configure(properties: string, params?: string): this {
    const all = ['firn.source=trail', 'firn.source.path=dirdat/tr', properties];
    if (params !== undefined) all.push(`firn.params=${this.write('site.prm', params)}`);
    this.settings = loadSettings(this.write('site.properties', all.join('\n'))).settings;
    return this;
  }

  /** Adds binary records, or JSON ones. */
  append(...records: object[]): this {
    for (const record of records) appendFileSync(this.#trail, Buffer.isBuffer(record) ? record : lines(record));
    return this;
  }

  async run(choices: RunChoices = {}): Promise<void> {
    const record = (_: unknown, message: string) => void this.logged.push(message);
    const log: Log = { ...silentLog, info: record, warn: record };
    await (await openPipeline(this.settings, log, { once: true, ...choices })).run(new AbortController().signal);
  }

  /** The rows of each statement, as sorted lines. */
  async rows(...statements: string[]): Promise<string[][]> {
    const target = await openTarget(this.settings, silentLog);
    try {
      const results = [];
      for (const sql of statements)
        results.push((await target.query(sql)).rows.map((row) => row.map(String).join('|')).sort());
      return results;
    } finally {
      await target.close();
    }
  }
}
