import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { silentLog } from '../../src/core/log.ts';
import { serveHttp } from '../../src/monitor/http.ts';
import { Daemon, Shop } from '../cli/service/daemon.ts';
import { eventually } from '../support/firn.ts';
import { openBrowser } from './browser.ts';
import { NOW, observationOf } from './observation.ts';

const MARKUP = '<img src=x onerror="document.title=1"><b>&amp;\'';

let browser: Browser;
beforeAll(async () => {
  browser = await openBrowser();
});
afterAll(() => browser?.close());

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
  const source = { oldestFileNeeded: MARKUP, copies: [{ table: MARKUP, rows: 250, estimate: 1000 }] };
  const { about, status } = observationOf({
    state: 'retrying',
    position: MARKUP,
    source,
    lastError: failure,
    recentErrors: [failure],
  });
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
  const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
  await page.goto(server.url);
  expect((await page.locator('main').innerText()).split(MARKUP)).toHaveLength(7);
  expect([await page.locator('img').count(), await page.title()]).toEqual([0, 'shop · firn']);
  expect(await page.locator('progress').getAttribute('value')).toBe('0.25');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);
});
