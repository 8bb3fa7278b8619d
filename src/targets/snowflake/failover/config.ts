import { key, section } from '../../../config/section.ts';
import { target } from '../../../config/target.ts';
import { duration, flag, parsed } from '../../../config/values.ts';
import { objectName } from '../object-name.ts';

const accountUrls = parsed('a comma list of URLs such as https://myorg-myaccount.snowflakecomputing.com', (given) => {
  const urls = given.split(',').map((url) => url.trim().replace(/\/$/, ''));
  const isPlain = (url: string) => /^https?:\/\/[\w.-]+(:\d+)?$/.test(url) && URL.canParse(url);
  return urls.every(isPlain) ? urls : undefined;
});

const KEYS = {
  group: key('firn.failover.group', objectName),
  holdBack: key('firn.failover.holdBack', duration),
  accounts: key('firn.failover.accounts', accountUrls),
  pollInterval: key('firn.failover.pollInterval', duration, { default: '10m' }),
  stageFiles: key('firn.failover.stageFiles', flag, { default: 'false' }),
};

/** Times are in milliseconds. */
export const failover = section(KEYS, ({ accounts = [], ...rest }, context) => {
  const given = Object.values(KEYS).find((each) => context.has(each));
  if (given && context.section(target).kind !== 'snowflake')
    context.problem(given, 'is for a Snowflake target', 'Remove the firn.failover keys.');
  return { ...rest, accounts };
});
