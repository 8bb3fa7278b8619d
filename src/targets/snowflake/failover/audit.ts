import type { Connection } from '../../../core/connection.ts';
import type { Finding } from '../../../core/finding.ts';
import { quote } from '../../../sql/engine.ts';
import { type Shown, show, showIfAllowed } from '../show.ts';

/** A larger file in a directory table fails the whole group's refresh. */
const MAX_FILE_BYTES = 5e9;
const MINUTE = 60_000;
const PIPE_TARGET = /COPY\s+INTO\s+("(?:[^"]|"")+"|[\w$]+)(?:\.(?:"(?:[^"]|"")+"|[\w$]+)){2}/i;

/** What a pipeline needs of a failover group. Times are in milliseconds. */
export interface FailoverNeeds {
  readonly group: string;
  /** The one with the checkpoint, and every other that holds a replicated table. */
  readonly databases: readonly string[];
  readonly integration?: string;
  readonly volume?: string;
  /** The internal stage, if the pipeline uses one. */
  readonly stage?: { readonly sql: string; readonly schemaSql: string; readonly name: string };
  readonly replicatesFiles: boolean;
  readonly retainsFiles: boolean;
  readonly maxBatchSize: number;
  readonly holdBack?: number;
  readonly asksAccounts: boolean;
}

const finding = (level: Finding['level'], message: string, fix?: string): Finding => ({
  level,
  subject: 'failover',
  message,
  fix,
});

/** Whether a promoted secondary would have all that the pipeline needs to go on. */
export async function auditFailover(session: Connection, needs: FailoverNeeds): Promise<Finding[]> {
  const name = needs.group;
  const rows = (await show(session, 'SHOW FAILOVER GROUPS')).filter((row) => row.name === name);
  const primary = rows.find((row) => row.is_primary?.toLowerCase() === 'true');
  const members = primary && (await showIfAllowed(session, `SHOW DATABASES IN FAILOVER GROUP ${quote(name)}`));
  if (!primary || !members) {
    const fix = `Correct firn.failover.group, or GRANT MONITOR ON FAILOVER GROUP ${quote(name)} to the role.`;
    return [finding('error', `failover group ${name} does not exist, or the role may not monitor it`, fix)];
  }
  const replicated = new Set(members.map((database) => database.name));
  const findings = needs.databases
    .filter((database) => !replicated.has(database))
    .map((database) => {
      const fix = `ALTER FAILOVER GROUP ${quote(name)} ADD ${quote(database)} TO ALLOWED_DATABASES;`;
      return finding('error', `database ${database} is not in ${name}, or the role lacks MONITOR on it`, fix);
    });
  if (rows.length === 1) {
    const fix = `In the other account: CREATE FAILOVER GROUP ${quote(name)} AS REPLICA OF ${primary.primary};`;
    findings.push(finding('warning', `${name} has no secondary`, fix));
  }
  findings.push(...auditTypes(primary, needs), ...auditHold(primary, needs), ...(await auditStage(session, needs)));
  for (const database of needs.databases) findings.push(...(await auditPipes(session, database, replicated, name)));
  const isSound = findings.every(({ level }) => level !== 'error');
  return isSound ? [finding('ok', `${name} replicates ${needs.databases.join(', ')}`), ...findings] : findings;
}

function auditTypes(group: Shown, { group: name, integration, volume }: FailoverNeeds): Finding[] {
  const lists = (list: string | null | undefined, item: string) =>
    (list ?? '').split(',').some((each) => each.trim().replaceAll('_', ' ') === item);
  const findings: Finding[] = [];
  const hasIntegrations =
    lists(group.object_types, 'INTEGRATIONS') && lists(group.allowed_integration_types, 'STORAGE INTEGRATIONS');
  if (integration && !hasIntegrations) {
    const fix = 'Add INTEGRATIONS to its OBJECT_TYPES, and STORAGE INTEGRATIONS to its ALLOWED_INTEGRATION_TYPES.';
    findings.push(finding('error', `${name} does not replicate the storage integration ${integration}`, fix));
  }
  if (volume && !lists(group.object_types, 'EXTERNAL VOLUMES')) {
    const fix = 'Add EXTERNAL VOLUMES to its OBJECT_TYPES, and the volume to its ALLOWED_EXTERNAL_VOLUMES.';
    findings.push(finding('error', `${name} does not replicate the external volume ${volume}`, fix));
  }
  const absent = ['USERS', 'ROLES', 'WAREHOUSES'].filter((type) => !lists(group.object_types, type));
  if (absent.length > 0) {
    const fix = "Make sure that the secondary has firn's user, role, grants and warehouse in some other way.";
    findings.push(finding('warning', `${name} does not replicate ${absent.join(', ')}`, fix));
  }
  return findings;
}

