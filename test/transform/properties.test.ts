import { createHmac } from 'node:crypto';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { FirnError } from '../../src/core/error.ts';
import type { Change, SourceEvent } from '../../src/core/event.ts';
import {
  COMMITTED,
  change,
  columnNames,
  commit,
  failure,
  insert,
  params,
  properties,
  remove,
  tableOf,
  transaction,
  truncate,
  update,
} from './harness.ts';

const people = tableOf('shop.people', 'id:int, name, email, ssn', { id: '16384' });
const KEY = 'a long enough secret key';
const hash = (text: string) => createHmac('sha256', KEY).update(text).digest('hex');
const PRIVATE = [
  'firn.source.excludeColumns=shop.people.ssn',
  'firn.hash.columns=shop.people.email',
  `firn.hash.key=${KEY}`,
];

test('with no rule for its table, every event passes as the same object', () => {
  const other = tableOf('shop.orders', 'id:int, note');
  const events: SourceEvent[] = [
    insert(other, '1', 'a'),
    truncate(other),
    { kind: 'define', table: other, transaction },
    { kind: 'state', key: 'k', value: 'v' },
    commit,
    { kind: 'abort' },
  ];
  const emitted = properties(...PRIVATE).events(...events);
  expect(emitted).toHaveLength(events.length);
  for (const [index, event] of events.entries()) expect(emitted[index]).toBe(event);
});

describe('table patterns', () => {
  test.each([
    ['SHOP.*', { schema: 'shop', name: 'orders' }, true],
    ['shop.order', { schema: 'shop', name: 'orders' }, false],
    ['orders', { schema: 'shop', name: 'orders' }, true],
    ['shop.orders', { catalog: 'PDB1', schema: 'SHOP', name: 'ORDERS' }, true],
    ['pdb2.shop.*', { catalog: 'PDB1', schema: 'SHOP', name: 'ORDERS' }, false],
    ['*.orders', { name: 'orders' }, true],
    ['shop.orders', { name: 'orders' }, false],
    ['shop."Orders"', { schema: 'shop', name: 'orders' }, false],
    ['x.y, shop."a.b, c"', { schema: 'shop', name: 'a.b, c' }, true],
    ['shop.a$b+', { schema: 'shop', name: 'a$b+' }, true],
    ['/shop\\.t\\d{1,2}/, x.y', { catalog: 'c', schema: 'shop', name: 't12' }, true],
    ['/shop\\.t|x/', { schema: 'shop', name: 't12' }, false],
  ])('%s against %j is %s', (list, name, wanted) => {
    expect(properties(`firn.source.tables=${list}`).mapping.selection.table(name)).toBe(wanted);
  });

  test('an excluded table yields nothing, though another pattern includes it', () => {
    const mapper = properties('firn.source.tables=shop.*', 'firn.source.excludeTables=*.peo*');
    expect(mapper.lines(insert(people, '1'), { kind: 'drop', table: people, transaction })).toEqual([]);
  });

  test.each(['a.b c.d', 'a..b', '"a', '/(/', '/a)(b/', 'a.b.c.d', 'a.b,,c'])('%s is refused', (list) => {
    expect(failure(() => properties(`firn.source.tables=${list}`))).toMatch(/^CONFIG_INVALID.*firn.source.tables/);
  });
});

