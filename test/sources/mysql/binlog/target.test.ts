import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { IS_LONG_RUN } from '../../../support/long.ts';
import { sample } from '../../../support/samples.ts';
import { KINDS, Pipeline, sharedServer } from '../pipeline.ts';
import { specimenTable } from './specimens.ts';

const LAX = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'";
/** Types whose values the target spells as firn does. */
const SPELLED_ALIKE = /int\b|^bit|^year|char|text|^enum|^set|^time\(|binary|blob|^uuid|^inet|^point|^geom/;

describe.each(KINDS.filter((kind) => IS_LONG_RUN || kind === 'mariadb'))('from %s to the target', (kind) => {
  const server = sharedServer(kind);

  test('values of every type are the same whether copied or streamed, and so are the rejects', async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({ 'firn.onBadValue': 'record' });
    const count = IS_LONG_RUN ? 200 : 40;
    const [copied, streamed] = [specimenTable(kind, 'copied', count, 5), specimenTable(kind, 'streamed', count, 5)];
    await pipeline.sync(LAX, copied.create, streamed.create, copied.insert);
    expect((await pipeline.sync(streamed.insert)).recopies).toEqual([]);

    const rows = await pipeline.target('SELECT * FROM @.copied ORDER BY id');
    expect(await pipeline.target('SELECT * FROM @.streamed ORDER BY id')).toEqual(rows);
    expect(rows).toHaveLength(count);
    const rejects = await pipeline.target(`SELECT COLUMN_NAME AS name, ORIGINAL AS original, count(*) AS n
      FROM _FIRN.${pipeline.database}_replica_REJECTS GROUP BY 1, 2`);
    const rejected = new Set(rejects.map(({ name, original }) => `${name} ${original}`));
    expect(
      rejects.filter(({ n, original }) => Number(n) % 2 !== 0 || !/^\d{4}-\d\d-\d\d/.test(String(original))),
    ).toEqual([]);
    for (const [index, row] of copied.rows.entries()) {
      for (const [column, [, text]] of row.entries()) {
        const [type = '', value] = [copied.types[column], rows[index]?.[column ? `c${column}` : 'id']];
        if (value === null && text !== null) expect(rejected, type).toContain(`c${column} ${text}`);
        else if (text !== undefined && SPELLED_ALIKE.test(type)) expect(value, type).toBe(text);
      }
    }
    if (!IS_LONG_RUN) return;
    // The values that were made NULL are differences, until a repair brings them.
    expect((await pipeline.firn('verify')).exit).toBe(4);
    pipeline.set({ 'firn.onBadValue': 'keep' });
    await pipeline.firn('verify', '--repair');
    const verified = await pipeline.firn('verify');
    expect(verified.exit, verified.stdout + verified.stderr).toBe(0);
  });

  test.runIf(IS_LONG_RUN)('Chinook equals its source whether copied or streamed', async () => {
    const script = readFileSync(sample('chinook/Chinook_MySql.sql'), 'utf8');
    const [schema, data] = [script.indexOf('CREATE TABLE'), script.indexOf('INSERT INTO')];
    for (const path of ['copy', 'stream']) {
      await using pipeline = await Pipeline.on(server());
      await pipeline.sql.run(script.slice(schema, data));
      if (path === 'stream') await pipeline.once();
      expect((await pipeline.sync(script.slice(data))).recopies).toEqual([]);
      const tables = (await pipeline.sql.run('SHOW TABLES')).flatMap((row) => Object.values(row));
      expect(tables).toHaveLength(11);
      for (const table of tables) await pipeline.expectEqual(String(table));
    }
  });
});
