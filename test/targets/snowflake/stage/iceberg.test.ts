import { describe, expect, test } from 'vitest';
import type { Finding } from '../../../../src/core/finding.ts';
import { type Standin, startStandin } from '../../../standin/index.ts';
import { event, INT, insert, ROLL, remove, TEXT, update } from '../../../support/events.ts';
import { Rig, snowflakeProperties } from '../../../support/rig.ts';
import { evolvingScript, ICEBERG, LAKE, VOLUME } from './iceberg.ts';

async function lake() {
  const standin = await startStandin({ buckets: [LAKE] });
  await standin.query(VOLUME);
  return standin;
}

const rigOn = (standin: Standin, more = '') => new Rig(snowflakeProperties(standin.jdbcUrl) + ICEBERG + more);

async function typesOf(standin: Standin, table: string): Promise<unknown[]> {
  return (await standin.query(`DESCRIBE TABLE ${table}`)).map((column) => column['source iceberg type']);
}

async function check(rig: Rig): Promise<Finding[]> {
  const target = await rig.open();
  return (await target.check().finally(() => target.close())).filter(({ subject }) => subject === 'iceberg');
}

test.each([
  [2, ['timestamp', 'timestamptz', 'string', 'string'], '2026-01-02 03:04:05.123457', ['AT']],
  [3, ['timestamp_ns', 'timestamptz_ns', 'variant', 'variant'], '2026-01-02 03:04:05.123456789', []],
])('version %i holds every type, and what it must round is recorded', async (version, types, stamp, rounded) => {
  await using standin = await lake();
  await using rig = rigOn(standin, `firn.iceberg.version=${version}`);
  const table = rig.table('t', {
    id: INT,
    name: TEXT,
    ratio: { kind: 'float' },
    bytes: { kind: 'binary' },
    clock: { kind: 'time' },
    at: { kind: 'timestamp' },
    zoned: { kind: 'timestamptz' },
    doc: { kind: 'json' },
    list: { kind: 'array' },
  });
  const plain = ['9007199254740993', 'é', '0.1234567890123', '00ff', '01:02:03.000004'];
  await rig.run([
    [insert(table, '1', ...Array(8).fill(null)), ROLL],
    [
      update(
        table,
        ['1', ...Array(8).fill(null)],
        [...plain, '2026-01-02 03:04:05.123456789', '2026-01-02 03:00:00+02:00', '{"a":1}', '[1,2]'],
      ),
    ],
  ]);
  expect(await typesOf(standin, `${rig.name}.t`)).toEqual([
    'decimal(19,0)',
    'string',
    'double',
    'binary',
    'time',
    ...types,
  ]);
  expect(
    await rig.sql('SELECT id, name, ratio, bytes, clock, "AT", DATE_PART(EPOCH_SECOND, zoned), doc, list FROM @.t'),
  ).toEqual([[...plain, stamp, String(Date.UTC(2026, 0, 2, 1) / 1000), '{"a":1}', '[1,2]']]);
  expect((await rig.sql('SELECT COLUMN_NAME FROM @_REJECTS')).flat()).toEqual(rounded);
});

test("columns and names follow the source, while firn's own tables stay native", async () => {
  await using standin = await lake();
  await standin.query('CREATE CATALOG INTEGRATION polaris CATALOG_SOURCE = POLARIS ENABLED = TRUE');
  await using rig = rigOn(standin, 'firn.iceberg.catalogSync=polaris');
  await rig.run(evolvingScript(rig), { dropsColumns: true });
  expect(await rig.sql('SELECT * FROM @.renamed ORDER BY id')).toEqual([
    ['1', 'one', '7', null],
    ['3000000000', 'two', 'text', '1.5'],
  ]);
  expect(await standin.query('SHOW ICEBERG TABLES IN DATABASE db')).toMatchObject([
    {
      name: 'RENAMED',
      external_volume_name: 'LAKE',
      catalog_sync_name: 'POLARIS',
      base_location: expect.stringMatching(/^cdc\/shop\/DB\.T\w+\.T\./),
    },
  ]);
  await rig.run([]);
});

