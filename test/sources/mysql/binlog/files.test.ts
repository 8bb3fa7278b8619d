import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { addressOf } from '../../../../src/sources/mysql/binlog/address.ts';
import { ByteReader } from '../../../../src/sources/mysql/binlog/byte-reader.ts';
import { Charsets } from '../../../../src/sources/mysql/binlog/charsets.ts';
import { GtidSet } from '../../../../src/sources/mysql/binlog/gtid.ts';
import { readJson } from '../../../../src/sources/mysql/binlog/json.ts';
import { IS_LONG_RUN } from '../../../support/long.ts';
import { sample } from '../../../support/samples.ts';
import { fuzz, resealed } from './damage.ts';
import { definitionsOf } from './metadata.ts';
import { changesOf, decodeAll, type Logged, rowsOf, split } from './tap.ts';

const charsets = new Charsets(async () =>
  ['45', '46', '224', '255'].map((ID) => ({ ID, CHARACTER_SET_NAME: 'utf8mb4' })),
);
const _ = undefined;

/** Of the logs that do not describe their columns. */
const TYPES: Record<string, string[]> = {
  'binlog_transaction_with_GTID_TAG.000001': ['int', 'int', 'decimal(10,2)'],
  'json.binlog.000001': ['int', 'json', 'varchar(100)', 'int'],
  'minimal_row_metadata.000001': ['int', 'blob', 'char(2)', 'int', 'int unsigned'],
  'time_issue.000001': ['time'],
  'transaction_compression.000001': ['int'],
};

const logOf = (name: string) => split(readFileSync(sample(`mysql-binlog/${name}`)));

async function read(name: string, log: Buffer[]): Promise<Logged[]> {
  const given = TYPES[name]?.map((type) => ({ name: 'c', type, charset: type.includes('char') ? 'utf8mb4' : null }));
  const changes: Logged[] = [];
  for (const event of rowsOf(await decodeAll(log))) {
    changes.push(...(await changesOf([event], given ?? (await definitionsOf(event.map, charsets)) ?? [], charsets)));
  }
  return changes;
}

