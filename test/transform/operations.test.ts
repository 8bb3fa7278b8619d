import { describe, expect, test } from 'vitest';
import type { BadRecord, SourceEvent } from '../../src/core/event.ts';
import type { Table } from '../../src/core/table.ts';
import {
  change,
  commit,
  failure,
  insert,
  Mapper,
  params,
  remove,
  tableOf,
  transaction,
  truncate,
  update,
} from './harness.ts';

const t = tableOf('s.t', 'id:int, region, note', { id: '1' });
const MAP = 'MAP s.t, TARGET d.t';
const OP = "COLMAP (USEDEFAULTS, op = @GETENV ('GGHEADER', 'OPTYPE'))";
const history = [
  insert(t, '1', 'EU', 'a'),
  update(t, ['1', 'EU', 'a'], ['1', undefined, 'b']),
  remove(t, '1'),
  truncate(t),
];
const kinds = (text: string) =>
  params(`IGNORETRUNCATES\n${text}`)
    .lines(...history)
    .map((line) => line.split(' ')[0])
    .join(' ');

describe('switches', () => {
  test('a truncate stops firn, unless GETTRUNCATES or IGNORETRUNCATES is given', () => {
    const mapper = params(`${MAP};`);
    expect(mapper.logs.join()).toContain('A truncate will stop firn');
    expect(() => mapper.lines(truncate(t))).toThrow('neither GETTRUNCATES nor IGNORETRUNCATES');
    expect(kinds(`IGNORETRUNCATES\n${MAP};`)).toBe('insert update delete');
    expect(kinds(`GETTRUNCATES\n${MAP};`)).toBe('insert update delete truncate');
  });

  test('a switch holds for the MAPs below it', () => {
    expect(kinds(`${MAP};\nIGNOREDELETES`)).toBe('insert update delete');
    expect(kinds(`IGNOREDELETES\nIGNOREUPDATES\n${MAP};\nGETDELETES\nIGNOREINSERTS\n${MAP}2;`)).toBe('insert delete');
  });

  test('copied rows are mapped and filtered whatever the switches say', () => {
    const mapper = params(`IGNOREINSERTS\nUPDATEINSERTS\n${MAP}, WHERE (region = 'EU'), ${OP};`);
    const rows = ['EU', 'US'].map((region) => change('copy', t, null, ['1', region, 'a']));
    const events: SourceEvent[] = [
      { kind: 'copyStart', table: t, transaction },
      ...rows,
      { kind: 'publish', table: t, transaction },
    ];
    expect(mapper.lines(...events)).toEqual(['copyStart', 'copy (1, EU, a, INSERT)', 'publish']);
  });

  test('a target that two MAPs share is copied once, by the one that takes inserts', () => {
    const mapper = params(
      `ALLOWDUPTARGETMAP\n${MAP};\nIGNOREINSERTS\nUPDATEDELETES\n${MAP}, COLMAP (USEDEFAULTS, gone = 1);`,
    );
    const start: SourceEvent = { kind: 'copyStart', table: t, transaction };
    expect(mapper.lines(start, change('copy', t, null, ['1', 'EU', 'a']), { ...start, kind: 'publish' })).toEqual([
      'copyStart',
      'copy (1, EU, a)',
      'publish',
    ]);
  });

  test.each([`GETTRUNCATES\n${MAP}, INSERTALLRECORDS`, `GETTRUNCATES\nINSERTUPDATE\nINSERTDELETE\n${MAP}`])(
    'every change becomes a row (%#)',
    (text) => {
      const mapper = params(`${text}, ${OP};`);
      expect(mapper.table(t)).toMatchObject({ key: [], target: { mode: 'append' } });
      expect(mapper.lines(...history)).toEqual([
        'insert (1, EU, a, INSERT)',
        'insert (1, EU, b, SQL COMPUPDATE)',
        'insert (1, ?, ?, DELETE)',
        'insert (?, ?, ?, TRUNCATE)',
      ]);
    },
  );

  test('GETUPDATEBEFORES adds the old row', () => {
    const mapper = params(
      `INSERTALLRECORDS\nGETUPDATEBEFORES\n${MAP}, COLMAP (note = note, side = @GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR'));`,
    );
    expect(mapper.lines(history[1] as SourceEvent)).toEqual(['insert (a, BEFORE)', 'insert (b, AFTER)']);
  });

  test("GETUPDATEBEFORES holds each of an update's two rows against the filter", () => {
    const mapper = params(`INSERTALLRECORDS\nGETUPDATEBEFORES\n${MAP}, WHERE (region = 'EU');`);
    expect(mapper.lines(update(t, ['1', 'US', 'a'], ['1', 'EU', 'b']))).toEqual(['insert (1, EU, b)']);
    expect(mapper.lines(update(t, ['1', 'EU', 'a'], ['1', 'US', 'b']))).toEqual(['insert (1, EU, a)']);
    expect(mapper.lines(update(t, ['1'], ['1', 'EU', 'b']))).toEqual(['insert (1, ?, ?)', 'insert (1, EU, b)']);
    expect(mapper.lines(update(t, ['1'], ['1', 'US', 'b']))).toEqual([]);
  });

  test('INSERTUPDATES alone cannot delete, and INSERTDELETES alone never blanks a row', () => {
    expect(kinds(`INSERTUPDATES\n${MAP};`)).toBe('insert insert CHANGE_UNMAPPABLE');
    expect(params(`INSERTDELETES\n${MAP};`).lines(remove(t, '1'), remove(t, '1', 'EU', 'a'))).toEqual([
      'update (1, ?, ?) -> (1, ?, ?)',
      'insert (1, EU, a)',
    ]);
  });

  test('UPDATEDELETES and UPDATEINSERTS make updates that know what they were', () => {
    expect(
      params(`UPDATEDELETES\nUPDATEINSERTS\n${MAP}, ${OP};`).lines(insert(t, '1', 'EU', 'a'), remove(t, '1')),
    ).toEqual(['update (1, EU, a, INSERT)', 'update (1, ?, ?, ?) -> (1, ?, ?, DELETE)']);
  });

  test('a keyless row with a commit time in it cannot be found again, and firn says so', () => {
    const keyless = { ...t, key: [] };
    expect(params(`${MAP}, ${OP};`).lines(insert(keyless, '1', 'a', 'b'), remove(keyless, '1', 'a', 'b'))).toEqual([
      'insert (1, a, b, INSERT)',
      'CHANGE_UNMAPPABLE',
    ]);
  });

  test.each([
    ['', {}],
    ['HANDLECOLLISIONS', { onMissingRow: 'ignore', overwriteOnCollision: true }],
    ['INSERTMISSINGUPDATES', { onMissingRow: 'insert' }],
    ['REPERROR (DEFAULT, ABEND)', { onMissingRow: 'stop' }],
    ['REPERROR (1403, DISCARD)\nREPERROR (DEFAULT, ABEND)', {}],
    ['REPERROR -1403 IGNORE', { onMissingRow: 'ignore' }],
    ['REPERROR (100, IGNORE)\nREPERROR RESET', {}],
  ])('%j sets the policy %j', (text, policy) => {
    const { target } = params(`${text}\nMAP s.t, TARGET *.*;`).table(t);
    expect(target).toEqual({ route: '*.*', replicat: expect.any(Object), ...policy });
  });
});