test('a changed base location or volume is refused before anything is written', async () => {
  await using standin = await lake();
  await standin.query(VOLUME.replace('lake', 'other'));
  await using first = rigOn(standin, 'firn.name=same');
  const script = [[insert(first.table('a', { id: INT }), '1')], [insert(first.table('b', { id: INT }), '1')]];
  await first.run(script.slice(0, 1));
  for (const change of ['icebergBaseLocation=cdc', 'icebergBaseLocation=cdc/shop2', 'icebergExternalVolume=other']) {
    await using moved = rigOn(standin, `firn.name=same\ngg.eventhandler.snowflake.${change}`);
    await expect(moved.run(script)).rejects.toMatchObject({ code: 'ICEBERG_MISMATCH', exit: 2 });
    expect(await check(moved)).toContainEqual(
      expect.objectContaining({ level: 'error', message: expect.stringMatching(/stored in LAKE\/cdc\/shop,/) }),
    );
  }
  expect(await first.columns('b')).toBeNull();
  await first.run(script);
  expect(await first.sql('SELECT id FROM @.b')).toEqual([['1']]);
});

describe('a table that was there before', () => {
  test('is refused if it is native', async () => {
    await using standin = await lake();
    await using rig = rigOn(standin);
    await standin.query('CREATE TABLE public.t (id INT)');
    const table = rig.table('t', { id: INT }, { schema: 'public' });
    await expect(rig.run([[insert(table, '1')]])).rejects.toMatchObject({ code: 'ICEBERG_MISMATCH' });
  });

  test('may be anywhere, and what its 32-bit columns cannot hold is recorded', async () => {
    await using standin = await lake();
    await using rig = rigOn(standin);
    await standin.query(
      `CREATE ICEBERG TABLE public.t (id LONG, n INT, f FLOAT) CATALOG = 'SNOWFLAKE' EXTERNAL_VOLUME = 'lake' BASE_LOCATION = 'elsewhere'`,
    );
    await standin.query('INSERT INTO public.t VALUES (5, 5, 5)');
    const table = rig.table(
      't',
      { id: INT, n: INT, f: { kind: 'float' } },
      { schema: 'public', target: { mode: 'softDelete' } },
    );
    const script = [
      [event('define', table), insert(table, '1', '3000000000', '0.1234567890123'), ROLL],
      [remove(table, '1', null, null)],
    ];
    await rig.run(script, { start: { kind: 'earliest' } });
    expect(await rig.sql('SELECT id, n, _FIRN_DELETED FROM public.t ORDER BY id')).toEqual([
      ['1', null, 'true'],
      ['5', '5', 'false'],
    ]);
    expect((await rig.sql('SELECT COLUMN_NAME FROM @_REJECTS ORDER BY 1')).flat()).toEqual(['F', 'N']);
  });
});

test.each([
  [VOLUME, '', [['ok', /can be written/]]],
  [VOLUME.replace('lake', 'other'), '', [['error', /does not exist/]]],
  [`${VOLUME} ALLOW_WRITES = FALSE`, '', [['error', /is read-only/]]],
  [VOLUME.replace('s3://lake', 's3://gone'), '', [['error', /writeResult: The specified bucket/]]],
  [
    VOLUME,
    'firn.iceberg.catalogSync=absent',
    [
      ['ok', /LAKE/],
      ['error', /catalog integration ABSENT does not exist/],
    ],
  ],
] as const)('check judges the volume (%#)', async (volume, more, expected) => {
  await using standin = await startStandin({ buckets: [LAKE] });
  await standin.query(volume);
  await using rig = rigOn(standin, more);
  expect(await check(rig)).toMatchObject(
    expected.map(([level, message]) => ({ level, message: expect.stringMatching(message) })),
  );
});