describe('logs that other servers wrote', () => {
  test.for<[string, number, Logged | undefined]>([
    ['binlog-invisible-columns.000001', 3, { after: ['1', '2', '-3', '4', '05', '6000000000'] }],
    ['binlog_transaction_previous_GTID_no_tag.000001', 0, _],
    ['binlog_transaction_with_GTID_TAG.000001', 1, { after: ['3', '100', '250.00'] }],
    ['json-opaque.binlog', 8, { after: ['{"c": "87:31:46.654321"}'] }],
    ['mariadb-bin.000001', 2, { after: ['62', 'foo', 'JSON', '7b22666f6f223a317d', '2022-04-20 22:18:04+00:00'] }],
    ['minimal_row_metadata.000001', 1, { after: ['1', _, 'a', _, '3230202323'] }],
    ['mysql-enum-string-set.000001', 3, { before: ['field1', 'field_2', 'variant2', 'two,four', expect.any(String)] }],
    ['mysql_type_bit.000001', 1, { after: ['4', 'foo', '32'] }],
    ['time_issue.000001', 1, { after: ['-507:48:27'] }],
    ['transaction_compression.000001', 1, { after: ['1'] }],
    ['vector.binlog', 10, { after: ['2', '[1.01,-1.01]', 'bar', '[42,43,44,45]'] }],
  ])('%s decodes', async ([name, count, change]) => {
    const changes = await read(name, logOf(name));
    expect(changes).toHaveLength(count);
    if (change) expect(changes).toContainEqual(change);
  });

  test('json.binlog.000001 decodes up to its differences, which have no value before them', async () => {
    const name = 'json.binlog.000001';
    const log = logOf(name);
    const whole = await read(
      name,
      log.filter((event) => event[4] !== 39),
    );
    expect(whole.at(-1)?.after).toEqual(['6', '{"age": 41, "data": "zzzzzzzzzz", "name": "Pete"}', 'Pete', '41']);
    await expect(read(name, log)).rejects.toMatchObject({ code: 'BINLOG_PARTIAL_JSON' });
  });

  test('tagged GTIDs are read', async () => {
    const [, previous, gtid] = await decodeAll(logOf('binlog_transaction_with_GTID_TAG.000001'));
    expect(previous).toMatchObject({ gtids: '55778904-0299-11f1-b1b8-4ef0c4956feb:1-13:mytag:1-2' });
    expect(gtid).toMatchObject({ gtid: '55778904-0299-11f1-b1b8-4ef0c4956feb:mytag:3', committed: 1770368687207196 });
  });

  test('a changed bit anywhere fails a checksum', async () => {
    const log = logOf('time_issue.000001');
    for (const [index, event] of log.entries()) {
      for (let at = 0; at < event.length; at++) {
        const damaged = Buffer.from(event);
        damaged[at] = (event[at] as number) ^ 0x10;
        await expect(decodeAll(log.with(index, damaged))).rejects.toMatchObject({ exit: 3 });
      }
    }
  });

  test('an unknown event stops firn at its place, unless the server marks it as safe to ignore', async () => {
    const log = logOf('time_issue.000001');
    const event = Buffer.from(log[1] as Buffer)
      .fill(99, 4, 5)
      .fill(0, 17, 19);
    const withIt = () => decodeAll(log.with(1, resealed(event)));
    await expect(withIt()).rejects.toMatchObject({ code: 'BINLOG_UNKNOWN', place: 'file, offset 126' });
    event[17] = 0x80;
    expect((await withIt())[1]?.kind).toBe('other');
  });

  test('a heartbeat moves the offset only within the file that it names', async () => {
    const event = (type: number, end: number, body: string) => {
      const bytes = Buffer.concat([Buffer.alloc(19), Buffer.from(body), Buffer.alloc(4)]).fill(type, 4, 5);
      bytes.writeUInt32LE(end, 13);
      return resealed(bytes);
    };
    const rotate = event(4, 9000, `\x04${'\0'.repeat(7)}log.000043`);
    const events = await decodeAll([rotate, event(27, 9000, 'log.000042'), event(27, 300, 'log.000043')]);
    expect(events.map(({ file, end }) => `${file}:${end}`)).toEqual(['log.000043:4', 'log.000043:4', 'log.000043:300']);
  });

  test('offsets go on past 4 GB', async () => {
    const [format, event] = logOf('time_issue.000001') as [Buffer, Buffer];
    const ends = [2 ** 31, 2 ** 32 - 10, 2 ** 32 + 21, 2 ** 32 + 52];
    const events = ends.map((end) => {
      const copy = Buffer.from(event);
      copy.writeUInt32LE(end % 2 ** 32, 13);
      return resealed(copy);
    });
    expect((await decodeAll([format, ...events])).slice(1).map(({ end }) => end)).toEqual(ends);
  });

  test('damage gives a coded error or a row, and nothing else', async () => {
    const codes = new Set<string>();
    for (const name of readdirSync(sample('mysql-binlog')).filter((each) => !each.startsWith('LICENSE'))) {
      const outcomes = await fuzz(logOf(name), IS_LONG_RUN ? 1500 : 75, (log) => read(name, log));
      for (const code of Object.keys(outcomes)) codes.add(code);
    }
    expect([...codes]).toEqual(expect.arrayContaining(['read', 'BINLOG_CORRUPT', 'BINLOG_UNKNOWN', 'BINLOG_MISMATCH']));
  });
});

test('JSON whose arrays share their elements is refused, not expanded', () => {
  let array = Buffer.from([0, 0, 4, 0]);
  for (let depth = 0; depth < 60; depth++) {
    array = Buffer.concat([Buffer.from([2, 0, 0, 0, 2, 10, 0, 2, 10, 0]), array]);
    array.writeUInt16LE(array.length, 2);
  }
  expect(() => readJson(new ByteReader(Buffer.concat([Buffer.from([2]), array])))).toThrow('malformed');
});

