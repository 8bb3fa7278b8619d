import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../src/checkpoint/format.ts';
import type { SourceEvent } from '../../src/core/event.ts';
import { literal } from '../../src/targets/duckdb/dialect.ts';
import { changeFrom } from '../../src/targets/iceberg/change.ts';
import type { PendingBatch } from '../../src/targets/iceberg/checkpoint.ts';
import { INT, insert, TEXT, tableOf, update } from '../support/events.ts';
import { eventually } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { Rig } from '../support/rig.ts';
import { commitsTo, Front, refusal } from '../targets/iceberg/front.ts';
import { Lake, type Row, WAREHOUSE } from '../targets/iceberg/lake.ts';
import { FIRST, FORMATS, fixtureAt, migrationLog, migrationsFrom } from './fixture.ts';

const [TABLES, FILES] = ['tables.jsonl', 'files'];
const NAMES = ['app.items', 'app.visits', 'firn.shop_checkpoint', 'firn.shop_rejects'];
const [items, visits] = [tableOf('items', { id: INT, v: TEXT }), tableOf('visits', { n: INT }, { key: [] })];
const SCRIPT: SourceEvent[][] = [
  [insert(visits, '1'), insert(items, '1', 'a')],
  [insert(visits, '2'), update(items, null, ['1', 'b'])],
  [insert(visits, '3'), insert(items, '2', 'c')],
];

/** What firn defines of a table. Snapshots and manifests are Iceberg's, and are made anew. */
interface Frozen {
  readonly name: string;
  readonly uuid: string;
  readonly schema: object;
  readonly properties: Record<string, string>;
  readonly rows: Row[];
}

const rigOn = (properties: string) => new Rig(`${properties}firn.name=shop\n`);

async function definitionOf(lake: Lake, name: string): Promise<Omit<Frozen, 'rows'>> {
  type Whole = { 'table-uuid': string; schemas: object[]; properties?: Record<string, string> };
  const metadata = (await lake.metadata(name)) as unknown as Whole;
  const own = Object.entries(metadata.properties ?? {}).filter(([key]) => key.startsWith('firn.'));
  return {
    name,
    uuid: metadata['table-uuid'],
    schema: metadata.schemas.at(-1) ?? {},
    properties: Object.fromEntries(own),
  };
}

/** The checkpoint lists the second batch, which `visits` has and `items` lacks. */
async function write(path: string): Promise<void> {
  await using lake = await Lake.start();
  await using front = await Front.start(lake);
  await using rig = rigOn(front.properties());
  await rig.sql('CREATE SCHEMA app');
  await rig.sql("CREATE TABLE app.items (id BIGINT, v VARCHAR, note VARCHAR DEFAULT 'none')");
  await rig.run(SCRIPT.slice(0, 1));
  front.meddler = async (call, pass) => {
    if (!commitsTo(call, 'items')) return pass();
    await eventually(async () => expect((await lake.metadata('app.visits')).snapshots).toHaveLength(2));
    return refusal(403, 'ForbiddenException', 'refused');
  };
  await expect(rig.run(SCRIPT.slice(0, 2))).rejects.toThrow();

  using draft = new Folder();
  const tables: Frozen[] = [];
  for (const name of NAMES)
    tables.push({ ...(await definitionOf(lake, name)), rows: await rig.sql(`SELECT * FROM ${name} ORDER BY ALL`) });
  draft.write(TABLES, tables.map((table) => `${JSON.stringify(table)}\n`).join(''));
  const pending: PendingBatch = JSON.parse(String(await rig.sql('SELECT pending FROM firn.shop_checkpoint')));
  for (const { adds, deletes, victims } of pending.changes.map(changeFrom)) {
    for (const { file_path } of [...adds, ...deletes, ...victims]) {
      const key = file_path.replace(`s3://${WAREHOUSE}/`, '');
      draft.write(join(FILES, key), await lake.get(key));
    }
  }
  cpSync(draft.root, path, { recursive: true });
}

/** Puts the fixture into a live catalog, which gives the tables other UUIDs. */
async function transplant(lake: Lake, rig: Rig, path: string): Promise<void> {
  let text = readFileSync(join(path, TABLES), 'utf8').trimEnd();
  const tables = (): Frozen[] => text.split('\n').map((table) => JSON.parse(table));
  for (const { name, uuid, schema } of tables()) {
    const [namespace, table] = name.split('.');
    await rig.sql(`CREATE SCHEMA IF NOT EXISTS ${namespace}`);
    const url = `${lake.server.catalog}/v1/${WAREHOUSE}/namespaces/${namespace}/tables`;
    const answer = await fetch(url, { method: 'POST', body: JSON.stringify({ name: table, schema }) });
    expect(answer.ok, await answer.text()).toBe(true);
    text = text.replaceAll(uuid, (await definitionOf(lake, name)).uuid);
  }
  for (const { name, properties, rows } of tables()) {
    // A commit for each row, as each batch had one, gives the sequence numbers that the markers name.
    for (const row of rows)
      await rig.sql(`INSERT INTO ${name} VALUES (${row.map((value) => (value === null ? 'NULL' : literal(value)))})`);
    await lake.commit(name, { action: 'set-properties', updates: properties });
  }
  for (const key of readdirSync(join(path, FILES), { recursive: true, encoding: 'utf8' }))
    if (key.endsWith('.parquet')) await lake.put(key, readFileSync(join(path, FILES, key)));
}

describe('an Iceberg catalog', () => {
  for (const format of FORMATS)
    test(`goes on from ${format}, with a batch that one table has and another lacks`, async () => {
      const path = await fixtureAt(`${format}/iceberg`, write);
      await using lake = await Lake.start();
      await using rig = rigOn(lake.properties());
      await transplant(lake, rig, path);
      const rows = async (table: string) => (await rig.sql(`FROM app.${table}`)).map((row) => row.join('|')).sort();
      expect([await rows('items'), await rows('visits')]).toEqual([['1|a|none'], ['1', '2']]);

      // The first start ends at the commit that would migrate.
      await using front = await Front.start(lake);
      front.meddler = async (call, pass) =>
        commitsTo(call, 'shop_checkpoint') ? refusal(403, 'ForbiddenException', 'refused') : pass();
      await using refused = rigOn(front.properties());
      const log = migrationLog();
      await expect(refused.run(SCRIPT, { target: await refused.open(log) })).rejects.toThrow();
      expect(log.migrations).toEqual([]);

      await rig.run(SCRIPT, { target: await rig.open(log) });
      expect(log.migrations).toEqual(migrationsFrom(format));
      expect(await rig.sql('SELECT format_version FROM firn.shop_checkpoint')).toEqual([[`${FORMAT_VERSION}`]]);
      expect([await rows('items'), await rows('visits')]).toEqual([
        ['1|b|none', '2|c|none'],
        ['1', '2', '3'],
      ]);
    });

  test('whose checkpoint has a newer format is refused, and left as it is', async () => {
    await using lake = await Lake.start();
    await using rig = rigOn(lake.properties());
    await transplant(lake, rig, `${FIRST}/iceberg`);
    await rig.sql(`UPDATE firn.shop_checkpoint SET format_version = ${FORMAT_VERSION + 1}`);
    const look = () => Promise.all(NAMES.map((name) => lake.metadata(name)));
    const before = await look();
    await expect(rig.run(SCRIPT)).rejects.toMatchObject({ code: 'FORMAT_NEWER' });
    expect(await look()).toEqual(before);
  });
});
