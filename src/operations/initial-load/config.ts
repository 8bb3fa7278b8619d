import { pipeline } from '../../config/pipeline.ts';
import { key, section } from '../../config/section.ts';
import { source } from '../../config/source.ts';
import { target } from '../../config/target.ts';
import { flag, list, parsed } from '../../config/values.ts';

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

/** `property` is the one that gave the pipeline its role. */
export type InstantiationSettings = { readonly property: string } & (
  | { readonly role: 'load'; readonly csn: string | undefined }
  | { readonly role: 'changes'; readonly loads: readonly string[] }
);

/** Undefined for a pipeline that neither is an initial load nor follows one. */
export const instantiation = section(
  'Initial load',
  KEYS,
  ({ isLoad, csn, loads }, context): InstantiationSettings | undefined => {
    if (csn !== undefined && !isLoad) context.problem(KEYS.csn, 'is for an initial load', 'Add firn.initialLoad=true.');
    if (!isLoad && !loads?.length) return undefined;
    const given = isLoad ? KEYS.isLoad : KEYS.loads;
    context.section(target).require('sqlMerge', given, context);
    context.section(source)?.require(isLoad ? 'initialLoad' : 'afterLoad', given, context);
    if (isLoad) {
      if (loads?.length)
        context.problem(KEYS.loads, 'is for the change pipeline', 'Give it a properties file of its own.');
      return { role: 'load', property: given.name, csn };
    }
    if (loads?.includes(context.section(pipeline).name)) {
      context.problem(given, 'names this pipeline', "List the initial loads' firn.name values.");
    }
    return { role: 'changes', property: given.name, loads: [...new Set(loads)] };
  },
);
