import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { silentLog } from '../../../src/core/log.ts';
import { DuckDbFile } from '../../../src/targets/duckdb/connection.ts';
import { Folder } from '../../support/folder.ts';

test('a new file is whole from the moment that another process can see it', async () => {
  using folder = new Folder();
  const names = ['a', 'b', 'c', 'd', 'e'].map((name) => `${name}.duckdb`);
  for (const name of names) {
    const path = join(folder.root, name);
    const file = new DuckDbFile({ path, memory: 2 ** 27, spill: join(folder.root, 'spill'), log: silentLog });
    const connecting = file.connect('write');
    let seen: number | undefined;
    while (seen === undefined) {
      const until = performance.now() + 2;
      while (seen === undefined && performance.now() < until) seen = statSync(path, { throwIfNoEntry: false })?.size;
      await new Promise(setImmediate);
    }
    const connection = await connecting;
    expect(seen).toBe(statSync(path).size);
    const { rows } = await connection.run(
      "SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL",
    );
    expect(rows).toEqual([['v1.2.0+']]);
    await connection.close();
    file.close();
  }
  expect(readdirSync(folder.root).sort()).toEqual([...names, 'spill']);
});
