import { expect } from 'vitest';
import { longTest } from '../../support/long.ts';
import type { MysqlServer } from '../../support/mysql.ts';
import { numbers, Pipeline } from './pipeline.ts';

/** Declarations that firn follows, each with a value and a wider form. */
const COLUMNS = [
  ['smallint NOT NULL DEFAULT -3', '7', 'bigint NOT NULL'],
  ['int unsigned', '4000000000', 'bigint DEFAULT 2'],
  ["varchar(5) CHARSET latin1 DEFAULT 'é'", "'€'", 'text CHARSET latin1'],
  ["enum('a', 'b') NOT NULL", "'b'", "enum('a', 'b', 'c') DEFAULT 'c'"],
  ["set('x', 'y') DEFAULT 'y,x'", "'y'", "set('x', 'y', 'z')"],
  ['decimal(5, 2) NOT NULL', '1.25', 'decimal(9, 2) DEFAULT 3'],
  ['year DEFAULT 1999', '2001', 'year'],
  ["time(3) DEFAULT '01:02:03.5'", "'-100:00:00'", 'time(3)'],
  ["datetime DEFAULT '2020-01-02 03:04:05'", "'2021-01-01'", 'datetime'],
] as const;

export function randomCases(server: () => MysqlServer): void {
  longTest('a table stays equal through random DDL and writes, also while it is being copied', async () => {
    let seed = 1;
    const below = (bound: number) => {
      seed = (seed * 48271) % 2147483647;
      return seed % bound;
    };
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync('CREATE TABLE t (id int PRIMARY KEY)', `INSERT INTO t SELECT n FROM ${numbers(3000)}`);
    const columns = new Map<string, (typeof COLUMNS)[number]>();
    const statement = (step: number): string => {
      const [name, kind] = [...columns][below(columns.size + 1)] ?? [];
      const [fresh, choice] = [`c${step}`, below(9)];
      const place = ['', 'FIRST', 'AFTER id'][below(3)];
      if (!name || !kind) {
        columns.set(fresh, COLUMNS[below(COLUMNS.length)] ?? COLUMNS[0]);
        return `ALTER TABLE t ADD ${fresh} ${columns.get(fresh)?.[0]} ${place}`;
      }
      if (choice < 2) columns.delete(name);
      if (choice === 0) return `ALTER TABLE t DROP ${name}`;
      if (choice === 1) {
        columns.set(fresh, kind);
        return `ALTER TABLE t CHANGE ${name} ${fresh} ${kind[2]} ${place}`;
      }
      if (choice === 2) return `SET binlog_row_image = ${['FULL', 'MINIMAL', 'NOBLOB'][below(3)]}`;
      if (choice === 3) return `DELETE FROM t WHERE id = ${below(3000)}`;
      if (choice < 6) return `INSERT IGNORE INTO t (id, ${name}) VALUES (${10_000 + step}, ${kind[1]})`;
      return `UPDATE t SET id = -id, ${name} = ${kind[1]} WHERE id % 97 = ${below(97)}`;
    };
    for (let round = 0; round < 5; round++) {
      {
        await using run = pipeline.start();
        const { copied } = await (await run.source()).resync(round % 2 ? ['t'] : []);
        for (let step = 0; step < 40; step++) await pipeline.sql.run(statement(round * 40 + step));
        await copied;
        expect(run.recopies.filter((line) => !line.includes('resync'))).toEqual([]);
      }
      expect((await pipeline.once()).recopies).toEqual([]);
      await pipeline.expectEqual('t');
    }
  });
}
