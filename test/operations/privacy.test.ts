import { createHmac } from 'node:crypto';
import { appendFileSync, copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readBlocks } from '../../src/batch/avro/reader.ts';
import { Run } from '../sources/mysql/pipeline.ts';
import { Pipeline, sharedServer } from '../sources/postgres/pipeline.ts';
import { type LoggedStatement, type Standin, startStandin } from '../standin/index.ts';
import { eventually, firn, rowsOf } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';

const KEY = 'a-key-of-at-least-thirty-two-characters';
const hash = (text: string) => createHmac('sha256', KEY).update(text).digest('hex');
/** Every protected value holds one of these: the first as text, the second as a number. */
const MARK = /SECRET|918273645/;

/** Runs firn in this process, to the end of the source. Resolves with the error that stopped it, if any. */
const once = (config: string, choices = {}) => new Run(config, { once: true, ...choices }).ended;
const lines = async (config: string, sql: string) =>
  (await rowsOf(config, sql)).map((row) => Object.values(row).map(String).join(' '));

/** The names of the target's tables and views, firn's own included, that hold a marked value. */
async function leaks(config: string, standin?: Standin): Promise<string[]> {
  const names = standin
    ? (await standin.query('SHOW TABLES')).map((row) => `"${row.schema_name}"."${row.name}"`)
    : await lines(config, "SELECT table_schema || '.' || table_name FROM information_schema.tables");
  expect(names.length).toBeGreaterThan(4);
  const found: string[] = [];
  for (const name of names) {
    const rows = await (standin?.query(`SELECT * FROM ${name}`) ?? rowsOf(config, `SELECT * FROM ${name}`));
    if (MARK.test(JSON.stringify(rows))) found.push(name.replaceAll('"', '').toLowerCase());
  }
  return found.sort();
}