function auditHold(group: Shown, { group: name, holdBack, asksAccounts }: FailoverNeeds): Finding[] {
  if (asksAccounts) return [];
  if (holdBack === undefined) {
    const fix = 'Set firn.failover.accounts or firn.failover.holdBack, unless the source keeps its log regardless.';
    return [finding('warning', 'the source may forget changes that have not reached the secondary', fix)];
  }
  const schedule = group.replication_schedule;
  if (!schedule) {
    const fix = 'Give the group a REPLICATION_SCHEDULE, or set firn.failover.accounts.';
    return [finding('warning', `${name} has no schedule, so no fixed time is sure to be enough`, fix)];
  }
  // A refresh takes time too, so a secondary can be up to two intervals behind.
  const minutes = 2 * Number(/^(\d+) MINUTE/i.exec(schedule)?.[1] ?? 0);
  if (holdBack >= minutes * MINUTE) return [];
  const message = `${name} refreshes every ${schedule}, so its secondary can be further behind than firn holds back`;
  return [finding('warning', message, `Set firn.failover.holdBack to ${minutes}m or more.`)];
}

async function auditStage(session: Connection, needs: FailoverNeeds): Promise<Finding[]> {
  const { stage, replicatesFiles } = needs;
  if (!stage) return [];
  const findings: Finding[] = [];
  if (needs.retainsFiles && !replicatesFiles) {
    const message = 'the files kept for audit do not replicate, as the stage has no directory table';
    findings.push(finding('warning', message, 'Set firn.failover.stageFiles=true.'));
  }
  const stages = await showIfAllowed(session, `SHOW STAGES IN SCHEMA ${stage.schemaSql}`);
  const found = stages?.find(({ name }) => name === stage.name);
  const hasDirectory = found?.directory_enabled === 'Y';
  if (replicatesFiles && found && !hasDirectory)
    findings.push(finding('warning', `stage ${stage.name} has no directory table yet`, 'Restart firn, which adds it.'));
  if (replicatesFiles && needs.maxBatchSize > MAX_FILE_BYTES) {
    const message = 'a staged file could pass 5 GB, which would fail the refresh of the whole group';
    findings.push(finding('error', message, 'Lower firn.batch.maxSize to 4g or less.'));
  }
  for (const file of hasDirectory ? await show(session, `LIST @${stage.sql}`) : []) {
    if (Number(file.size) > MAX_FILE_BYTES)
      findings.push(
        finding('error', `${file.name} is over 5 GB, which fails the refresh`, 'Move it to another stage.'),
      );
  }
  return findings;
}

/** A pipe's load history replicates only with its table, and without that history a file is loaded again. */
async function auditPipes(session: Connection, database: string, replicated: Set<unknown>, group: string) {
  const pipes = (await showIfAllowed(session, `SHOW PIPES IN DATABASE ${quote(database)}`)) ?? [];
  return pipes.flatMap((pipe) => {
    const named = PIPE_TARGET.exec(pipe.definition ?? '')?.[1] ?? quote(database);
    const loads = named.startsWith('"') ? named.slice(1, -1).replaceAll('""', '"') : named.toUpperCase();
    if (replicated.has(loads) === replicated.has(database)) return [];
    const message = `pipe ${database}.${pipe.schema_name}.${pipe.name} and its table in ${loads} are not both in ${group}`;
    return [finding('error', message, 'Put both databases in the group.')];
  });
}
