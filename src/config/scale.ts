import { instantiation } from '../operations/initial-load/config.ts';
import { snowflake } from '../targets/snowflake/config.ts';
import { failover } from '../targets/snowflake/failover/config.ts';
import { delivery } from '../targets/snowflake/ingest/config.ts';
import { mapping } from '../transform/config.ts';
import { pipeline } from './pipeline.ts';
import { key, section } from './section.ts';
import { source } from './source.ts';
import { target } from './target.ts';
import { flag } from './values.ts';

const KEYS = {
  atomic: key('firn.apply.atomic', flag, {
    default: 'true',
    description:
      'With `false`, the tables of a batch are merged side by side on several connections. A reader may then see one table a batch ahead of another.',
  }),
};

/** How a pipeline's work is spread over connections and processes. */
export const scale = section('Scaling', KEYS, ({ atomic }, context) => {
  const { shard } = context.section(pipeline);
  const { mode, tableRules = [] } = context.section(mapping);
  const merges = context.section(delivery).kind === 'merge' && context.section(target).kind !== 'iceberg';
  const { group, holdBack, accounts } = context.section(failover);
  const holdsBack = group !== undefined || holdBack !== undefined || accounts.length > 0;
  const role = context.section(instantiation)?.role;
  const isInstantiating = role !== undefined;
  if (shard && role === 'changes')
    context.problem(
      'firn.shard',
      'cannot be used with firn.afterLoad',
      'Give each change pipeline its own tables and loads.',
    );

  if (shard && context.has('firn.mysql.serverId'))
    context.problem(
      'firn.mysql.serverId',
      'cannot be used with firn.shard',
      'Remove it, and each shard draws its own.',
    );

  const splits = tableRules.filter((rule) => rule.splitAt);
  for (const { property, splitAt = [] } of splits) {
    if (!shard) context.problem(property, 'is for a sharded pipeline', 'Add firn.shard, such as firn.shard=1/2.');
    else if (splitAt.length !== shard.count - 1)
      context.problem(property, `has ${splitAt.length} values`, `Give ${shard.count - 1}, for ${shard.count} shards.`);
    else if (!merges)
      context.problem(property, 'is for stage and merge', 'Remove it, so that one shard has the table.');
    else if (isInstantiating) context.problem(property, 'cannot be used with an initial load', 'Remove it.');
  }

  const maxConnections = merges ? context.section(snowflake)?.maxConnections : undefined;
  if (!atomic) {
    const refuse = (other: string) => context.problem(KEYS.atomic, `cannot be false with ${other}`, 'Remove it.');
    if (maxConnections === undefined) context.warn(KEYS.atomic, 'has no effect except on merges into Snowflake');
    // A secondary can have the checkpoint of a batch, and neither all its tables nor its staged files.
    else if (holdsBack) refuse('a failover group or hold');
    // Nor may a load be seen as complete before all its tables are.
    else if (role === 'load') refuse('an initial load');
    // Two writers that each hold locks on several connections can deadlock where Snowflake does not see it.
    else if (splits[0]) refuse(splits[0].property);
  }
  const connections = atomic ? 1 : (maxConnections ?? 1);

  // These modes number their rows from one counter, which members would have to take turns at.
  const counts = [mode, ...tableRules.map((rule) => rule.mode)].some((each) => each === 'append' || each === 'history');
  const isKafka = context.section(source).kind === 'kafka';
  return {
    /** On which a batch's tables are merged. */
    connections,
    /** Processes with this name form a group, and do not replace each other. */
    shared: isKafka && merges && !counts && connections === 1 && !holdsBack && !isInstantiating,
  };
});