describe('PostgreSQL', () => {
  const server = sharedServer(15);

  test.for(['DuckDB', 'Snowflake'])('a new rule leaves no clear value in any mode, on %s', async (kind) => {
    await using standin = kind === 'Snowflake' ? await startStandin() : undefined;
    await using p = await Pipeline.on(server());
    if (standin) p.writeTo(standin);
    const modes = ['history', 'softDelete', 'append'];
    p.set(Object.fromEntries(modes.map((mode) => [`firn.table.public.t_${mode.toLowerCase()}.mode`, mode])));
    const tables = ['t_merge', ...modes.map((mode) => `t_${mode.toLowerCase()}`)];
    for (const name of tables) {
      await p.sql.run(`CREATE TABLE ${name} (id int PRIMARY KEY, old_name text, mail text, bounds int[], note text);
        INSERT INTO ${name} SELECT n, 'SECRET', 'SECRET' || n, '[0:0]={918273645}', 'kept' FROM generate_series(1, 2) n`);
    }
    expect(await once(p.config)).toBeUndefined();
    await p.sql.run(
      ...tables.map((name) => `ALTER TABLE ${name} RENAME old_name TO ssn; DELETE FROM ${name} WHERE id = 2`),
    );
    expect(await once(p.config)).toBeUndefined();

    const rules = (scope: string) => ({
      'firn.source.excludeColumns': `${scope}.ssn, ${scope}.bounds`,
      'firn.hash.columns': `${scope}.mail`,
      'firn.hash.key': KEY,
    });
    p.set(rules('public.t_merge'));
    expect(await once(p.config)).toBeUndefined();
    const kept = ['public.t_append', 'public.t_history', 'public.t_softdelete'];
    expect(await leaks(p.config, standin)).toEqual(kept);

    p.set(rules('*.*'));
    expect(await once(p.config)).toMatchObject({
      code: 'CLEAR_VALUES_STORED',
      fix: expect.stringMatching(/firn run --erase-protected .* Time Travel/),
    });
    expect(await leaks(p.config, standin)).toEqual(kept);
    // The erasure is cut short, and the next start finishes it without being asked again.
    standin?.faults.add({ match: /^UPDATE .*T_HISTORY.* = NULL/, action: 'fail', code: '003001' });
    const erasing = await p.firn('run', '--once', '--erase-protected');
    expect(erasing.exit, erasing.stderr).toBe(standin ? 2 : 0);
    await p.sql.run(...tables.map((name) => `INSERT INTO ${name} VALUES (3, 'SECRET', 'SECRET3', NULL, 'new')`));
    expect(await once(p.config)).toBeUndefined();

    expect(await leaks(p.config, standin)).toEqual([]);
    expect(await lines(p.config, 'SELECT id, mail, note FROM public.t_merge ORDER BY id')).toEqual([
      `1 ${hash('SECRET1')} kept`,
      `3 ${hash('SECRET3')} new`,
    ]);
    expect(await lines(p.config, 'SELECT id, mail, note FROM public.t_history ORDER BY id, _FIRN_VALID_FROM')).toEqual([
      '1 null kept',
      `1 ${hash('SECRET1')} kept`,
      '2 null kept',
      `3 ${hash('SECRET3')} new`,
    ]);
  });

  test('verify shows no clear value between a new rule and the run that applies it', async () => {
    await using p = await Pipeline.on(server());
    await p.sql.run("CREATE TABLE t (id int PRIMARY KEY, mail text); INSERT INTO t VALUES (1, 'SECRET')");
    expect(await once(p.config)).toBeUndefined();
    p.set({ 'firn.hash.columns': 't.mail', 'firn.hash.key': KEY });
    const early = await p.firn('verify');
    expect(early.stdout + early.stderr).not.toMatch(MARK);
    expect(early).toMatchObject({ exit: 1, stdout: expect.stringContaining('newly protected column') });
    expect(await once(p.config)).toBeUndefined();
    expect((await p.firn('verify')).exit).toBe(0);
  });

  test('hashed values that need a raw column stay distinct, and stay secret', async () => {
    await using p = await Pipeline.on(server());
    p.set({ 'firn.hash.columns': 't.codes', 'firn.hash.key': KEY });
    await p.sql.run(`CREATE TABLE t (id int PRIMARY KEY, codes int[]);
      INSERT INTO t VALUES (1, '{918273645}'), (2, '[0:0]={918273645}')`);
    expect(await once(p.config)).toBeUndefined();
    await p.sql.run("INSERT INTO t VALUES (3, '[5:5]={918273645}')");
    expect(await once(p.config)).toBeUndefined();
    expect(await lines(p.config, 'SELECT codes_FIRN_RAW FROM public.t ORDER BY id')).toEqual([
      'null',
      hash('[0:0]={918273645}'),
      hash('[5:5]={918273645}'),
    ]);
    expect(await leaks(p.config)).toEqual([]);
    expect((await p.firn('verify')).exit).toBe(0);
  });

  test('rejects are erased under the names that their table and column had then', async () => {
    await using p = await Pipeline.on(server());
    p.set({ 'firn.onBadValue': 'record' });
    await p.sql.run("CREATE TABLE t (id int PRIMARY KEY, v int[]); INSERT INTO t VALUES (1, '[0:0]={918273645}')");
    expect(await once(p.config)).toBeUndefined();
    await p.sql.run('ALTER TABLE t RENAME v TO codes; ALTER TABLE t RENAME TO people; INSERT INTO people VALUES (2)');
    expect(await once(p.config)).toBeUndefined();
    expect(await leaks(p.config)).toEqual([`_firn.${p.database}_rejects`, 'public.people']);
    p.set({ 'firn.source.excludeColumns': 'people.codes' });
    expect(await once(p.config)).toBeUndefined();
    expect(await leaks(p.config)).toEqual([]);
  });

  test('a column that is renamed as it gets its rule is erased too', async () => {
    await using p = await Pipeline.on(server());
    await p.sql.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'SECRET')");
    expect(await once(p.config)).toBeUndefined();
    await p.sql.run('ALTER TABLE t RENAME v TO ssn');
    p.set({ 'firn.source.excludeColumns': '*.*.ssn' });
    expect([undefined, 'CLEAR_VALUES_STORED']).toContain((await once(p.config))?.code);
    expect(await once(p.config, { eraseProtected: true })).toBeUndefined();
    expect(await leaks(p.config)).toEqual([]);
  });

  test('with no record of the rules, the rows tell; and a hashed key costs the old versions', async () => {
    await using p = await Pipeline.on(server());
    p.set({ 'firn.mode': 'history', 'firn.hash.columns': 't.mail', 'firn.hash.key': KEY });
    await p.sql.run("CREATE TABLE t (id text PRIMARY KEY, mail text); INSERT INTO t VALUES ('SECRET', 'SECRET')");
    const forget = () => rowsOf(p.config, `DELETE FROM _firn.${p.database}_state WHERE name LIKE 'privacy:%'`);
    expect(await once(p.config)).toBeUndefined();
    await forget();
    expect(await once(p.config)).toBeUndefined();
    await forget();
    p.set({ 'firn.hash.columns': 't.mail, t.id' });
    expect((await once(p.config))?.message).toMatch(/clear values of id \(now hashed\), .* deletes every row$/);
    expect(await once(p.config, { eraseProtected: true })).toBeUndefined();
    expect(await lines(p.config, 'SELECT id, mail FROM public.t')).toEqual([`${hash('SECRET')} ${hash('SECRET')}`]);
    expect(await leaks(p.config)).toEqual([]);
  });

  test('a rule that protects nothing, or loses its column, stops firn before a row is sent', async () => {
    await using p = await Pipeline.on(server());
    await p.sql.run(`CREATE TABLE people (id int PRIMARY KEY, tax_number text, pin text);
      INSERT INTO people VALUES (1, 'SECRET', 'SECRET')`);
    const refusal = async () => {
      const error = await once(p.config);
      expect([error?.code, await leaks(p.config)]).toEqual(['MAPPING_MISMATCH', []]);
      return `${error?.message}. ${error?.fix}`;
    };
    for (const [rule, said] of [
      ['public.customers.tax_number', /has no such table/],
      ['*.*.taxnumber', /has no such column. Did you mean tax_number/],
      ['*.*.passport*', /has no such column/],
    ] as const) {
      p.set({ 'firn.source.excludeColumns': rule });
      expect(await refusal()).toMatch(said);
    }
    const map = (except: string, masked: string) =>
      p.folder.write(
        'r.prm',
        `MAP public.*, TARGET *.*, COLSEXCEPT (${except}), COLMAP (USEDEFAULTS, ${masked} = '*');`,
      );
    p.set({ 'firn.source.excludeColumns': '', 'firn.params': 'r.prm' });
    map('social', 'pin');
    expect(await refusal()).toMatch(/COLSEXCEPT names social, but the source has no such column/);
    map('tax_number', 'pin');
    expect(await once(p.config)).toBeUndefined();

    await p.sql.run("ALTER TABLE people RENAME tax_number TO tin; INSERT INTO people VALUES (2, 'SECRET', 'SECRET')");
    expect(await refusal()).toMatch(/people.tax_number is now public.people.tin/);
    map('tin', 'pin');
    await p.sql.run("ALTER TABLE people RENAME pin TO code; INSERT INTO people VALUES (3, 'SECRET', 'SECRET')");
    expect(await refusal()).toMatch(/people.pin is now public.people.code/);
    map('tin', 'code');
    expect(await once(p.config)).toBeUndefined();
    expect(await lines(p.config, 'SELECT id, code FROM public.people ORDER BY id')).toEqual(['1 *', '2 *', '3 *']);
    expect(await leaks(p.config)).toEqual([]);
  });

  test('no table, staged file, log line, metric, page or command shows a protected value after any fault', async () => {
    using uploads = new Folder();
    // A staged file is removed after its batch, so each is copied as it is uploaded.
    const keepUploads = ({ sql, queryId }: LoggedStatement) => {
      const path = /^PUT '?file:\/\/([^' ]+)/.exec(sql)?.[1];
      const files = path ? readdirSync(dirname(path)).filter((name) => name.endsWith('.avro')) : [];
      for (const name of files) copyFileSync(join(dirname(path ?? ''), name), uploads.path(`${queryId}-${name}`));
    };
    await using standin = await startStandin({ onStatement: keepUploads });
    await using p = await Pipeline.on(server());
    p.writeTo(standin);
    p.set({
      'firn.source.excludeColumns': '*.*.ssn',
      'firn.hash.columns': '*.*.mail, *.*.amount',
      'firn.hash.key': KEY,
      'firn.http.port': 0,
      'firn.log.level': 'debug',
      'firn.table.public.twins.keys': 'mail',
      'gg.eventhandler.snowflake.connectionRetryIntervalSeconds': 1,
    });
    const row = (id: number, n = '1') => `(${id}, 'SECRET', 'SECRET', '[0:0]={918273645}', '${n}')`;
    const columns = '(id int PRIMARY KEY, ssn text, mail text, amount int[], n numeric)';
    // The copy of `twins` has one key twice, which blocks it with a reason that quotes the key.
    await p.sql.run(
      `CREATE TABLE t ${columns}; CREATE TABLE twins ${columns}; INSERT INTO twins VALUES ${row(1)}, ${row(2)}`,
    );
    const seen: string[] = [];
    const scratch = p.folder.path('.');
    const search = async () => {
      expect(await leaks(p.config, standin)).toEqual([]);
      seen.push(...standin.statements.map(({ sql }) => sql), ...filesUnder(scratch));
    };
    await using daemon = p.start();
    const faults = [
      { match: /^COPY INTO/, action: 'fail', code: '000603' },
      { match: /^(MERGE|INSERT) INTO .*"T" /, action: 'kill-session' },
    ] as const;
    for (const [id, fault] of [undefined, ...faults].entries()) {
      if (fault) standin.faults.add(fault);
      await p.sql.run(`INSERT INTO t VALUES ${row(id, 'NaN')}`);
      await p.becomesEqual('t', 'id');
      await search();
    }
    await standin.query("UPDATE public.t SET mail = 'changed by hand' WHERE id = 0");
    const url = await eventually(() => String(daemon.logs.find(({ url }) => url)?.url ?? expect.unreachable()));
    for (const path of ['/', '/metrics']) seen.push(await (await fetch(new URL(path, url))).text());
    seen.push((await daemon.stop()).stderr);
    for (const command of [
      ['status', '--json'],
      ['verify', 'public.t'],
      ['rejects', 'list'],
    ]) {
      const { stdout, stderr } = await firn([...command, '-c', p.config]);
      seen.push(stdout, stderr);
    }
    await search();
    const staged: string[] = [];
    for (const name of readdirSync(uploads.root)) {
      for await (const { cells } of readBlocks(uploads.path(name))) staged.push(Buffer.from(cells).toString('latin1'));
    }
    expect(staged.join()).toContain(hash('SECRET'));
    seen.push(...staged);
    const everything = seen.join('\n');
    expect(everything).toMatch(/KEY_COLLISION/);
    expect(everything).toMatch(/firn_table_state/);
    expect(everything).toContain(hash('SECRET'));
    expect(everything).not.toMatch(MARK);
  });
});

