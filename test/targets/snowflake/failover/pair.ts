import type { AccountOptions } from '../../../standin/account.ts';
import { type Standin, startStandin } from '../../../standin/index.ts';
import { Organization } from '../../../standin/replication.ts';
import { Relay } from '../../../support/relay.ts';
import { snowflakeProperties } from '../../../support/rig.ts';

export const WHOLE_GROUP = `OBJECT_TYPES = DATABASES, USERS, ROLES, WAREHOUSES, INTEGRATIONS ALLOWED_DATABASES = db
  ALLOWED_INTEGRATION_TYPES = STORAGE INTEGRATIONS ALLOWED_ACCOUNTS = org.west REPLICATION_SCHEDULE = '10 MINUTE'`;

/** Two accounts in the failover group DR, and a connection URL that leads to one of them. `east` is primary first. */
export async function startPair(group = WHOLE_GROUP, options: AccountOptions = {}) {
  const organization = new Organization();
  const east = await startStandin({ ...options, organization, name: 'EAST' });
  const west = await startStandin({ ...options, organization, name: 'WEST' });
  await east.query(`CREATE FAILOVER GROUP dr ${group}`);
  await west.query('CREATE FAILOVER GROUP dr AS REPLICA OF org.east.dr');
  const connection = await Relay.start(east.url);
  return {
    east,
    west,
    properties: snowflakeProperties(east.jdbcUrl.replace(`:${east.port}`, `:${connection.port}`)),
    refresh: (account: Standin) => account.query('ALTER FAILOVER GROUP dr REFRESH'),
    promote: (account: Standin) => account.query('ALTER FAILOVER GROUP dr PRIMARY'),
    /** Client Redirect. */
    redirect(account: Standin): void {
      connection.to = account.url;
    },
    async [Symbol.asyncDispose]() {
      await connection[Symbol.asyncDispose]();
      await Promise.all([east.close(), west.close()]);
    },
  };
}
