import { test } from 'vitest';

/** `npm run test:long` runs everything. `npm test` leaves out the slowest cases, to stay short. */
export const IS_LONG_RUN = process.env.FIRN_LONG === '1';

/** A test that only the long run has. */
export function longTest(name: string, body: () => Promise<void>, timeout = 600_000): void {
  if (IS_LONG_RUN) test(name, body, timeout);
}

/** Cases that only the long run has. */
export const inLongRun = <const T>(...cases: T[]): T[] => (IS_LONG_RUN ? cases : []);