function filesUnder(folder: string): string[] {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.flatMap(({ parentPath, name }) => {
    try {
      return readFileSync(join(parentPath, name), 'latin1');
    } catch {
      // firn has removed it meanwhile.
      return [];
    }
  });
}

test("a trail's rows and rejects are erased only on command, and a COLMAP mask keeps a bad record's text out", async () => {
  using folder = new Folder();
  const properties = 'firn.source=trail\nfirn.source.path=t.jsonl\nfirn.onBadRecord=record\nfirn.params=r.prm';
  const config = folder.write('p.properties', properties);
  const map = (options: string) => folder.write('r.prm', `MAP S.*, TARGET *.*${options};`);
  let position = 0;
  const add = (op_type: string, ID: number, rest: object = { SSN: 'SECRET', N: 1 }) => {
    const pos = String(++position).padStart(20, '0');
    const record = { table: 'S.T', op_type, op_ts: '2025-01-01 00:00:00', pos, primary_keys: ['ID'] };
    appendFileSync(folder.path('t.jsonl'), `${JSON.stringify({ ...record, after: { ID, ...rest } })}\n`);
  };
  add('I', 1);
  add('U', 9, { SSN: 'SECRET' });
  add('?', 2);
  map(', COLSEXCEPT (SSM)');
  expect(await once(config)).toMatchObject({ code: 'MAPPING_MISMATCH', message: expect.stringContaining('S.T.SSN?') });
  map('');
  expect(await once(config)).toBeUndefined();
  expect(await leaks(config)).toEqual(['_firn.p_rejects', 's.t']);

  map(", COLMAP (USEDEFAULTS, SSN = 'hidden')");
  expect(await once(config)).toMatchObject({ code: 'CLEAR_VALUES_STORED' });
  add('I', 3);
  add('?', 4);
  const { exit, stderr } = await firn(['run', '--once', '--erase-protected', '-c', config]);
  expect([exit, stderr]).toEqual([0, expect.not.stringMatching(MARK)]);
  expect(await leaks(config)).toEqual([]);
  expect(await lines(config, 'SELECT * FROM s.t ORDER BY id')).toEqual(['1 null 1', '3 hidden 1']);
  expect(await lines(config, 'SELECT count(*) FROM _firn.p_rejects')).toEqual(['3']);

  map(", COLMAP (USEDEFAULTS, SSN = 'hidden', N = @COMPUTE(N * 2))");
  add('I', 5);
  expect((await once(config))?.fix).toContain('--accept-schema-change');
  expect(await once(config, { acceptSchemaChange: true })).toBeUndefined();
  expect(await once(config)).toBeUndefined();
  expect(await lines(config, 'SELECT id, CAST(n AS INT) FROM s.t ORDER BY id')).toEqual(['1 1', '3 1', '5 2']);
});

