import { type Browser, chromium } from 'playwright-core';
import { installed } from '../support/debian.ts';

const OFFLINE = ['quic', 'gpu', 'background-networking', 'component-update', 'sync'].map((part) => `--disable-${part}`);

export function openBrowser(): Promise<Browser> {
  return chromium.launch({ executablePath: installed('chromium'), args: [...OFFLINE, '--no-first-run'] });
}
