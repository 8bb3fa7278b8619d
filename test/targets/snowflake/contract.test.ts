import { afterAll, beforeAll } from 'vitest';
import { type Standin, startStandin } from '../../standin/index.ts';
import { IS_LONG_RUN } from '../../support/long.ts';
import { Rig, snowflakeProperties } from '../../support/rig.ts';
import { keptValuesByHandContract } from '../contract/kept-values.ts';
import { targetContract } from '../contract.ts';
import { equivalenceSuite } from '../equivalence.ts';

let standin: Standin;
beforeAll(async () => {
  standin = await startStandin();
});
afterAll(() => standin.close());

targetContract(() => snowflakeProperties(standin.jdbcUrl));
if (IS_LONG_RUN) keptValuesByHandContract(() => new Rig(snowflakeProperties(standin.jdbcUrl)));
if (IS_LONG_RUN) equivalenceSuite(() => snowflakeProperties(standin.jdbcUrl), 5);
