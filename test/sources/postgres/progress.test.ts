import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { silentLog } from '../../../src/core/log.ts';
import { showProgress } from '../../../src/monitor/progress.ts';

const status = () => ({ copies: [{ table: 'public.orders', rows: 25_000, estimate: 100_000 }] });

beforeEach(() => void vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] }));
afterEach(() => void vi.useRealTimers());

test('without a terminal, a copy reports its progress in log lines', async () => {
  const lines: string[] = [];
  const log = { ...silentLog, info: (_: unknown, message: string) => void lines.push(message) };
  const progress = await showProgress(status, log, { isTTY: false } as NodeJS.WriteStream);
  vi.advanceTimersByTime(10_000);
  progress.stop();
  vi.advanceTimersByTime(10_000);
  expect(lines).toEqual(['copying public.orders: 25,000 rows, about 25%']);
});

test('a copy that has resumed reports the rate of its new rows, and the time left', async () => {
  const lines: string[] = [];
  const log = { ...silentLog, info: (_: unknown, message: string) => void lines.push(message) };
  const rows = [400_000, 410_000];
  const moving = () => ({ copies: [{ table: 'public.orders', rows: rows.shift() ?? 0, estimate: 1_010_000 }] });
  const progress = await showProgress(moving, log, { isTTY: false } as NodeJS.WriteStream);
  vi.advanceTimersByTime(20_000);
  progress.stop();
  expect(lines.at(-1)).toBe('copying public.orders: 410,000 rows, about 40%, 1,000/s, 10 min left');
});

test('on a terminal a copy shows a bar, which a log line erases first', async () => {
  let screen = '';
  const write = (text: string) => {
    screen += text;
  };
  const terminal = { isTTY: true, columns: 80, write } as unknown as NodeJS.WriteStream;
  const progress = await showProgress(status, silentLog, terminal);
  vi.advanceTimersByTime(200);
  terminal.write('a log line\n');
  progress.stop();
  expect(screen).toBe(
    `\r\x1b[K${'█'.repeat(6)}${'░'.repeat(18)} 25,000 rows, about 25%  public.orders\r\x1b[Ka log line\n`,
  );
});
