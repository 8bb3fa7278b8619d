import { appendFileSync } from 'node:fs';
import { loadSettings } from '../../../src/config/settings.ts';
import { silentLog } from '../../../src/core/log.ts';
import { openTarget } from '../../../src/operations/open.ts';
import type { RunChoices } from '../../../src/operations/run/choices.ts';
import { openPipeline } from '../../../src/operations/run/pipeline.ts';
import { Folder } from '../../support/folder.ts';

export const AS_OF_100 = 'firn.initialLoad=true\nfirn.initialLoad.csn=100';

/** A line of GoldenGate JSON for `APP.T`, whose key is `ID`. */
export function line(op_type: 'I' | 'U' | 'D', row: object, csn?: number, more: object = {}): string {
  const image = op_type === 'D' ? { before: row } : { after: row };
  return `${JSON.stringify({ table: 'APP.T', op_type, primary_keys: ['ID'], csn, ...image, ...more })}\n`;
}

/** Pipelines with a trail file each, and one target. */
export class Site implements Disposable {
  readonly folder = new Folder();
  readonly #target: string;

  constructor(target = 'firn.duckdb.path=site.duckdb') {
    this.#target = target;
    this.add('reader', '', '');
  }

  /** Returns the path of its properties file. */
  add(name: string, properties: string, trail: string | Buffer): string {
    this.folder.write(`${name}.trail`, trail);
    return this.configure(name, properties);
  }

  configure(name: string, properties: string): string {
    const source = `firn.source=trail\nfirn.source.path=${name}.trail`;
    return this.folder.write(`${name}.properties`, `${source}\n${this.#target}\n${properties}\n`);
  }

  append(name: string, records: string | Buffer): void {
    appendFileSync(this.folder.path(`${name}.trail`), records);
  }

  /** As `firn run --once` does. */
  async run(name: string, choices: RunChoices = {}, stop = new AbortController().signal): Promise<void> {
    const usual = { once: true, start: { kind: 'default' } } as const;
    await (await openPipeline(this.#settings(name), silentLog, { ...usual, ...choices })).run(stop);
  }

  async teardown(name: string): Promise<void> {
    const target = await openTarget(this.#settings(name), silentLog);
    await target.teardown().finally(() => target.close());
  }

  /** Each row as a line, sorted. */
  async rows(sql = 'SELECT * FROM APP.T'): Promise<string[]> {
    const target = await openTarget(this.#settings('reader'), silentLog);
    const { rows } = await target.query(sql).finally(() => target.close());
    return rows.map((row) => row.map(String).join('|')).sort();
  }

  #settings(name: string) {
    return loadSettings(this.folder.path(`${name}.properties`)).settings;
  }

  [Symbol.dispose](): void {
    this.folder[Symbol.dispose]();
  }
}
