import { appendFileSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { eventually, FirnProcess, firn, rowsOf } from '../../../support/firn.ts';
import { Folder } from '../../../support/folder.ts';
import { sample } from '../../../support/samples.ts';
import { debezium, goldenGate, lines, withSchema } from '../../formats/records.ts';
import { allIn, BinaryWriter, PEOPLE, peopleFile, person } from './binary-writer.ts';

/** A pipeline from a trail into DuckDB, run through the binary. */
class Pipeline extends Folder {
  readonly config: string;

  constructor(path: string, ...properties: string[]) {
    super();
    const all = ['firn.source=trail', `firn.source.path=${path}`, ...properties];
    this.config = this.write('test.properties', all.join('\n'));
  }

  async once(exit = 0, ...options: string[]): Promise<string> {
    const outcome = await firn(['run', '-c', this.config, '--once', ...options]);
    expect(outcome.exit, outcome.stderr).toBe(exit);
    return outcome.stderr;
  }

  async rows(from: string): Promise<(string | null)[][]> {
    return (await rowsOf(this.config, `SELECT * FROM ${from} ORDER BY ALL`)).map(Object.values);
  }
}

test('a daemon follows a little-endian trail over a restart of Extract, and a gap then stops it', async () => {
  using pipeline = new Pipeline('dirdat/tr', 'gg.handler.snowflake.fileRollInterval=100ms');
  const writer = new BinaryWriter(allIn('LE'));
  const file = (sequence: number, ...records: Buffer[]) =>
    pipeline.write(
      `dirdat/tr00000000${sequence}`,
      Buffer.concat([writer.fileHeader(sequence), writer.table(PEOPLE), ...records]),
    );
  file(0, writer.insert(PEOPLE, [1n, 'kept']), writer.insert(PEOPLE, [2n, 'lost'], { place: 'first' }));
  await using daemon = new FirnProcess(['run', '-c', pipeline.config]);
  await eventually(async () => expect(await pipeline.rows('APP.PEOPLE')).toEqual([['1', 'kept']]));
  const second = file(1, writer.record(150, 0), writer.update(115, PEOPLE, [1n], [9n]));
  await eventually(async () => expect(await pipeline.rows('APP.PEOPLE')).toEqual([['9', 'kept']]));
  rmSync(second);
  expect(await daemon.exited).toMatchObject({ exit: 3, stderr: expect.stringContaining('TRAIL_GAP') });
});

test('an unsupported record stops firn after the transactions before it, or goes to the rejects', async () => {
  using pipeline = new Pipeline('tr000000000');
  const lob = new BinaryWriter().record(116, 1, Buffer.from('lob'), { place: 'last' });
  pipeline.write('tr000000000', peopleFile(0, person(1), person(2, { place: 'first' }), lob, person(3)));
  expect(await pipeline.once(3)).toContain('TRAIL_UNSUPPORTED');
  expect(await pipeline.rows('APP.PEOPLE')).toEqual([['1', 'person 1']]);
  appendFileSync(pipeline.config, '\nfirn.onBadRecord=record');
  await pipeline.once();
  expect(await pipeline.rows('APP.PEOPLE')).toHaveLength(3);
  expect((await pipeline.rows('_FIRN.test_REJECTS')).flat()).toContain(lob.toString('hex'));
});

test('untyped columns widen from run to run with no digit lost, and repeats change nothing', async () => {
  using pipeline = new Pipeline('a.json');
  const record = (pos: number, op: string, after: string) =>
    lines(goldenGate(op, { pos: String(pos).padStart(20, '0'), after: '?' })).replace('"?"', after);
  const first = record(1, 'I', '{"ID":1,"A":1,"B":1,"C":null}');
  const path = pipeline.write('a.json', first + record(2, 'U', '{"ID":1,"A":9007199254740993}'));
  await pipeline.once();
  appendFileSync(
    path,
    first + record(3, 'I', `{"ID":2,"A":${'9'.repeat(38)},"B":"x","C":0.123456789012345678,"D":true}`),
  );
  await pipeline.once();
  expect(await pipeline.rows('APP.T')).toEqual([
    ['1', '9007199254740993', '1', null, null],
    ['2', '9'.repeat(38), 'x', '0.123456789012345678', 'true'],
  ]);
});

test('a GoldenGate table with no real key keeps its equal rows, over a restart', async () => {
  using pipeline = new Pipeline('a.json');
  const [primary_keys, row] = [['A', 'B'], { A: 1, B: 'x' }];
  const path = pipeline.write('a.json', lines(goldenGate('I', { primary_keys, after: row })).repeat(3));
  await pipeline.once();
  appendFileSync(path, lines(goldenGate('D', { primary_keys, before: row })));
  await pipeline.once();
  expect(await pipeline.rows('APP.T')).toEqual([
    ['1', 'x'],
    ['1', 'x'],
  ]);
});

test("Debezium's placeholder never overwrites a value, not even in a key change", async () => {
  using pipeline = new Pipeline('a.json', 'firn.table.public.t.keys=id');
  const price = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };
  const fields = [
    { field: 'id', type: 'int32' },
    { field: 'body', type: 'string' },
    { field: 'price', ...price },
  ];
  const record = (lsn: number, op: string, before: object | null, after: object | null) =>
    withSchema(fields, debezium(op, before, after, { lsn, txId: lsn }));
  const body = '__debezium_unavailable_value';
  const path = pipeline.write(
    'a.json',
    lines(...[1, 5].map((id) => record(0, 'r', null, { id, body: 'large', price: null }))),
  );
  await pipeline.once();
  const deleting = (lsn: number, id: number) => [record(lsn, 'd', { id, body: '', price: null }, null), null];
  const update = record(1, 'u', null, { id: 1, body, price: 'AQ==' });
  appendFileSync(
    path,
    lines(update, ...deleting(2, 1), record(2, 'c', null, { id: 2, body, price: 'ew==' }), ...deleting(3, 5)),
  );
  await pipeline.once();
  expect(await pipeline.rows('public.t')).toEqual([['2', 'large', '1.23']]);
});

test("Paimon's record of every MySQL type arrives with no bad value", async () => {
  using pipeline = new Pipeline(sample('debezium/paimon/alltype-with-schema.txt'), 'firn.onBadValue=stop');
  await pipeline.once();
  const columns = '_fixed, _big_decimal, _datetime6, _time, hex(_varbin), _point.x';
  expect(await pipeline.rows(`(SELECT ${columns} FROM paimon_sync_table.all_types_table)`)).toEqual([
    [
      '123456789876543212345678987654321.110',
      '2222222222222222300000001111.1234567890',
      '2023-03-23 14:30:05.123456',
      '10:13:23',
      '6D6F7265206279746573',
      '1.0',
    ],
  ]);
});