describe('excluded and hashed columns', () => {
  test('are gone from both images, and NULL and missing stay as they are', () => {
    expect(
      properties(...PRIVATE).lines(
        update(people, ['1', 'Al', 'a@x', '111'], ['1', undefined, null, '222']),
        remove(people, '1'),
      ),
    ).toEqual([`update (1, Al, ${hash('a@x')}) -> (1, ?, NULL)`, 'delete (1, ?, ?)']);
  });

  test('leave no trace in flaws, fills, bad records or the log', () => {
    const mapper = properties(...PRIVATE);
    const invalidValues = [1, 2, 3].map((column) => ({
      column,
      reason: `bad ${column > 1 ? 'SECRET' : 'name'}`,
      original: column > 1 ? 'SECRET' : 'ff',
    }));
    const error = new FirnError('CONFIG_INVALID', 'cannot read SECRET', { place: 'here', cause: new Error('SECRET') });
    const events = mapper.events(
      { ...insert(people, '1', null, null, null), invalidValues },
      { kind: 'fill', table: people, column: 2, value: 'SECRET' },
      { kind: 'fill', table: people, column: 3, value: 'SECRET' },
      { kind: 'badRecord', error, raw: 'SECRET', table: people },
      { kind: 'badRecord', error, raw: 'SECRET' },
    );
    expect(inspect([events, mapper.logs], { depth: 9 })).not.toContain('SECRET');
    expect(events.map(({ kind }) => kind)).toEqual(['insert', 'fill', 'badRecord', 'badRecord']);
    expect((events[0] as Change).invalidValues?.map(({ column }) => column)).toEqual([1, 2]);
    expect(events[1]).toMatchObject({ column: 2, value: hash('SECRET') });
  });

  test("another table's bad record keeps its text", () => {
    const record: SourceEvent = {
      kind: 'badRecord',
      error: new FirnError('INTERNAL', 'x'),
      raw: 'text',
      table: { schema: 'shop', name: 'orders' },
    };
    expect(properties(...PRIVATE).events(record)).toEqual([record]);
  });

  test('a misspelt column stops firn before a row gets through', () => {
    const mapper = properties('firn.hash.columns=shop.people.emial', `firn.hash.key=${KEY}`);
    expect(failure(() => mapper.lines(insert(people, '1')))).toMatch(/^MAPPING_MISMATCH.*has no such column/);
    const fragment = tableOf('shop.people', 'id:int, ssn', { shape: 'fragment' });
    expect(failure(() => properties('firn.source.excludeColumns=shop.people.ssm').table(fragment))).toMatch(
      /did you mean ssn/,
    );
  });

  test.each(['shop.peple.ssn', 'public.people.ssn', 'shop."People".s*', '*.peoples.ssn'])(
    'the misspelt table of %s stops firn before a row gets through',
    (rule) => {
      const mapper = properties(`firn.source.excludeColumns=${rule}`);
      expect(failure(() => mapper.table(people))).toMatch(/^MAPPING_MISMATCH.*did you mean shop.people.ssn/);
    },
  );

  test('a rule for a table that the source has is no typo for its neighbour', () => {
    const mapper = properties('firn.source.excludeColumns=shop.peple.ssn');
    mapper.mapping.selection.table({ schema: 'shop', name: 'peple' });
    expect(mapper.table(people).columns).toEqual(people.columns);
  });

  test('a column that the source left unread is no typo', () => {
    const mapper = properties('firn.source.excludeColumns=shop.people.ssn');
    expect(people.columns.map(({ name }) => mapper.mapping.selection.column(people, name))).toEqual([
      true,
      true,
      true,
      false,
    ]);
    expect(columnNames(mapper.table(tableOf('shop.people', 'id:int, name, email')))).toBe('id, name, email');
  });

  test('a rename at the source does not release one, even after a restart', () => {
    const mapper = properties('firn.source.excludeColumns=shop.people.ss*');
    mapper.events(insert(people, '1'), commit);
    expect(failure(() => mapper.table({ ...people, name: 'clients' }))).toMatch(
      /shop.people.ssn is now shop.clients.ssn/,
    );
    expect(failure(() => mapper.table(tableOf('shop.people', 'id:int, name, email, tax', { id: '16384' })))).toMatch(
      /is now shop.people.tax/,
    );
  });

  test('a key can be hashed, but not excluded', () => {
    const mapper = properties('firn.hash.columns=id', `firn.hash.key=${KEY}`);
    expect(mapper.lines(remove(people, '1'))).toEqual([`delete (${hash('1')}, ?, ?, ?)`]);
    expect(failure(() => properties('firn.source.excludeColumns=*.*.id').table(people))).toMatch(
      /id is part of the key/,
    );
  });

  test('a filter may read one, and COLMAP may only rename a hashed one', () => {
    const map = (options: string) => params(`MAP shop.people, TARGET t.p, ${options};`, PRIVATE.join('\n'));
    expect(
      map("WHERE (ssn = '1')").lines(insert(people, '1', 'a', null, '1'), insert(people, '2', 'b', null, '2')),
    ).toEqual(['insert (1, a, NULL)']);
    expect(map('COLMAP (id = id, mail = email)').lines(insert(people, '1', 'a', 'e', 's'))).toEqual([
      `insert (1, ${hash('e')})`,
    ]);
    expect(failure(() => map('COLMAP (USEDEFAULTS, x = ssn)').table(people))).toMatch(/ssn, which is excluded/);
    expect(failure(() => map('COLMAP (USEDEFAULTS, x = @STRUP(email))').table(people))).toMatch(
      /email, which is hashed/,
    );
  });

  test('hashing needs its key', () => {
    expect(failure(() => properties('firn.hash.columns=a.b.c'))).toMatch(/firn.hash.key is required/);
  });
});