test('rules find the values that an existing table holds under another spelling, once', async () => {
  using folder = new Folder();
  const properties = `firn.source=trail\nfirn.source.path=t.jsonl\nfirn.params=r.prm\nfirn.hash.key=${KEY}
    firn.source.excludeColumns=*.unit-price, /.*Tax[a-z]+/, ssn, salary\nfirn.hash.columns=*.e-mail`;
  const config = folder.write('p.properties', properties);
  folder.write('r.prm', 'COLMATCH PREFIX P_\nMAP S.*, TARGET *.*, COLSEXCEPT (OWN);');
  const add = (table: string, ID: number) => {
    const after = { ID, 'unit-price': 1, TaxCode: 1, ssn: 1, salary: 1, 'e-mail': 'a', OWN: 1 };
    const record = { table, op_type: 'I', op_ts: '2025-01-01 00:00:00', primary_keys: ['ID'], after };
    appendFileSync(folder.path('t.jsonl'), `${JSON.stringify(record)}\n`);
  };
  const names = ['UNIT_PRICE', 'UNIT_PRICE_FIRN_RAW', 'TAX_CODE', 'P_SSN', 'E_MAIL'];
  await rowsOf(
    config,
    `CREATE SCHEMA s; CREATE TABLE s.empty (ID INT, SALARY INT NOT NULL DEFAULT 0);
    CREATE TABLE s.t (ID INT, OWN TEXT, UNIT TEXT, SALARY INT DEFAULT 0, ${names.map((name) => `${name} TEXT`)});
    INSERT INTO s.t VALUES (1, 'kept', 'kept', 918273645, ${names.map(() => "'SECRET'")})`,
  );
  const start = { start: { kind: 'earliest' } };
  add('S.EMPTY', 1);
  add('S.T', 2);
  expect((await once(config, start))?.code).toBe('CLEAR_VALUES_STORED');
  expect((await once(config, start))?.code).toBe('CLEAR_VALUES_STORED');
  expect(await once(config, { ...start, eraseProtected: true })).toBeUndefined();
  expect(await leaks(config)).toEqual([]);
  add('S.T', 3);
  for (const _ of [1, 2]) expect(await once(config, start)).toBeUndefined();
  expect(await lines(config, 'SELECT id, own, unit, salary FROM s.t WHERE id <> 2 ORDER BY id')).toEqual([
    '1 kept kept null',
    '3 null null 0',
  ]);
});
