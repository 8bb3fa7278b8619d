import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ConfigError, loadSettings } from '../../src/config/settings.ts';
import { FirnError } from '../../src/core/error.ts';
import { silentLog } from '../../src/core/log.ts';
import { parseJdbcUrl } from '../../src/targets/snowflake/jdbc.ts';
import { readParams } from '../../src/transform/params/params.ts';
import { load, TRAIL } from '../config/load.ts';
import { goldenGate, lines, Records } from '../sources/formats/records.ts';
import { insert, readOnce } from '../sources/goldengate/trail/reading.ts';
import { Folder } from '../support/folder.ts';
import { longTest } from '../support/long.ts';

const runs = Number(process.env.FIRN_FUZZ_RUNS ?? 300);
const HANDLER = 'gg.eventhandler.snowflake';
const many = (count: number, item: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => item(index));

describe('a properties file', () => {
  test.for([
    ['larger than 1 MB', () => Buffer.alloc(2 ** 20 + 1, '#\n')],
    ['binary', () => Buffer.concat([Buffer.of(0, 0), randomBytes(1000)])],
    ['501 lines hold no key', () => [...TRAIL, ...many(501, (index) => `other.key${index}=1`)]],
    ['longer than 1000 characters', () => [...TRAIL, `firn.${'a'.repeat(1000)}=1`]],
  ] as const)('is refused as %s', ([message, content]) => {
    expect(() => load(content())).toThrow(
      expect.objectContaining({ exit: 2, message: expect.stringContaining(message) }),
    );
  });

  test('may name 5,000 tables, each with a key', () => {
    const tables = many(5000, (index) => `sales.table_${index}`);
    const rules = tables.map((table) => `firn.table.${table}.keys=id`);
    const { mapping } = load([...TRAIL, `firn.source.tables=${tables}`, ...rules]).settings;
    expect([mapping.tables?.length, mapping.tableRules?.length]).toEqual([5000, 5000]);
  });

  test.for([
    ['UTF-8 with CRLF', Buffer.from('grün\r\n')],
    ['UTF-8 with a byte-order mark', Buffer.from('\uFEFFgrün')],
  ] as const)('takes a value from a file in %s', ([, bytes]) => {
    using folder = new Folder();
    const line = `firn.source.unavailableValue=\${file:${folder.write('value', bytes)}}`;
    expect(load([...TRAIL, line]).settings.trail).toMatchObject({ placeholder: 'grün' });
  });

  test('with any damage is read or refused with its problems, and never repeats a password', () => {
    using folder = new Folder();
    const url =
      'jdbc:snowflake://org-acct.example:443/?db=D&warehouse=W&user=ann&proxyHost=h&proxyPort=1&QUERY_TAG=a%20b';
    const seed = [
      ...TRAIL,
      `${HANDLER}.connectionURL=${url}`,
      `firn.source.tables=a.b, "c d".*, /e\\.f+/`,
      'firn.table.a.b.type.c=decimal(10,2)',
      'firn.targetTable={table}_x',
      'firn.memory=1g',
      `firn.name=\${env:FIRN_UNSET}`,
    ];
    const pieces = seed
      .slice(0, -1)
      .join('\n')
      .split(/(?=\W)|(?<=\W)/);
    const noise = fc.oneof(
      fc.constantFrom(...seed, ...pieces),
      fc.constantFrom('', '\\', '\\u', '%', '%zz', '${', '(', '[', '__proto__', 'constructor', 'ORACLEWALLETPASSWORD['),
      fc.string({ unit: 'binary', maxLength: 3 }),
    );
    const edits = fc.array(fc.tuple(fc.noBias(fc.nat(pieces.length - 1)), noise), { minLength: 1, maxLength: 3 });
    const outcomes = { read: 0, refused: 0 };
    const property = fc.property(edits, (changes) => {
      const text = changes.reduce((all, [at, piece]) => all.with(at, piece), pieces).join('');
      let said: unknown;
      try {
        said = loadSettings(folder.write('a.properties', `${HANDLER}.Password=open-sesame\n${text}`)).notices;
        outcomes.read++;
      } catch (error) {
        if (!(error instanceof FirnError && error.exit === 2)) throw error;
        said = [error.message, error.fix, error instanceof ConfigError && error.notices];
        outcomes.refused++;
      }
      expect(JSON.stringify(said)).not.toContain('sesame');
    });
    fc.assert(property, { seed: 1, numRuns: runs });
    expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(runs / 20);
  });
});

test('any value comes out of a JDBC URL as it went in', () => {
  const value = fc.string({ unit: 'binary', minLength: 1 });
  const parameters = fc.dictionary(fc.constantFrom('db', 'password', 'constructor', 'a.b'), value);
  const property = fc.property(parameters, fc.constantFrom('&', '&amp;'), (given, separator) => {
    const query = Object.entries(given).map(([name, text]) => `${name.toUpperCase()}=${encodeURIComponent(text)}`);
    const parsed = parseJdbcUrl(`jdbc:snowflake://host/?${query.join(separator)}`);
    expect(parsed.parameters).toEqual(new Map(Object.entries(given)));
  });
  fc.assert(property, { seed: 1, numRuns: runs });
});

describe('a parameter file', () => {
  function read(text: string) {
    using folder = new Folder();
    return readParams(folder.write('r.prm', text), silentLog);
  }

  test.for([
    ['longer than 1000000 characters', () => `MAP a.b, TARGET c.d, WHERE (x = '${'a'.repeat(1e6)}');`],
    ['more than 50 problems', () => 'id,name\n'.repeat(20_000)],
    ['more than 50 problems', () => `MAP a.b, ${'NOPE, '.repeat(20_000)}TARGET c.d;`],
    ['nested too deeply', () => `MAP a.b, TARGET c.d, WHERE ${'('.repeat(20_000)};`],
  ] as const)('is refused as %s', ([message, text]) => {
    const refusal = { code: 'PARAMS_INVALID', message: expect.stringContaining(message) };
    expect(() => read(text())).toThrow(expect.objectContaining(refusal));
  });

  test('may map 4,096 columns, and hold a string of nearly a whole line', () => {
    const columns = many(4096, (index) => `c${index} = d${index}`).join(',\n');
    const [rule] = read(`MAP a.b, TARGET c.d, COLMAP (${columns}),\nWHERE (x = '${'a'.repeat(999_000)}');`).maps;
    expect([rule?.assignments.length, rule?.filters.length]).toEqual([4096, 1]);
  });
});

test('a commit time that no calendar has is not taken for another', () => {
  const records = new Records();
  const spellings = ['2025-02-30 10:00:00', '2025-02-28 10:00:00', '2025-02-28 10:00:75'];
  const times = spellings.map((op_ts) => records.change(goldenGate('T', { op_ts })).transaction.time);
  expect(times).toEqual([null, Date.parse('2025-02-28T10:00:00Z') * 1000, null]);
});

test.for(['NaN', '-Infinity'])('a bare %s in a record is named as the fault', (word) => {
  const record = `{"table":"T","op_type":"I","after":{"A":${word}}}`;
  expect(new Records().refusal(record)).toContain(`${word.replace('-', '')} must be in double quotes`);
});

longTest('a JSON record of more than 200 MB is refused, after the records before it', async () => {
  using folder = new Folder();
  const reading = await readOnce(folder.write('a.json', lines(insert(1), insert(2, { big: 'x'.repeat(201 << 20) }))));
  expect(reading).toMatchObject({ ids: [[1]], error: { message: expect.stringContaining('longer than 200 MB') } });
});
