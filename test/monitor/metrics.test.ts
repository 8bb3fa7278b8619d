import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Metrics } from '../../src/monitor/metrics.ts';
import { unpacked } from '../support/debian.ts';
import { Folder } from '../support/folder.ts';
import { observationOf } from './observation.ts';

const ALERTS = 'config/monitoring/alerts.yaml';
const read = (path: string) => readFileSync(path, 'utf8');
const metrics = new Metrics('shop');
const rules: { alert: string; expr: string }[] = parse(read(ALERTS)).groups[0].rules;
const dashboard: { panels: { targets: { expr: string }[] }[] } = JSON.parse(read('config/monitoring/dashboard.json'));
const queries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
const namesIn = (text: string) => new Set(text.match(/\b(firn|process|nodejs)_\w+/g));
const exported = async () => namesIn((await metrics.render(observationOf())).replace(/^#.*/gm, ''));

let promtool: (args: string[], input?: string) => string;
beforeAll(() => {
  const path = unpacked('promtool', 'prometheus');
  promtool = (args, input) => execFileSync(path, args, { input, encoding: 'utf8', stdio: 'pipe' });
});

test('promtool accepts the metrics, with a table name that needs escaping', async () => {
  const [orders] = observationOf().status.tables;
  const text = await metrics.render(observationOf({ tables: orders && [{ ...orders, table: 'a"b\\c\nd' }] }));
  expect(text).toContain('firn_changes_total{table="a\\"b\\\\c\\nd",operation="insert",pipeline="shop"} 9');
  expect(promtool(['check', 'metrics'], text)).toBe('');
});

test('what is no longer known has no sample, and is never zero', async () => {
  await exported();
  const text = await metrics.render(observationOf({ source: {}, lastBatch: null, lagMs: null }));
  expect(text.match(/^firn_(lag|fold|copy|oldest|source_(held|backlog)).*/gm)).toBeNull();
  // A source that has never spoken has been silent since the start.
  expect(text).toContain('firn_source_silence_seconds{pipeline="shop"} 60\n');
});

test('every metric that the dashboard and the rules name is exported', async () => {
  const [named, have] = [namesIn([...queries, ...rules.map(({ expr }) => expr)].join(' ')), await exported()];
  expect(named.size).toBeGreaterThan(15);
  expect([...named].filter((name) => !have.has(name))).toEqual([]);
});

test("the docs name each of firn's metrics and alerts", async () => {
  const own = [...(await exported())].filter((name) => name.startsWith('firn_'));
  expect(own.filter((name) => !namesIn(read('docs/operate/monitoring.md')).has(name))).toEqual([]);
  expect(rules.filter(({ alert }) => !read('docs/operate/runbook.md').includes(alert))).toEqual([]);
});

test("the dashboard's queries are valid PromQL", () => {
  using folder = new Folder();
  const rules = queries.map((expr, index) => ({ record: `query${index}`, expr: expr.replaceAll('$window', '15m') }));
  const file = folder.write('queries.yaml', JSON.stringify({ groups: [{ name: 'dashboard', rules }] }));
  expect(promtool(['check', 'rules', file])).toContain(`SUCCESS: ${queries.length} rules found`);
});

test('each alert fires on its fault, and not on a healthy or idle pipeline', () => {
  const cases = 'test/monitor/alerts.test.yaml';
  expect(rules.filter(({ alert }) => !read(cases).includes(`alertname: ${alert}`))).toEqual([]);
  expect(promtool(['test', 'rules', cases])).toContain('SUCCESS');
});