describe('filters', () => {
  const WHERE = `${MAP}, WHERE (region = 'EU')`;
  test.each([
    ['a row outside stays out', update(t, ['1', 'US', 'a'], ['1', 'US', 'b']), []],
    ['NULL is outside', insert(t, '1', null, 'a'), []],
    [
      'a row that moves out is removed under its old key',
      update(t, ['1', 'EU', 'a'], ['2', 'US']),
      ['delete (1, EU, a)'],
    ],
    ['a row that may have moved out is removed', update(t, null, ['1', 'US']), ['delete (1, ?, ?)']],
    ['a row that moves in is inserted whole', update(t, ['1', 'US', 'a'], ['1', 'EU']), ['insert (1, EU, a)']],
    ['part of a row that moves in is refused', update(t, ['1', 'US'], ['1', 'EU']), ['FILTER_UNDECIDED']],
    ['a row that may have moved in is left to the target', update(t, null, ['1', 'EU', 'b']), ['update (1, EU, b)']],
    [
      'an update that leaves the column out is left to the target',
      update(t, null, ['1', undefined, 'b']),
      ['update (1, ?, b)'],
    ],
    ['a delete of a bare key is passed on', remove(t, '1'), ['delete (1, ?, ?)']],
    ['an insert without the column is refused', insert(t, '1'), ['FILTER_UNDECIDED']],
  ])('%s', (_, event, lines) => {
    expect(params(`${WHERE};`).lines(event)).toEqual(lines);
  });

  test('an undecided update is refused wherever the target would not notice a mistake', () => {
    const partial = update(t, null, ['1', undefined, 'b']);
    expect(params(`${WHERE}, COLSEXCEPT (region);`).lines(partial)).toEqual(['FILTER_UNDECIDED']);
    expect(params(`INSERTMISSINGUPDATES\n${WHERE};`).lines(partial)).toEqual(['FILTER_UNDECIDED']);
    expect(params(`${WHERE};`, 'firn.mode=append').lines(partial)).toEqual(['FILTER_UNDECIDED']);
    expect(params(`HANDLECOLLISIONS\n${WHERE};`).lines(update(t, null, ['1', 'EU']))).toEqual(['FILTER_UNDECIDED']);
    expect(params(`${MAP}, WHERE (region = 'EU' AND note = 'b');`).lines(partial)).toEqual(['FILTER_UNDECIDED']);
  });

  test('REPERROR ABEND does not stop at a row that enters the filter', () => {
    expect(params(`REPERROR (DEFAULT, ABEND)\n${WHERE};`).table(t).target?.onMissingRow).toBe(undefined);
  });

  test('a refused change is recorded as mapped, with its place', () => {
    const [record] = params(`${MAP}, COLSEXCEPT (note), WHERE (note > 1);`).events(insert(t, '1', 'EU', 'SECRET')) as [
      BadRecord,
    ];
    expect(record.error).toMatchObject({ exit: 3, place: 'dirdat/tr000000012, offset 345' });
    expect(record.error.message).not.toContain('SECRET');
    expect(JSON.parse(record.raw)).toEqual({ operation: 'insert', before: null, after: { id: '1', region: 'EU' } });
  });

  test('a test of the change itself passes it over and removes no row', () => {
    const event = update(t, ['1', 'EU', 'a'], ['1', 'US', 'a']);
    expect(params(`${MAP}, FILTER (@GETENV ('TRANSACTION', 'CSN') > 900 AND region = 'EU');`).lines(event)).toEqual([]);
    expect(params(`${MAP}, FILTER (@GETENV ('TRANSACTION', 'CSN') > 899 AND region = 'EU');`).lines(event)).toEqual([
      'delete (1, EU, a)',
    ]);
    expect(kinds(`${MAP}, FILTER (ON UPDATE, @BEFORE (note) = note);`)).toBe('insert delete');
    expect(kinds(`${MAP}, FILTER (IGNORE INSERT, id = 2);`)).toBe('insert');
  });

  test('a row that passes from one MAP to another with the same target is not lost', () => {
    const mapper = params(`${MAP}, WHERE (region = 'US');\n${WHERE};`);
    expect(mapper.lines(update(t, ['1', 'EU', 'a'], ['1', 'US', 'a']))).toEqual([
      'delete (1, EU, a)',
      'insert (1, US, a)',
    ]);
    expect(mapper.tables(t)).toHaveLength(1);
  });

  test('part of a row that one MAP keeps is not deleted by another that writes the same rows', () => {
    const mapper = params(`${MAP}, WHERE (region = 'US');\n${WHERE};`);
    expect(mapper.lines(update(t, null, ['1', 'EU']))).toEqual(['update (1, EU, ?)']);
    expect(mapper.lines(update(t, ['1'], ['2', 'US']))).toEqual(['update (1, ?, ?) -> (2, US, ?)']);
    expect(mapper.lines(update(t, null, ['1', 'UK']))).toContain('delete (1, ?, ?)');
  });

  test('an update does not delete a row that may belong to a MAP that ignores updates', () => {
    const mapper = params(`${MAP}, WHERE (region = 'US');\n${WHERE}, IGNOREUPDATES;`);
    expect(mapper.lines(update(t, null, ['1', 'EU', 'b']))).toEqual(['FILTER_UNDECIDED']);
    expect(mapper.lines(update(t, ['1', 'EU', 'a'], ['1', 'EU', 'b']))).toEqual([]);
    expect(mapper.lines(update(t, ['1', 'US', 'a'], ['1', 'EU', 'b']))).toEqual(['delete (1, US, a)']);
    expect(mapper.lines(update(t, null, ['1', 'UK', 'b']))).toEqual(['delete (1, ?, ?)']);
  });

  test('a change that cannot be decided is refused if its row may belong to a MAP that treats it otherwise', () => {
    const zone = (region: string, options = '') =>
      `${MAP}, WHERE (region = '${region}'), COLMAP (USEDEFAULTS, zone = '${region}')${options};\n`;
    const partial = update(t, null, ['1', undefined, 'b']);
    expect(params(zone('EU') + zone('US')).lines(partial)).toEqual(['FILTER_UNDECIDED', 'FILTER_UNDECIDED']);
    expect(params(zone('EU') + zone('US')).lines(remove(t, '1'))).not.toContain('FILTER_UNDECIDED');
    expect(params(zone('EU') + zone('US', ', IGNOREDELETES')).lines(remove(t, '1'))).toEqual(['FILTER_UNDECIDED']);
    expect(params(`${WHERE};\n${MAP}, WHERE (region = 'US');`).lines(partial)).not.toContain('FILTER_UNDECIDED');
    const flagging = `${WHERE}, IGNOREINSERTS, IGNOREUPDATES, UPDATEDELETES, COLMAP (USEDEFAULTS, gone = 1);`;
    expect(params(`${WHERE}, IGNOREDELETES;\n${flagging}`).lines(partial, remove(t, '1'))).toEqual([
      'update (1, ?, b)',
      'update (1, ?, ?, 1) -> (1, ?, ?, 1)',
    ]);
  });
});

