// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are references in properties files
import { join } from 'node:path';
import zlib from 'node:zlib';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { load, problemsOf, TRAIL } from './load.ts';

afterEach(() => void vi.unstubAllEnvs());

test('two lines make a pipeline into DuckDB, with paths beside the file', () => {
  const { settings, notices, root } = load(TRAIL);
  expect(notices).toEqual([]);
  expect(settings).toMatchObject({
    pipeline: { name: 'shop', dir: join(root, 'firn-tmp'), memory: 256 * 2 ** 20 },
    source: { kind: 'trail' },
    trail: { path: join(root, 'dirdat') },
    target: { kind: 'duckdb' },
    apply: { rollInterval: 180_000, codec: 'null', createTable: true, fullImagesPromisedBy: undefined },
    duckdb: { path: join(root, 'shop.duckdb') },
  });
  expect(settings.snowflake).toBeUndefined();
});

test('every problem is listed at once, with its line and its fix', () => {
  const lines = ['firn.source=trail', 'firn.memory=256', '', 'firn.onBadVale=stop', 'firn.schema=stop # please'];
  expect(problemsOf(lines)).toEqual([
    'shop.properties:2 firn.memory cannot be "256". The value must be a size above zero with its unit, such as 64k, 256m or 2g.',
    'shop.properties:4 firn.onBadVale is unknown. Did you mean firn.onBadValue?',
    'shop.properties:5 firn.schema cannot be "stop # please". The value must be evolve or stop. A comment needs a line of its own.',
    expect.stringMatching(/^shop.properties firn.source.path is required/),
  ]);
  expect(() => load(lines)).toThrow(/4 problems:(\n.*shop.properties.*){4}$/);
});

test.each([
  ['500ms', 500],
  ['30sec', 30_000],
  ['1.5 S', 1500],
  ['15m', 900_000],
  ['1h', 3_600_000],
  ['2000', 2000],
])('a roll interval of %s is %i ms, and wins over the older key', (given, ms) => {
  const lines = [`gg.handler.snowflake.fileRollInterval=${given}`, 'gg.aggregate.operations.flush.interval=7'];
  expect(load([...TRAIL, ...lines]).settings.apply.rollInterval).toBe(ms);
});