describe('options of a table', () => {
  test("a declared key is enforced only if it is the source's own", () => {
    expect(properties('firn.table.SHOP.people.keys=EMAIL, name').table(people)).toMatchObject({
      key: [2, 1],
      keyEnforced: false,
    });
    expect(properties('firn.table.shop.people.keys=id').table(people)).toBe(people);
    expect(failure(() => properties('firn.table.shop.people.keys=emai').table(people))).toMatch(
      /firn.table.shop.people.keys.*did you mean email/,
    );
  });

  test('a source is told of declared keys under its own names', () => {
    expect(properties('firn.table.shop.people.keys=email').mapping.selection.keys?.(people)).toEqual(['email']);
    const { selection } = params('MAP shop.people, TARGET a.b, KEYCOLS (nr), COLMAP (nr = id);').mapping;
    expect([selection.keys?.(people), selection.keys?.({ name: 'other' })]).toEqual([['id'], undefined]);
  });

  test("templates name the target, and a table's own setting wins", () => {
    const mapper = properties(
      'firn.table.shop.people.mode=history',
      'firn.table.shop.*.mode=append',
      'firn.mode=softDelete',
      'firn.targetSchema=raw_{schema}',
      'firn.targetTable="{table}.v1"',
    );
    expect(mapper.table(people)).toMatchObject({
      id: '16384',
      name: 'people',
      target: {
        schema: { text: 'raw_shop' },
        name: { text: 'people.v1', verbatim: true },
        mode: 'history',
      },
    });
    expect(mapper.table(tableOf('hr.staff', 'id')).target?.mode).toBe('softDelete');
  });

  test('a type override retypes the column and converts its values', () => {
    const table = tableOf('s.t', 'id, at, ok, price');
    const mapper = properties(
      'firn.table.s.t.type.at=timestamp',
      'firn.table.s.t.type.OK=boolean',
      'firn.table.s.t.type.price=NUMBER(8, 2)',
    );
    expect(mapper.table(table).columns.map(({ type }) => type)).toEqual([
      { kind: 'text' },
      { kind: 'timestamp' },
      { kind: 'boolean' },
      { kind: 'decimal', precision: 8, scale: 2 },
    ]);
    expect(mapper.lines(insert(table, '1', '1994-09-30:15:33:00', 'Y', '1.5'))).toEqual([
      'insert (1, 1994-09-30 15:33:00, true, 1.5)',
    ]);
    expect(failure(() => properties('firn.table.s.t.type.nope=date').table(table))).toMatch(/has no column nope/);
  });

  test("a type that a table's own overrides does not convert its values", () => {
    const mapper = properties('firn.table.s.t.type.ok=text', 'firn.table.s.*.type.OK=boolean');
    expect(mapper.lines(insert(tableOf('s.t', 'id, ok'), '1', 'Y'))).toEqual(['insert (1, Y)']);
  });

  test('commit time and operation become columns, except where they would hide a keyless row', () => {
    const mapper = properties('firn.commitTimeColumn=changed_at', 'firn.operationColumn=op');
    const table = tableOf('s.t', 'id');
    expect(mapper.lines(change('copy', table, null, ['1']), update(table, ['1'], ['2']), remove(table, '2'))).toEqual([
      `copy (1, ${COMMITTED}, INSERT)`,
      `update (1, ?, ?) -> (2, ${COMMITTED}, UPDATE)`,
      `delete (2, ${COMMITTED}, DELETE)`,
    ]);
    expect(columnNames(mapper.table({ ...table, key: [] }))).toBe('id');
    expect(mapper.logs.join()).toMatch(/changed_at is not added/);
  });
});
