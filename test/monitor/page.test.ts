import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { silentLog } from '../../src/core/log.ts';
import type { PipelineStatus } from '../../src/core/status.ts';
import { serveHttp } from '../../src/monitor/http.ts';
import { Daemon, Shop } from '../cli/service/daemon.ts';
import { eventually } from '../support/firn.ts';
import { openBrowser } from './browser.ts';
import { NOW, observationOf, tableReport } from './observation.ts';

const MARKUP = '<img src=x onerror="document.title=1"><b>&amp;\'';

let browser: Browser;
beforeAll(async () => {
  browser = await openBrowser();
});
afterAll(() => browser?.close());

/** Serves the page of a pipeline that stands still, and returns its address. */
async function serve(changes: Partial<PipelineStatus>): Promise<string> {
  const { about, status } = observationOf(changes);
  const server = await serveHttp({
    host: '127.0.0.1',
    port: 0,
    limits: { stuckAfter: 1000, statement: 0 },
    about,
    clock: { ...systemClock, now: () => NOW },
    log: silentLog,
    status: () => status,
  });
  onTestFinished(server.close);
  return server.url;
}

test('the page follows a running pipeline by itself, loads nothing else, and says when firn is gone', async () => {
  using shop = new Shop('firn.http.port=0');
  await using daemon = new Daemon(shop.config);
  const [url, page] = [await daemon.url(), await browser.newPage()];
  const [requests, complaints] = [new Set<string>(), [] as string[]];
  page.on('request', (request) => requests.add(request.url()));
  page
    .on('console', (message) => complaints.push(message.text()))
    .on('pageerror', (error) => complaints.push(error.message));
  await page.goto(url);
  expect(await page.locator('main').innerText()).toContain('No table has changed yet');

  shop.write('I', [1, 2, 3]);
  shop.write('D', [2]);
  const cells = page.locator('tr', { hasText: 'shop.orders' }).locator('td');
  await eventually(async () =>
    expect((await cells.allInnerTexts()).slice(0, 4)).toEqual(['shop.orders', '3', '0', '1']),
  );
  expect(await page.locator('.state').innerText()).toBe('running');
  for (const mark of ['circle', 'rect']) expect(await page.locator(`svg ${mark}`).first().isVisible()).toBe(true);
  expect([[...requests], complaints]).toEqual([[url], []]);

  expect(await page.locator('#lost').isVisible()).toBe(false);
  await daemon.stop();
  await page.locator('#lost').waitFor({ timeout: 60_000 });
});

test('names and messages stay text, a copy shows its progress, and a phone needs no sideways scrolling', async () => {
  const failure = { code: 'SNOWFLAKE_INTERRUPTED', message: MARKUP, place: MARKUP, at: NOW };
  const url = await serve({
    state: 'retrying',
    position: MARKUP,
    source: { oldestFileNeeded: MARKUP },
    tables: [
      tableReport(MARKUP, { state: 'copying', progress: { rows: 250, estimate: 1000 } }),
      tableReport(`${MARKUP}2`, { state: 'blocked', reason: MARKUP, fix: MARKUP }),
    ],
    lastError: failure,
    recentErrors: [failure],
  });
  const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
  await page.goto(`${url}?q=${encodeURIComponent(MARKUP)}`);
  expect((await page.locator('main').innerText()).split(MARKUP)).toHaveLength(11);
  expect(await page.locator('#filter').inputValue()).toBe(MARKUP);
  expect([await page.locator('img').count(), await page.title()]).toEqual([0, 'shop · firn']);
  expect(await page.locator('progress').getAttribute('value')).toBe('0.25');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);
});

test('of 3,000 tables, those in trouble come first, and all can be sorted, filtered and paged through', async () => {
  const tables = Array.from({ length: 3000 }, (_, n) => tableReport(`t${String(n).padStart(4, '0')}`, { inserts: n }));
  tables[2500] = tableReport('t2500', { state: 'blocked', reason: 'it has no key', fix: 'Add a key.' });
  tables[1200] = tableReport('t1200', { state: 'drifted', reason: '2 rows differ', fix: 'Repair it.' });
  const page = await browser.newPage();
  await page.goto(await serve({ tables }));
  const names = () => page.locator('#rows tbody tr:not(.why) td:first-child').allInnerTexts();
  const beginsWith = (...first: string[]) =>
    eventually(async () => expect((await names()).slice(0, first.length)).toEqual(first));
  const click = (name: string) => page.getByRole('link', { name, exact: true }).click();

  await beginsWith('t2500', 't1200', 't0000');
  expect(await page.locator('.why').first().innerText()).toMatch(/it has no key\s+Fix: Add a key\./);
  await click('inserts');
  await beginsWith('t2999', 't2998');
  await click('next');
  await beginsWith('t2899');

  await page.locator('#filter').pressSequentially('T120');
  await beginsWith('t1209', 't1208');
  expect([(await names()).length, await page.evaluate('document.activeElement.id')]).toEqual([10, 'filter']);
  await click('drifted 1');
  await eventually(async () => expect(await names()).toEqual(['t1200']));
});
