import { key, section } from '../../../config/section.ts';
import { duration, flag, parsed } from '../../../config/values.ts';
import { objectName } from '../object-name.ts';

const accountUrls = parsed('a comma list of URLs such as https://myorg-myaccount.snowflakecomputing.com', (given) => {
  const urls = given.split(',').map((url) => url.trim().replace(/\/$/, ''));
  const isPlain = (url: string) => /^https?:\/\/[\w.-]+(:\d+)?$/.test(url) && URL.canParse(url);
  return urls.every(isPlain) ? urls : undefined;
});

const KEYS = {
  group: key('firn.failover.group', objectName, {
    description:
      'The failover group that replicates the target database. `firn check` audits it, and a running firn watches which account is primary.',
  }),
  holdBack: key('firn.failover.holdBack', duration, {
    description:
      'Acknowledges a batch to the source only once another has committed this much later, so that the source keeps what a secondary may lack.',
  }),
  accounts: key('firn.failover.accounts', accountUrls, {
    description:
      'The URL of every account in the group, the primary too. firn acknowledges only what all of their checkpoints show.',
  }),
  pollInterval: key('firn.failover.pollInterval', duration, {
    default: '10m',
    description: 'How often firn asks those accounts for their checkpoints, and asks which is primary.',
  }),
  stageFiles: key('firn.failover.stageFiles', flag, {
    default: 'false',
    description:
      'Gives the internal stage a directory table, so that the files which `firn.stage.retention` keeps are replicated too.',
  }),
};

/** Times are in milliseconds. */
export const failover = section('Snowflake: failover', KEYS, ({ accounts = [], ...rest }, context) => {
  const given = [KEYS.group, KEYS.holdBack, KEYS.accounts].find((each) => context.has(each));
  if (!given && context.has(KEYS.pollInterval))
    context.problem(
      KEYS.pollInterval,
      'has nothing to poll',
      `Set ${KEYS.group.name} or ${KEYS.accounts.name}, or remove it.`,
    );
  return {
    ...rest,
    accounts,
    /** The first of the properties that make the pipeline ready for a failover. Undefined if it has none. */
    enabledBy: given?.name,
  };
});
