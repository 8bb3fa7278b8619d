import { readdirSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FirnError } from '../../src/core/error.ts';
import { silentLog } from '../../src/core/log.ts';
import { createMapping } from '../../src/transform/mapping.ts';
import { columnNames, commit, failure, insert, Mapper, params, remove, tableOf, truncate, update } from './harness.ts';

const orders = tableOf('PDB.SHOP.ORDERS', 'ID:int, NOTE, TOTAL:money', { id: '9' });

const REALISTIC = `REPLICAT rsnow
COMMENT it's an old comment
getEnv (JAVA_HOME)
USERID c##gg, PASSWORD hunter'2(;x
TARGETDB LIBFILE libggjava.so SET property=dirprm/sf.props
REPORTCOUNT EVERY 1 MINUTES, RATE  -- a trailing comment
DBOPTIONS ENABLE_INSTANTIATION_FILTERING;
DISCARDFILE ./dirrpt/r.dsc, &
  APPEND, MEGABYTES 10
DDL INCLUDE ALL
  EVENTACTIONS (REPORT)
SOURCECATALOG pdb
MACRO #audit PARAMS (#prefix)
BEGIN
  origin = @STRCAT (#prefix, 'é'), twice = total * 2
END;
MAPEXCLUDE shop.tmp*
map shop.*, target dw.stg_*, THREAD (1),
  colmap (usedefaults, #audit ('--'));
`;