describe('a GTID set', () => {
  const [A, B] = ['a', 'b'].map((digit) => '00000000-0000-0000-0000-00000000000'.concat(digit)) as [string, string];

  test('holds exactly what was added, through its text and its bytes', () => {
    const gtid = fc
      .tuple(fc.constantFrom(A, B, `${A}:tag`), fc.integer({ min: 1, max: 12 }))
      .map((parts) => parts.join(':'));
    const property = fc.property(
      fc.array(gtid, { maxLength: 40 }),
      fc.array(gtid, { maxLength: 3 }),
      (added, others) => {
        const set = GtidSet.parse('mysql', '');
        for (const each of added) set.add(each);
        const reread = GtidSet.decode(new ByteReader(GtidSet.parse('mysql', String(set)).encode()));
        expect(String(reread)).toBe(String(GtidSet.parse('mysql', added.toSorted().join())));
        expect(reread.contains(GtidSet.parse('mysql', others.join()))).toBe(
          others.every((each) => added.includes(each)),
        );
      },
    );
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('is spelled as the server spells it, to the largest number', () => {
    const set = GtidSet.parse('mysql', `${B}:9223372036854775806,\n${A.toUpperCase()}:T:2,${A}:4-6:1-3:9`);
    expect(String(set)).toBe(`${A}:1-6:9:t:2,${B}:9223372036854775806`);
    expect(set.has(`${B}:9223372036854775805`)).toBe(false);
    for (const text of ['x', `${A}:3-1`, '0-1-2']) expect(() => GtidSet.parse('mysql', text)).toThrow('is not a GTID');
  });

  test('of MariaDB keeps the last of each domain', () => {
    const set = GtidSet.parse('mariadb', '10-1-5,2-1-7');
    const copy = set.clone();
    set.add('2-3-8');
    expect([String(set), set.contains(copy), copy.contains(set)]).toEqual(['2-3-8,10-1-5', true, false]);
    expect(['2-1-7', '2-3-8', '2-1-8', '2-3-9', '3-1-1'].map((gtid) => set.has(gtid))).toEqual([
      true,
      true,
      false,
      false,
      false,
    ]);
  });
});

describe('a URL', () => {
  test('that says nothing of TLS means verified TLS, except on loopback', () => {
    const verified = { tlsOptional: false, ssl: { rejectUnauthorized: true, verifyIdentity: true } };
    expect(addressOf('mysql://u@db.example.com/shop', '.')).toMatchObject(verified);
    for (const host of ['localhost', '127.0.0.2', '[::1]'])
      expect(addressOf(`mysql://u@${host}/shop`, '.').tlsOptional).toBe(true);
  });

  test('gives its parts decoded', () => {
    const address = addressOf('mariadb://us%40er:p%2F+@[::1]/sh%C3%B6p?ssl-mode=disabled', '.');
    expect(address).toMatchObject({
      host: '::1',
      port: 3306,
      user: 'us@er',
      password: 'p/+',
      database: 'shöp',
      ssl: _,
    });
  });

  test.each([
    'postgres://u:secret@h/d',
    'mysql://u:secret#@h/d',
    'mysql://u:secret%@h/d',
    'mysql://:secret@h/d',
    'mysql://u:secret@a,b/d',
    'mysql://u:secret@h/d?sslmode=require',
    'mysql://u:secret@h/d?ssl-mode=on',
    'mysql://u:secret@h/d?ssl-mode=VERIFY_CA',
  ])('%s is refused without showing its password', (url) => {
    const refusal = { code: 'MYSQL_URL', message: expect.not.stringContaining('secret') };
    expect(() => addressOf(url, '.')).toThrow(expect.objectContaining(refusal));
  });
});
