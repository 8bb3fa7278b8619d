import { pipeline } from '../../config/pipeline.ts';
import { key, section } from '../../config/section.ts';
import { source } from '../../config/source.ts';
import { target } from '../../config/target.ts';
import { flag, list, parsed } from '../../config/values.ts';
import { delivery } from '../../targets/snowflake/ingest/config.ts';

const csn = parsed('a CSN as firn trail dump shows it, such as 7824137832', (given) =>
  /^[\da-f]+([/:.][\da-f]+)*$/i.test(given) ? given : undefined,
);

const KEYS = {
  isLoad: key('firn.initialLoad', flag, {
    default: 'false',
    description:
      "Makes this pipeline an initial load: its trail holds the tables' rows, and another pipeline brings the changes.",
  }),
  csn: key('firn.initialLoad.csn', csn, {
    description:
      'The commit sequence number (CSN) that the loaded rows are as of. It can be corrected, by running the load again, until a pipeline follows the load.',
  }),
  loads: key('firn.afterLoad', list, {
    description: 'The `firn.name` of each initial load that this pipeline follows.',
  }),
};

export type InstantiationSettings =
  | { readonly role: 'load'; readonly csn: string | undefined }
  | { readonly role: 'changes'; readonly loads: readonly string[] };

/** Undefined for a pipeline that neither is an initial load nor follows one. */
export const instantiation = section(
  'Initial load',
  KEYS,
  ({ isLoad, csn, loads }, context): InstantiationSettings | undefined => {
    if (csn !== undefined && !isLoad) context.problem(KEYS.csn, 'is for an initial load', 'Add firn.initialLoad=true.');
    if (!isLoad && !loads?.length) return undefined;
    const given = isLoad ? KEYS.isLoad : KEYS.loads;
    const kind: string = context.section(source).kind;
    if (context.section(delivery).kind !== 'merge' || !['duckdb', 'snowflake'].includes(context.section(target).kind)) {
      context.problem(given, 'is for stage and merge into Snowflake or DuckDB', `Remove ${given.name}.`);
    }
    if (isLoad) {
      if (kind !== 'trail') context.problem(given, 'is for a trail source', `Remove ${given.name}.`);
      if (loads?.length)
        context.problem(KEYS.loads, 'is for the change pipeline', 'Give it a properties file of its own.');
      return { role: 'load', csn };
    }
    if (kind === 'postgres' || kind === 'mysql') {
      context.problem(given, 'is not for a database source, which firn copies by itself', `Remove ${given.name}.`);
    }
    if (loads?.includes(context.section(pipeline).name)) {
      context.problem(given, 'names this pipeline', "List the initial loads' firn.name values.");
    }
    return { role: 'changes', loads: [...new Set(loads)] };
  },
);