describe('reading', () => {
  test.each([
    ['UTF-8', Buffer.from(REALISTIC)],
    ['a byte order mark and CRLF', Buffer.from(`\ufeff${REALISTIC.replaceAll('\n', '\r\n')}`)],
  ])("a Replicat's own file is understood in %s", (_, bytes) => {
    const mapper = new Mapper({ params: bytes });
    expect(mapper.lines(insert(orders, '1', 'a', '2.50'))).toEqual(['insert (1, a, 2.50, --é, 5)']);
    expect(mapper.table(orders).target).toMatchObject({ schema: { text: 'dw' }, name: { text: 'stg_ORDERS' } });
    expect(mapper.logs.join()).toMatch(/no effect in firn: GETENV, USERID, TARGETDB, .*THREAD/);
    expect(mapper.logs.join()).not.toContain('hunter');
    expect(mapper.tables({ ...orders, name: 'TMP1' })).toEqual([]);
    expect(mapper.tables({ ...orders, catalog: 'OTHER' })).toEqual([]);
  });

  test("includes are found beside the file or from GoldenGate's home, and macros build names", () => {
    const files = {
      'dirmac/lib.mac': 'MACRO #copy PARAMS (#from, #to, #key) BEGIN\nMAP #from.*, TARGET #to.*, KEYCOLS (#key);\nEND;',
      'dirprm/maps.inc': '#copy (shop, dw, {note, id})',
    };
    const table = new Mapper({ params: 'INCLUDE ./dirmac/lib.mac\nOBEY maps.inc', files }).table(orders);
    expect(table).toMatchObject({ key: [1, 0], keyEnforced: false, target: { schema: { text: 'dw' } } });
  });

  test('every problem is reported at once, by name and line', () => {
    const text =
      "GETTRUNCATS\nMAP a.b, TARGET c.d,\n  SQLEXEC (ID x, QUERY 'select 1'), RESOLVECONFLICT;\nMAP a.b TARGET c.d\nMAP a.c, TARGET c.d, WHERE (x = );\nREPERROR (-1, IGNORE)";
    expect(
      failure(() => params(text))
        .replace(/\S*r\.prm, /g, '')
        .split('\n'),
    ).toEqual([
      'PARAMS_INVALID at line 1: 6 problems:',
      'line 1: GETTRUNCATS is not supported: did you mean GETTRUNCATES?',
      expect.stringMatching(/^line 3: SQLEXEC is not supported/),
      expect.stringMatching(/^line 3: RESOLVECONFLICT is not supported/),
      'line 4: MAP must end with a semicolon',
      expect.stringMatching(/^line 5: expected a column/),
      expect.stringMatching(/^line 6: REPERROR \(1, IGNORE\) is not supported/),
    ]);
  });

  const doubling = Array.from({ length: 40 }, (_, n) => `MACRO #m${n + 1} BEGIN #m${n}() #m${n}() END;`).join('\n');
  test.each([
    ['INCLUDE r.prm', 'includes itself'],
    ['INCLUDE nowhere.inc', 'cannot read'],
    ['INCLUDE .', 'not a text file'],
    ['MACRO #a BEGIN #b() END;\nMACRO #b BEGIN #a() END;\n#a()', '#a calls itself'],
    ['MACRO #a PARAMS (#x) BEGIN #x (#x) END;\n#a (#a)', 'grows past'],
    [`MACRO #m0 BEGIN END;\n${doubling}\n#m40()`, 'grows past'],
    ['MACRO #a BEGIN x', 'must end with "END;"'],
    ['#nope()', '#nope is not defined'],
    ["MAP a.b, TARGET c.d, WHERE (x = 'y);", 'a quote is never closed'],
    ['BATCHSQL (OPSPERBATCH 1\nMAP a.b, TARGET c.d;', 'never closed'],
    ['REPORTCOUNT EVERY 5 MINUTES &\nMAP a.b, TARGET c.d;', 'there is no MAP'],
    ['MAP a.b, TARGET c.d, COLMAP (x = 1, X = 2);', 'sets X twice'],
    ['REPERROR (DEFAULT, TRANSDISCARD)', 'REPERROR (DEFAULT, TRANSDISCARD) is not supported'],
    ['SOURCEDEFS ./dirdef/a.def OVERRIDE', 'SOURCEDEFS with OVERRIDE is not supported'],
    ['DDL INCLUDE ALL EVENTACTIONS (SHELL ls)', 'SHELL is not supported'],
    ['', 'there is no MAP'],
  ])('a broken file gets a coded error (%#)', (text, message) => {
    const error = failure(() => params(text));
    expect(error).toMatch(/^PARAMS_INVALID/);
    expect(error).toContain(message);
  });

  test('a damaged file gets a coded error or works, and never crashes', () => {
    const seed = `GETTRUNCATES\n${REALISTIC}REPERROR (1403, IGNORE)\nMAP shop.orders, TARGET "a"."b", KEYCOLS (id), COLSEXCEPT (note), FILTER (ON UPDATE, @RANGE (1, 2)), WHERE (total > 1.5 OR note <> @NULL), COLMAP (USEDEFAULTS, d = @DATE ('YYYY-MM-DD', 'JTS', id), e = @CASE (@STREXT (note, 1, 2), 'a', id / total));`;
    const pieces = seed.split(/(?<=[\s(),.;=])|(?=[(),.;=])/);
    const noise = fc.oneof(
      fc.constantFrom(...pieces),
      fc.constantFrom('', "'", '"', '{', '\0', '__proto__', 'constructor', 'INCLUDE '),
      fc.string({ unit: 'binary', maxLength: 3 }),
    );
    let accepted = 0;
    const survives = (edits: [number, string][]) => {
      try {
        const mapper = params(edits.reduce((text, [at, piece]) => text.with(at, piece), pieces).join(''));
        mapper.events(
          insert(orders, '1', 'a', '2'),
          update(orders, ['1'], ['2', null]),
          remove(orders, '2'),
          truncate(orders),
          commit,
        );
        accepted++;
      } catch (error) {
        if (!(error instanceof FirnError && /^(PARAMS_INVALID|MAPPING_MISMATCH|TRUNCATE_UNDECIDED)$/.test(error.code)))
          throw error;
      }
    };
    fc.assert(
      fc.property(fc.array(fc.tuple(fc.nat(pieces.length - 1), noise), { minLength: 1, maxLength: 3 }), survives),
      { seed: 4, numRuns: 600 },
    );
    expect(accepted).toBeGreaterThan(50);
  });

  test('the examples in config/ are valid', () => {
    const examples = readdirSync('config').filter((name) => name.endsWith('.prm'));
    expect(examples.length).toBeGreaterThan(0);
    for (const name of examples) expect(() => createMapping({ params: `config/${name}` }, silentLog)).not.toThrow();
  });
});