test("a new column's default reaches what is made from it alone, and the rest is refused", () => {
  const fill: SourceEvent = { kind: 'fill', table: t, column: 2, value: 'x' };
  expect(params(`${MAP}, COLMAP (USEDEFAULTS, loud = @STRUP (note));`).lines(fill)).toEqual([
    'fill note x',
    'fill loud X',
  ]);
  expect(params(`${MAP}, COLMAP (id = id, both = @STRCAT (note, region));`).lines(fill)).toEqual(['CHANGE_UNMAPPABLE']);
  expect(params(`${MAP}, WHERE (note = 'y');`).lines(fill)).toEqual(['fill note x', 'CHANGE_UNMAPPABLE']);
});

describe('DDL rules', () => {
  const ddl = (statement: string, name = 't'): SourceEvent => ({
    kind: 'ddl',
    statement,
    object: { schema: 's', name },
    place: 'tr, offset 9',
  });
  const STOP = `DDL INCLUDE ALL EVENTACTIONS (REPORT, STOP)\n${MAP};`;
  const wider: Table = tableOf('s.t', 'id:int, region, note, extra', { id: '1' });

  test('STOP reports the statement and stops', () => {
    const mapper = params(STOP);
    expect(failure(() => mapper.events(ddl('alter table t add x int')))).toMatch(
      /^DDL_STOP at tr, offset 9: .*line 1 stops at alter table t add x int/,
    );
    expect(mapper.logs.join()).toMatch(/schema change at the source.*add x int/);
  });

  test('a rule covers only what its clauses say', () => {
    const mapper = params(
      `DDL AUTOSCHEMA\nDDL INCLUDE MAPPED OPTYPE ALTER OBJTYPE 'TABLE' EVENTACTIONS (STOP) &\n EXCLUDE INSTR 'shrink'\n${MAP};`,
    );
    expect(
      mapper.lines(ddl('ALTER TABLE u ADD x', 'u'), ddl('CREATE INDEX i ON t (x)'), ddl('ALTER TABLE t SHRINK SPACE')),
    ).toEqual(['ddl', 'ddl']);
    expect(failure(() => mapper.events(ddl('/* why */ ALTER TABLE t ADD x')))).toMatch(/^DDL_STOP/);
  });

  test('accepting lets one transaction through, on a retry too, and stops at the next', () => {
    const mapper = new Mapper({ params: STOP, accept: true });
    const accepted = [ddl('ALTER TABLE t ADD a'), ddl('ALTER TABLE t ADD b'), commit];
    expect(mapper.lines(...accepted)).toEqual(['ddl', 'ddl']);
    expect(mapper.lines(...accepted)).toEqual(['ddl', 'ddl']);
    expect(failure(() => mapper.events(ddl('ALTER TABLE t ADD c')))).toMatch(/ADD c/);
  });

  test('where the source sends no statements a changed table stops firn, also after a restart', () => {
    const mapper = params(STOP);
    mapper.events(insert(t, '1'), commit);
    expect(mapper.lines(insert({ ...t }, '2'))).toHaveLength(1);
    expect(failure(() => mapper.events(insert(wider, '3')))).toMatch(/^DDL_STOP.*ALTER TABLE s.t: ADD extra text/);
    expect(failure(() => mapper.events({ kind: 'drop', table: t, transaction }))).toMatch(/DROP TABLE s.t/);
  });

  test('the definition that follows an accepted statement is no second stop', () => {
    const mapper = new Mapper({ params: STOP, accept: true });
    const [old, now] = [t, wider].map((table) => ({ ...table, id: undefined, catalog: 'PDB' })) as [Table, Table];
    expect(
      mapper.lines(insert(old, '1'), commit, ddl('ALTER TABLE t ADD extra'), commit, insert(now, '2'), commit),
    ).toHaveLength(3);
  });
});
