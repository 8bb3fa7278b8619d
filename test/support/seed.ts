import fc from 'fast-check';
import { IS_LONG_RUN } from './long.ts';

// The seed of every property test that names none. `npm test` always tries the same inputs, so that it fails only for a
// change that broke something. The long run tries new ones, and a failure prints the seed that repeats it.
const seed = process.env.FIRN_SEED ?? (IS_LONG_RUN ? undefined : 1);
if (seed !== undefined) fc.configureGlobal({ seed: Number(seed) });