describe('a file as people save it', () => {
  const text = 'firn.source=trail\nfirn.source.path=données\nfirn.onBadValue=stop\n';
  test.each([
    ['a byte-order mark and CRLF', Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`)],
    ['CR alone', Buffer.from(text.replaceAll('\n', '\r'))],
    [
      'odd case and spacing',
      Buffer.from(' FIRN.Source = TRAIL  \nfirn.source.PATH: donn\\u00e9es \nfirn.onbadvalue Stop'),
    ],
  ])('reads the same with %s', (_, bytes) => {
    const { settings, root, notices } = load(bytes);
    expect([settings.trail.path, settings.pipeline.onBadValue, notices]).toEqual([join(root, 'données'), 'stop', []]);
  });

  test('is refused as UTF-16 with no byte-order mark', () => {
    expect(() => load(Buffer.from(text, 'utf16le'))).toThrow(/not UTF-8 at line 1 .*save it as UTF-8/);
  });

  test.each(['users\\dirdat\\tr', 'users\\\\dirdat\\\\tr'])('may have the Windows path %s', (path) => {
    const { settings, root } = load(['firn.source=trail', `firn.source.path=${path}`]);
    expect(settings.trail).toMatchObject({ path: join(root, 'users/dirdat/tr') });
  });

  test('keeps the backslashes of a regular expression', () => {
    const [pattern] = load([...TRAIL, 'firn.source.tables=/shop\\.t\\d+/']).settings.mapping.tables ?? [];
    expect(pattern?.text).toBe('/shop\\.t\\d+/');
  });
});

test.each([
  ['firn.dir=C:\\users\\firn', /Windows drive/],
  ['firn.dir="scratch"', /Remove the quotes/],
  ['firn.dir=scratch\\\nfirn.onBadValue=stop', /backslash ends this line/],
  ['firn.dir=<scratch folder>', /placeholder <scratch folder>/],
  ['firn.dir=${env:FIRN_TEST_UNSET}', /FIRN_TEST_UNSET, which is not set/],
  ['firn.dir=${file:absent}', /absent, but it does not exist/],
  ['firn.dir=${env:HOME', /no closing brace/],
  ['firn.dir', /not key=value/],
  ['export firn.dir=scratch', /no key that firn knows/],
  ['firn.name=a/b', /ASCII letters/],
  ['firn.number.precision=10', /scale is 18, above the precision of 10/],
  ['gg.target=iceberg', /catalogUri is required/],
  [
    'gg.eventhandler.snowflake.connectionURL=jdbc:snowflake://a.test/?db=D&user=u&password=long-enough-to-mask\nfirn.apply.atomic=false\nfirn.failover.accounts=https://b.test',
    /firn.apply.atomic cannot be used with firn.failover.accounts/,
  ],
  ['firn.shard=5/4', /such as 2\/4/],
  ['firn.table.a.b.splitAt=5', /is for a sharded pipeline/],
  ['firn.shard=1/3\nfirn.table.a.b.splitAt=5', /has 1 values/],
  ['gg.target=duckdb\ngg.stage=s3', /gg.stage is for firn.target=snowflake/],
  ['gg.handler.out.type=kafka', /not supported by this version/],
  ['gg.target=duckdb\ngg.eventhandler.snowflake.tableType=iceberg', /tableType is for firn.target=snowflake/],
  ['gg.validate.keyupdate=maybe', /must be true or false/],
  ['gg.eventhandler.snowflak.connectionURL=x', /Did you mean gg.eventhandler.snowflake.connectionURL/],
  ['gg.handler.snow.fileRollInterval=1s', /Did you mean gg.handler.snowflake.fileRollInterval/],
  ['gg.traget=snowflake', /Did you mean gg.target/],
  ['firn.table.shop.orders.key=id', /Did you mean firn.table.shop.orders.keys/],
  ['gg.eventhandler.snowflake.UserName=', /firn.snowflake.account is required/],
])('%j is one problem', (line, expected) => {
  expect(problemsOf([...TRAIL, line])).toEqual([expect.stringMatching(expected)]);
});

test('values are filled in once, from the environment and from files', () => {
  vi.stubEnv('PART', '${file:name}');
  const lines = ['firn.name=${file:name}', 'firn.source.unavailableValue=CDATA[ <a>${env:PART} ]'];
  const { settings } = load([...TRAIL, ...lines], { name: 'orders\n' });
  expect(settings).toMatchObject({ pipeline: { name: 'orders' }, trail: { placeholder: ' <a>${file:name} ' } });
});

test.each(['p@ss/w&rd#', 'p%40ss%2Fw%26rd%23'])('the password %s survives being filled into a URL', (password) => {
  vi.stubEnv('PASSWORD', password);
  const { postgres, snowflake } = load([
    'firn.source=postgres',
    'firn.source.url=postgres://ann:${env:PASSWORD}@db/shop',
    'gg.eventhandler.snowflake.connectionURL=jdbc:snowflake://h/?password=${env:PASSWORD}&user=ann&db=d',
  ]).settings;
  expect(postgres).toMatchObject({ url: 'postgres://ann:p%40ss%2Fw%26rd%23@db/shop' });
  expect(snowflake?.connection.credential).toMatchObject({ password: 'p@ss/w&rd#' });
});

test('a variable that is set but empty does not bring the default back', () => {
  vi.stubEnv('HIDDEN', '');
  expect(problemsOf([...TRAIL, 'firn.source.excludeColumns=${env:HIDDEN}'])).toEqual([expect.stringMatching(/empty/)]);
});

test('JVM keys get a notice; repeated and foreign keys get a warning', () => {
  const lines = ['gg.classpath=<jars>', 'jvm.bootoptions=-Xmx8g', 'firn.memory=1g', 'FIRN.memory=2g', 'gg.acks=1'];
  const { settings, notices } = load([...TRAIL, ...lines]);
  expect(settings.pipeline.memory).toBe(2 ** 31);
  expect(notices.map(({ level, message }) => `${level} ${message}`)).toEqual([
    expect.stringMatching(/^info gg.classpath is not needed/),
    expect.stringMatching(/^info jvm.bootoptions is not needed/),
    'warning FIRN.memory replaces the value on line 5',
    'warning gg.acks is unknown, and has no effect',
  ]);
});

test('with firn.target=duckdb the behaviour keys hold, and the login is not read', () => {
  const handler = 'gg.eventhandler.snowflake';
  const lines = ['gg.target=duckdb', `${handler}.deleteInsert=TRUE`, `${handler}.Password=\${env:FIRN_TEST_UNSET}`];
  const { settings, notices } = load([...TRAIL, ...lines]);
  expect(settings).toMatchObject({
    target: { kind: 'duckdb' },
    apply: { deleteInsert: true, fullImagesPromisedBy: `${handler}.deleteInsert=true` },
  });
  expect(settings.snowflake).toBeUndefined();
  expect(notices).toMatchObject([
    { level: 'info', message: `${handler}.Password is not read, as the target is duckdb` },
  ]);
});

test('zstandard is accepted exactly where Node has it', () => {
  const lines = [...TRAIL, 'firn.avro.codec=zstandard'];
  if ('zstdCompress' in zlib) expect(load(lines).settings.apply.codec).toBe('zstandard');
  else expect(problemsOf(lines)).toEqual([expect.stringMatching(/Node v.* lacks/)]);
});
