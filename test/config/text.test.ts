import { appendFileSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { silentLog } from '../../src/core/log.ts';
import { openTarget } from '../../src/operations/open.ts';
import { storedTargetTables } from '../../src/schema/schema-plan.ts';
import { quote } from '../../src/sql/engine.ts';
import { Daemon, Shop } from '../cli/service/daemon.ts';
import { debezium, lines } from '../sources/formats/records.ts';
import { startStandin } from '../standin/index.ts';
import { firn } from '../support/firn.ts';
import { inLongRun } from '../support/long.ts';
import { snowflakeProperties } from '../support/rig.ts';

const NAMES = ['__proto__', '../../up', `it's "a\\b\\' $1 $& $$ ? :x %s {0} --`, '<img src=x>\n\u001b[2J\u009b'];
const VALUES = [...NAMES, '\\', "'", '\\N', 'NULL', '', ' a ', '\\u0041', '*/', '\u202e𝄞'];

/** Every name is a schema, a table and a column, and every value is a key, which a later batch changes. */
function write(shop: Shop, op: 'c' | 'u'): void {
  const records = NAMES.flatMap((name) =>
    VALUES.map((id) => {
      const row = (key: string) => Object.fromEntries([['id', key], ...NAMES.map((column) => [column, id])]);
      const source = { schema: name, table: name };
      return op === 'c' ? debezium(op, null, row(id), source) : debezium(op, row(id), row(`${id}!`), source);
    }),
  );
  appendFileSync(shop.trail, lines(...records));
}

test.for(['Snowflake', ...inLongRun('DuckDB')])(
  'names and values stay text in %s and in all that firn shows',
  async (kind) => {
    await using standin = kind === 'Snowflake' ? await startStandin() : undefined;
    const properties = standin ? snowflakeProperties(standin.jdbcUrl) : '';
    using shop = new Shop(properties, 'firn.table.*.*.keys=id', 'firn.http.port=0', 'firn.log.level=debug');
    const count = NAMES.length * VALUES.length;
    write(shop, 'c');
    await using daemon = new Daemon(shop.config);
    await daemon.committed(count);
    write(shop, 'u');
    await daemon.committed(2 * count);

    const [[, metrics], [, page]] = [await daemon.get('metrics'), await daemon.get('')];
    const updates = metrics.split('\n').filter((line) => line.includes('operation="update"'));
    expect(updates.map((line) => /^firn_changes_total\{(?:\w+="(?:[^"\\]|\\.)*",?)+\} (\d+)$/.exec(line)?.[1])).toEqual(
      NAMES.map(() => String(VALUES.length)),
    );
    expect([/&#60;img src=x/i.test(page), /<img src=x/i.test(page)]).toEqual([true, false]);
    const { exit, stderr, logs } = await daemon.stop();
    expect([exit, logs.length]).toEqual([0, stderr.split('\n').length - 1]);

    const target = await openTarget(loadSettings(shop.config).settings, silentLog);
    try {
      const targetTables = storedTargetTables((await target.peek())?.checkpoint.state ?? new Map());
      expect(targetTables).toHaveLength(NAMES.length);
      for (const { name } of targetTables) {
        const { rows } = await target.query(`SELECT * FROM ${quote(name.schema)}.${quote(name.name)}`);
        expect(rows.toSorted()).toEqual(VALUES.map((value) => [`${value}!`, ...NAMES.map(() => value)]).sort());
      }
    } finally {
      await target.close();
    }
    const puts = standin?.statements.filter(({ sql }) => sql.startsWith('PUT')) ?? [];
    expect([puts.length > 0, puts.filter(({ sql }) => /proto|\.\.|img|\$/i.test(sql))]).toEqual([Boolean(standin), []]);
    expect(readdirSync(shop.folder.root).filter((name) => !/^(shop\.|dirdat$|firn-tmp$)/.test(name))).toEqual([]);
  },
);

test('no name can drive the terminal or forge a line in the reports on a trail', async () => {
  using shop = new Shop();
  const name = 'a\u001b[2J\u009b\ncommit';
  appendFileSync(shop.trail, lines(debezium('c', null, { [name]: name }, { table: name })));
  for (const command of ['dump', 'stats']) {
    const { stdout } = await firn(['trail', command, shop.trail]);
    expect(stdout).toContain('a\\u001b[2J\\u009b\\ncommit');
    expect(stdout).not.toMatch(/[^\P{Cc}\n]/u);
  }
});
