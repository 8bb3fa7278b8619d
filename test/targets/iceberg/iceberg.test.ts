import { afterAll, beforeAll } from 'vitest';
import { installPython } from '../../support/python.ts';
import { cloudTests } from './clouds.ts';
import { commandTests } from './commands.ts';
import { commitTests } from './commits.ts';
import { Lake, PYICEBERG } from './lake.ts';
import { tableTests } from './tables.ts';

let lake: Lake;
beforeAll(async () => {
  await installPython(PYICEBERG);
  lake = await Lake.start();
});
afterAll(() => lake?.[Symbol.asyncDispose]());

for (const tests of [tableTests, commitTests, commandTests, cloudTests]) tests(() => lake);
