import { expect, test } from 'vitest';
import { silentLog } from '../../../src/core/log.ts';
import { DuckDbFile } from '../../../src/targets/duckdb/connection.ts';
import { DESCRIBED_BEFORE_READING_ALL, Descriptions } from '../../../src/targets/duckdb/descriptions.ts';
import { Folder } from '../../support/folder.ts';

const TABLES = {
  plain: `(z BIGINT, "a ""b""" DECIMAL(12,2), t TIMESTAMPTZ, n TIMESTAMP_NS, j JSON, l INT[], e ENUM('x', 'y'))`,
  Cased: '(id VARCHAR COLLATE NOCASE)',
  keyed: '(a INT, b INT, PRIMARY KEY (b, a))',
  defaulted: "(a VARCHAR DEFAULT 'x')",
  generated: '(a INT, b INT AS (a + 1))',
};

test('tables that are described all at once are as if each were asked for, until something changes', async () => {
  using folder = new Folder();
  const options = { path: folder.path('a.duckdb'), memory: 2 ** 27, spill: folder.path('spill'), log: silentLog };
  const file = new DuckDbFile(options);
  const session = await file.connect('write');
  try {
    for (const [name, columns] of Object.entries(TABLES)) await session.run(`CREATE TABLE "${name}" ${columns}`);
    const descriptions = new Descriptions(file);
    const describe = (name: string) => descriptions.of(session, { schema: 'main', name });
    async function describeEach() {
      const described = [];
      for (const name of [...Object.keys(TABLES), 'cased', 'absent']) described.push(await describe(name));
      return described;
    }

    const oneByOne = await describeEach();
    for (let count = 0; count < DESCRIBED_BEFORE_READING_ALL; count++) await describe('plain');
    expect(await describeEach()).toEqual(oneByOne);
    const { uses } = file;
    await describe('plain');
    expect(file.uses).toBe(uses);

    await session.run('ALTER TABLE plain RENAME z TO y');
    expect((await describe('plain'))?.columns[0]?.name).toBe('y');
  } finally {
    await session.close();
    file.close();
  }
});
