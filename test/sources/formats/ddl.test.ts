import { expect, test } from 'vitest';
import type { DdlDialect } from '../../../src/sources/formats/ddl/dialect.ts';
import { ddlEvent } from '../../../src/sources/formats/ddl/statement.ts';

function actionsOf(dialect: DdlDialect, statement: string) {
  return ddlEvent({ statement, dialect, object: { schema: 'S', name: 'T' }, place: '', transaction: { time: null } })
    .actions;
}

test.for([
  ['oracle', 'c number(5,2) default -.5', '-0.5'],
  ['oracle', 'c number(5,2) default 1.005', undefined],
  ['oracle', 'c integer default on null (3) not null', '3'],
  ['oracle', 'c number default 1 + 1', undefined],
  ['oracle', "c varchar2(9 char) default 'it''s \\' --note", "it's \\"],
  ['oracle', "c varchar2(9) default ''", null],
  ['oracle', "c varchar2(9) default 'a' || 'b'", undefined],
  ['oracle', "c date default date '2020-02-03'", '2020-02-03 00:00:00'],
  ['oracle', "c date default to_date('2020-02-03 04:05:06', 'yyyy-mm-dd hh24:mi:ss')", '2020-02-03 04:05:06'],
  ['oracle', "c date default '03-FEB-20'", undefined],
  ['oracle', 'c# number default s.nextval', undefined],
  ['oracle', 'c number generated always as identity', undefined],
  ['oracle', 'c number not null', null],
  ['mysql', "c varchar(9) character set utf8mb4 not null default 'a\\'b' comment 'default'", "a'b"],
  ['mysql', 'c text not null', ''],
  ['mysql', "c decimal(6,2) unsigned default '1.50' first", '1.50'],
  ['mysql', 'c tinyint(1) default true', '1'],
  ['mysql', 'c datetime default current_timestamp', undefined],
  ['mysql', "c timestamp null default '2020-01-01 00:00:00'", undefined],
  ['mysql', "c enum('a','b') not null", undefined],
  ['mysql', 'c json', null],
] as const)('in %s, the rows get from ADD %s: %j', ([dialect, column, value]) => {
  expect(actionsOf(dialect, `alter table t add ${column}`)).toMatchObject([{ columns: [{ kind: 'add', value }] }]);
});

test.for([
  ['oracle', 'alter table t add supplemental log data (all) columns'],
  ['oracle', 'alter table t add partition p values less than (9)'],
  ['oracle', 'alter table t drop primary key drop index'],
  ['oracle', 'alter table t modify c default 3'],
  ['oracle', 'alter table t move tablespace users online'],
  ['oracle', "comment on table t is 'drop partition'"],
  ['oracle', 'create or replace view v as select * from t'],
  ['oracle', 'grant select on t to u'],
  ['mysql', 'alter table t alter c set default 3, add unique key (c), engine=InnoDB'],
  ['mysql', 'drop /*!40005 temporary */ table t'],
] as const)('in %s, %s changes no row', ([dialect, statement]) => {
  expect(actionsOf(dialect, statement)).toEqual([]);
});

test.for([
  ['oracle', 'alter table t truncate subpartition p'],
  ['oracle', 'alter table t move including rows where c = 1'],
  ['oracle', 'alter table other exchange partition p with table t'],
  ['oracle', 'create table t as select * from u'],
  ['oracle', 'flashback table t to before drop'],
  ['oracle', ''],
  ['mysql', 'alter ignore table t add unique (c)'],
  ['mysql', 'alter table t import tablespace'],
  ['mysql', 'alter table t convert to character set latin1'],
] as const)('in %s, %j cannot be followed', ([dialect, statement]) => {
  const table = { schema: 'S', name: 'T' };
  expect(actionsOf(dialect, statement)).toContainEqual({ kind: 'unsupported', table, reason: expect.any(String) });
});
