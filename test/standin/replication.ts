import { cpSync } from 'node:fs';
import type { Account } from './account.ts';
import { Schema } from './catalog.ts';
import { SnowflakeError } from './errors.ts';
import { ExternalStage, reach } from './external-stage.ts';
import { Stage } from './stage.ts';

export interface FailoverGroup {
  readonly name: string;
  primary: Account;
  /** Every account in the group, including the primary. */
  readonly accounts: Set<Account>;
  readonly databases: string[];
  readonly objectTypes: string[];
  readonly integrationTypes: string[];
  readonly schedule: string | null;
}

/** What the accounts that replicate to each other share. */
export class Organization {
  readonly groups = new Map<string, FailoverGroup>();

  requireWritable(account: Account, database: string): void {
    const isSecondary = (group: FailoverGroup) => group.accounts.has(account) && group.primary !== account;
    if ([...this.groups.values()].some((group) => group.databases.includes(database) && isSecondary(group)))
      throw new SnowflakeError(
        '003522',
        `Database '${database}' is a read-only secondary database and cannot be modified.`,
      );
  }
}

/** Gives a secondary the primary's committed rows and its stages. Neither account may be running a statement. */
export async function refresh({ primary, databases, integrationTypes, objectTypes }: FailoverGroup, to: Account) {
  if (integrationTypes.includes('STORAGE INTEGRATIONS'))
    for (const [name, options] of primary.catalog.integrations) to.catalog.integrations.set(name, options);
  if (objectTypes.includes('EXTERNAL VOLUMES'))
    for (const [name, volume] of primary.catalog.volumes) to.catalog.volumes.set(name, volume);
  for (const database of databases) {
    for (const old of to.catalog.databases.get(database)?.values() ?? []) {
      for (const table of old.tables) await to.transactions.dropTable(table);
      for (const stage of old.stages.values()) stage.destroy();
    }
    const schemas = new Map<string, Schema>();
    for (const from of primary.catalog.databases.get(database)?.values() ?? []) {
      const schema = new Schema(database, from.name);
      for (const table of [...from.tables].filter(({ owner }) => !owner)) {
        const rows = await to.storage.create(table.columns);
        await primary.storage.copyRows(table.rows, to.storage, rows);
        schema.tables.add({ ...table, schema, rows, loaded: new Set(table.loaded) });
      }
      for (const [name, stage] of from.stages) schema.stages.set(name, copyStage(stage, to));
      schemas.set(from.name, schema);
    }
    to.catalog.databases.set(database, schemas);
  }
}

/** Of an internal stage's files, only those in its directory table replicate. */
function copyStage(stage: Stage, to: Account): Stage {
  if (stage instanceof ExternalStage) {
    const { name, format, location, integration } = stage;
    return new ExternalStage(to.folder, name, format, location, integration, () => reach(to, location, integration));
  }
  const copy = new Stage(to.folder, stage.name, stage.format);
  copy.directory = stage.directory;
  for (const path of stage.list()) if (stage.directory?.includes(path)) cpSync(stage.file(path), copy.file(path));
  return copy;
}