describe('names and columns', () => {
  test('quotes keep their letter case, and a database in TARGET is honoured', () => {
    expect(params('MAP "shop".*, TARGET a.*;').tables(orders)).toEqual([]);
    expect(params('MAP "SHOP"."ORD*", TARGET db."Sales".`my orders`;').table(orders).target).toMatchObject({
      database: { text: 'db' },
      schema: { text: 'Sales', verbatim: true },
      name: { text: 'my orders', verbatim: true },
    });
    expect(params('MAP *.*.*, TARGET *.*.*;').table(orders).target).toEqual({
      route: '*.*.*',
      replicat: expect.anything(),
    });
  });

  test('a table goes to each of its MAPs, under routes that other MAPs do not disturb', () => {
    const routes = (text: string) =>
      params(text)
        .tables(orders)
        .map(({ id, target }) => `${id} ${target?.route}`);
    expect(routes('MAP shop.orders, TARGET a.x; MAP shop.*, TARGET b.*;')).toEqual(['9 A.X', '9 B.*']);
    expect(routes('MAP shop.*, TARGET b.*;')).toEqual(['9 B.*']);
    expect(routes('MAP shop.orders, TARGET a.x; MAP shop.*, TARGET b.*;\nMAPEXCLUDE shop.orders')).toEqual(['9 A.X']);
  });

  test('a wildcard MAP does not undo the filter of an earlier MAP to the same target', () => {
    const mapper = params('MAP shop.orders, TARGET dw.orders, WHERE (id = 1);\nMAP shop.*, TARGET dw.*;');
    expect(mapper.lines(insert(orders, '1'), insert(orders, '2'))).toEqual(['insert (1, ?, ?)']);
    expect(mapper.logs.join()).toMatch(/line 2 is passed over/);
  });

  test('one version of a table always maps to the same Table', () => {
    const mapper = params('MAP shop.*, TARGET dw.*, COLS (id, total);');
    expect(mapper.table(orders)).toBe(mapper.table(orders));
    expect(mapper.table(orders).columns.map(({ name, id }) => name + id)).toEqual(['ID1', 'TOTAL3']);
  });

  test('COLMAP renames, replaces in place, and takes the key along', () => {
    const map = (options: string) => params(`MAP shop.orders, TARGET dw.o, ${options};`).table(orders);
    expect(columnNames(map('COLMAP (USEDEFAULTS, note = @STRUP (note), "Extra" = 1)'))).toBe('ID, NOTE, TOTAL, Extra');
    expect(columnNames(map('COLSEXCEPT (note), COLMAP (USEDEFAULTS, remark = note)'))).toBe('ID, TOTAL, remark');
    expect(map('COLMAP (amount = total, order_id = id)')).toMatchObject({ key: [1], keyEnforced: true });
    expect(map('COLMAP (USEDEFAULTS, id = id + 1000)')).toMatchObject({ key: [0], keyEnforced: false });
    expect(failure(() => map('COLMAP (amount = total)'))).toMatch(/ID is part of the key/);
    expect(failure(() => map('COLSEXCEPT (nota)'))).toMatch(/line 1.*no column nota: did you mean NOTE/);
    expect(failure(() => map('WHERE (note = "paid")'))).toMatch(/a string goes in single quotes/);
  });

  test.each(["<> 'x'", "!= 'x'", "> 'x'", "<= 'a'"])('a line that begins comment %s is no comment', (rest) => {
    const mapper = params(`COMMENT <<< old >>>\nMAP s.t, TARGET s.t, WHERE (\n  comment ${rest} AND\n  id > 0);`);
    expect(mapper.lines(insert(tableOf('s.t', 'id:int, comment'), '1', 'x'))).toEqual([]);
  });

  test('NOUSEANSISQLQUOTES reads the strings of an old file', () => {
    expect(
      params('NOUSEANSISQLQUOTES\nMAP shop.*, TARGET a.*, WHERE (note = "paid");').lines(insert(orders, '1', 'paid')),
    ).toHaveLength(1);
  });
});
