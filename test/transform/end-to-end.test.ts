import { createHmac } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { firn, rowsOf } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { sample } from '../support/samples.ts';

type Row = Record<string, unknown>;

/** A pipeline from a GoldenGate JSON trail into DuckDB, run through the built binary. */
class Pipeline extends Folder {
  readonly config: string;
  #records = 0;

  constructor(...properties: string[]) {
    super();
    this.write('trail.json', '');
    this.config = this.write(
      'p.properties',
      ['firn.source=trail', 'firn.source.path=trail.json', ...properties].join('\n'),
    );
  }

  add(table: string, op_type: string, before: Row | null, after: Row | null): void {
    const pos = String(++this.#records).padStart(20, '0');
    const record = { table, op_type, op_ts: '2026-01-02 03:04:05.000006', pos, primary_keys: ['ID'], before, after };
    appendFileSync(this.path('trail.json'), `${JSON.stringify(record)}\n`);
  }

  async run(...options: string[]): Promise<string> {
    const { exit, stderr } = await firn(['run', '-c', this.config, '--once', ...options]);
    expect(exit, stderr).toBe(0);
    return stderr;
  }

  async rows(sql: string): Promise<string[]> {
    return (await rowsOf(this.config, sql)).map((row) => Object.values(row).map(String).join(' '));
  }
}

test('the example parameter file filters, computes, audits and soft-deletes', async () => {
  using p = new Pipeline(`firn.params=${resolve('config/replicat.prm')}`);
  const order = (ID: number, REGION: string, QTY = 3) => ({ ID, REGION, PRICE: 0.1, QTY });
  for (const row of [order(1, 'EU'), order(2, 'EU'), order(3, 'US'), order(4, 'US')])
    p.add('SHOP.ORDERS', 'I', null, row);
  for (const table of ['SHOP.CUSTOMERS', 'SHOP.PRICES', 'SHOP.TMP_X']) p.add(table, 'I', null, { ID: 1, NAME: 'a' });
  await p.run();
  p.add('SHOP.ORDERS', 'U', order(2, 'EU'), order(2, 'US'));
  p.add('SHOP.ORDERS', 'U', order(3, 'US'), { ID: 3, REGION: 'EU', QTY: 7 });
  p.add('SHOP.CUSTOMERS', 'D', { ID: 1 }, null);
  p.add('SHOP.PRICES', 'D', { ID: 1, NAME: 'a' }, null);
  await p.run();

  expect(
    await p.rows('SELECT id, quantity, total::DECIMAL(38,18) = quantity * 0.1 FROM sales.eu_orders ORDER BY id'),
  ).toEqual(['1 3 true', '3 7 true']);
  expect(await p.rows('SELECT * FROM sales.customers')).toEqual(['1 a 1']);
  expect(await p.rows('SELECT id, operation FROM audit.price_changes ORDER BY 2')).toEqual(['1 DELETE', '1 INSERT']);
  expect(
    await p.rows("SELECT lower(table_name) FROM information_schema.tables WHERE table_schema ILIKE 'sales' ORDER BY 1"),
  ).toEqual(['customers', 'eu_orders', 'prices']);
});

test('the lag recipe works on a real binary trail, beside a column that defaults to the current time', async () => {
  using p = new Pipeline(
    `firn.source.path=${sample('goldengate/tr000000000')}`,
    `firn.params=${resolve('config/lag.prm')}`,
  );
  await p.rows('CREATE SCHEMA qasource');
  await p.rows(
    'CREATE TABLE qasource.tcustmer (cust_code VARCHAR, name VARCHAR, optype VARCHAR, source_commit_ts TIMESTAMP, target_commit_ts TIMESTAMPTZ DEFAULT current_timestamp)',
  );
  await p.run();
  const lag =
    'SELECT count(*), count(name), count(*) FILTER (target_commit_ts > source_commit_ts) FROM qasource.tcustmer';
  expect(await p.rows(lag)).toEqual(['5 5 5']);
  expect(await p.rows('SELECT count(*), count(source_commit_ts), count(optype) FROM qasource.tcustord')).toEqual([
    '3 3 3',
  ]);
});

test('two MAPs share one target: one for live rows, one that flags deleted ones', async () => {
  using p = new Pipeline('firn.params=r.prm');
  const map = (flag: string) => `MAP s.t, TARGET dw.t, COLMAP (USEDEFAULTS, gone = '${flag}');`;
  p.write(
    'r.prm',
    [
      'ALLOWDUPTARGETMAP',
      'IGNORETRUNCATES',
      'IGNOREDELETES',
      map('N'),
      'IGNOREINSERTS',
      'IGNOREUPDATES',
      'GETDELETES',
      'UPDATEDELETES',
      map('Y'),
    ].join('\n'),
  );
  for (const ID of [1, 2]) {
    p.add('S.T', 'I', null, { ID, V: 'a' });
    p.add('S.T', 'D', { ID }, null);
  }
  p.add('S.T', 'I', null, { ID: 2, V: 'b' });
  p.add('S.T', 'T', null, null);
  await p.run();
  expect(await p.rows('SELECT * FROM dw.t ORDER BY id')).toEqual(['1 a Y', '2 b N']);
});

test('mode append logs changes in order across runs, and keeps missing apart from NULL', async () => {
  using p = new Pipeline('firn.mode=append');
  p.add('S.T', 'I', null, { ID: 1, A: 'a', B: 'b' });
  await p.run();
  p.add('S.T', 'U', { ID: 1 }, { ID: 2, A: null });
  p.add('S.T', 'T', null, null);
  await p.run();
  expect(
    await p.rows(
      'SELECT _firn_seq, _firn_op, id, a, b, _firn_partial, epoch_us(_firn_committed_at) % 1000 FROM s.t ORDER BY 1',
    ),
  ).toEqual([
    '1 c 1 a b null 6',
    '2 d 1 null null null 6',
    '3 c 2 null null {"present":["ID","A"],"origin":2} 6',
    '4 t null null null null 6',
  ]);
});

test('an excluded or hashed value reaches neither the target, nor its rejects, nor the log', async () => {
  const key = 'a long enough secret key';
  using p = new Pipeline(
    'firn.source.excludeColumns=s.t.ssn',
    'firn.hash.columns=s.t.mail',
    `firn.hash.key=${key}`,
    'firn.onBadRecord=record',
    'firn.targetTable={table}_v1',
    'firn.table.s.t.type.born=date',
  );
  p.add('S.T', 'I', null, { ID: 1, MAIL: 'SECRET-1', SSN: 'SECRET-2', BORN: '1990-01-02:00:00:00' });
  p.add('S.T', 'U', null, { ID: 9, MAIL: 'SECRET-3', SSN: 'SECRET-4' });
  p.add('S.T', 'SECRET-5', null, { ID: 2, SSN: 'SECRET-6' });
  const log = await p.run();
  expect(await p.rows('SELECT * FROM s.t_v1')).toEqual([
    `1 ${createHmac('sha256', key).update('SECRET-1').digest('hex')} 1990-01-02`,
  ]);
  const rejects = await p.rows('SELECT * FROM _firn.p_rejects');
  expect(rejects).toHaveLength(2);
  expect(
    [log, ...rejects, readFileSync(p.path('p.duckdb'), 'latin1')].some((text) => /SECRET-|secret key/.test(text)),
  ).toBe(false);
});

test('a change that a filter cannot decide stops firn after the transactions before it', async () => {
  using p = new Pipeline('firn.params=r.prm');
  p.write('r.prm', "MAP s.t, TARGET s.t, WHERE (region = 'EU');");
  p.add('S.T', 'I', null, { ID: 1, REGION: 'EU', V: 'a' });
  p.add('S.T', 'U', { ID: 2, REGION: 'US' }, { ID: 2, REGION: 'EU' });
  expect(await firn(['run', '-c', p.config, '--once'])).toMatchObject({
    exit: 3,
    stderr: expect.stringContaining('FILTER_UNDECIDED'),
  });
  expect(await p.rows('SELECT * FROM s.t')).toEqual(['1 EU a']);
});

test('firn check names every problem of a parameter file', async () => {
  using p = new Pipeline('firn.params=r.prm');
  p.write('r.prm', "SQLEXEC 'select 1'\nMAP a.b, TARGET c.d, COLMAP (x = @NOPE (y));");
  const { exit, stdout, stderr } = await firn(['check', '-c', p.config]);
  expect(exit).toBe(2);
  expect(stdout + stderr).toMatch(/line 1: SQLEXEC[\s\S]*line 2: @NOPE/);
});
