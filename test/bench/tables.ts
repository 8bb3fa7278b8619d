import { copyFileSync, rmSync } from 'node:fs';
import { Sql } from '../support/postgres.ts';
import { CHANGES, measureFirn, printRatio, race, whole } from './measure.ts';
import { NAME, Site } from './support/backlog.ts';
import { firstRelease } from './support/first-release.ts';
import { createOrders, Workload } from './workload.ts';

const BUSY = 50;
const ROUNDS = Math.ceil(CHANGES / 5 / 100 / BUSY);
const TABLES = Number(process.env.FIRN_BENCH_TABLES ?? 3000);

/** Many tables from PostgreSQL into DuckDB: one change in each, and then many changes in a few of them. */
export default async function (): Promise<void> {
  await using many = await Site.open();
  const names = await createTables(many, TABLES);
  console.log(`  one insert into each of ${whole(TABLES)} tables`);
  await oneChangeInEach(many, names);

  await using few = await Site.open();
  await createTables(few, BUSY);
  await measureFirn(few.once);
  console.log(`  ${whole(ROUNDS * BUSY * 100)} changes to ${BUSY} tables`);
  await changesToFew(few, names.slice(0, BUSY));
  await changesToFew(many, names);
}

async function createTables(site: Site, count: number): Promise<string[]> {
  const names = Array.from({ length: count }, (_, index) => `t${index}`);
  await site.server.run(...names.map((name) => createOrders('postgres', name)));
  return names;
}

/** Each contender starts from a target that it has made itself. firn runs last, so the site is left with its target. */
async function oneChangeInEach(site: Site, names: readonly string[]): Promise<void> {
  const [earlier, current] = [await saveStart(site, 'earlier', firstRelease()), await saveStart(site, 'current')];
  // The workload's own ids are positive.
  const insert = (name: string, index: number) => `INSERT INTO ${name} VALUES (${-1 - index}, 7, 'new', 1, ${index}.25,
    '2026-01-01 10:00:00.123', 'customer.7@shop.example', 'Zermatt', false, md5('${name}'))`;
  await site.server.run(...names.map(insert));
  const checked = (rewind: () => Promise<void>, binary?: string) => async () => {
    await rewind();
    const measured = await measureFirn(site.once, binary);
    await compare(site, names);
    return measured;
  };
  const results = await race({ 'release 0.1.0': checked(earlier, firstRelease()), firn: checked(current) });
  printRatio(results, 'firn', 'release 0.1.0', 'cpuSeconds');
}

/** Makes the pipeline's first start. Returns the step that puts the slot and the target back to that point. */
async function saveStart(site: Site, label: string, binary?: string): Promise<() => Promise<void>> {
  await site.dropSlot();
  rmSync(site.target, { force: true });
  await measureFirn(site.once, binary);
  copyFileSync(site.target, `${site.target}.${label}`);
  await site.server.run(`SELECT pg_copy_logical_replication_slot('${NAME}', '${label}')`);
  return async () => {
    await site.dropSlot();
    await site.server.run(`SELECT pg_copy_logical_replication_slot('${label}', '${NAME}')`);
    copyFileSync(`${site.target}.${label}`, site.target);
  };
}

async function changesToFew(site: Site, names: readonly string[]): Promise<void> {
  const idle = await measureFirn(site.once);
  await using sql = await Sql.open(site.url);
  const busy = names.slice(0, BUSY).map((name) => ({ name, workload: new Workload() }));
  for (let round = 0; round < ROUNDS; round++) {
    await sql.run(...busy.map(({ name, workload }) => workload.sql('postgres', name)));
  }
  const { seconds, peakMb, logs } = await measureFirn(site.once);
  await compare(site, names.slice(0, BUSY));
  const statements = logs.reduce((sum, log) => sum + Number(log.statements ?? 0), 0);
  console.log(
    `  among ${whole(names.length)}: ${seconds.toFixed(1)} s, ${statements} statements, peak ${whole(peakMb)} MB; ` +
      `with no changes ${idle.seconds.toFixed(1)} s`,
  );
}

/** A query joins only so many tables, since both databases limit how deep a UNION may be. */
async function compare(site: Site, names: readonly string[], perQuery = 500): Promise<void> {
  for (let from = 0; from < names.length; from += perQuery) {
    const rows = names
      .slice(from, from + perQuery)
      .map((name, index) => `SELECT id + ${index * 2} AS id, amount FROM public.${name}`);
    await site.compare(`SELECT COUNT(*) AS n, SUM(id * amount) AS total FROM (${rows.join(' UNION ALL ')}) AS rows`);
  }
}
