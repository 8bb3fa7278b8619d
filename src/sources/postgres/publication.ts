import { type Catalog, PUBLICATION_COMMENT, type Survey, sqlName, type TableName } from './catalog.ts';
import { postgresError } from './errors.ts';
import { stateOf } from './failure.ts';
import { obstaclesOf, stopsStream } from './obstacles.ts';
import { quoteName, quoteText, type Session } from './session.ts';

export function createPublication(session: Session, name: string, version: number): Promise<unknown> {
  const generated = version >= 180000 ? ', publish_generated_columns = stored' : '';
  return session.query(`
    CREATE PUBLICATION ${quoteName(name)} WITH (publish_via_partition_root = true${generated});
    COMMENT ON PUBLICATION ${quoteName(name)} IS ${quoteText(PUBLICATION_COMMENT)}`);
}

/** Adds those of the tables that the publication lacks, one by one, so that no two locks are held together. */
export async function publish(session: Session, name: string, survey: Survey, ids: readonly number[]): Promise<void> {
  if (survey.publication?.madeByFirn === false) return;
  for (const table of ids.flatMap((id) => survey.tables.get(id) ?? [])) {
    if (table.member) continue;
    const sql = `ALTER PUBLICATION ${quoteName(name)} ADD TABLE ONLY ${sqlName(table)}`;
    await session.query(sql, 'patient').catch(unless('42P01', '42710'));
  }
}

/**
 * Takes out of firn's own publication every table that has become unfit, as the application's updates to it fail while
 * it stays; and, once the stream has `reached` the survey, every table that is not chosen. False if a lock prevented it.
 */
export async function prune(catalog: Catalog, survey: Survey, reached: boolean): Promise<boolean> {
  const isUnwanted = (listed: TableName) => {
    const table = survey.tables.get(listed.id);
    // One that is missing from the survey has become a partition.
    if (!table || !catalog.selection.table(listed)) return reached;
    return !reached && obstaclesOf(table, survey, catalog).some(stopsStream);
  };
  let done = true;
  for (const table of survey.publication?.madeByFirn ? survey.publication.listed.filter(isUnwanted) : []) {
    const sql = `ALTER PUBLICATION ${quoteName(catalog.publication)} DROP TABLE ONLY ${sqlName(table)}`;
    await catalog.session.query(`SET LOCAL lock_timeout = '1s'; ${sql}`).catch((error) => {
      unless('55P03', '42P01', '42704')(error);
      done = false;
    });
  }
  return done;
}

/** Throws if a pipeline that has begun cannot go on with its publication. */
export function requirePublication(name: string, { publication }: Survey): void {
  if (!publication) throw postgresError('POSTGRES_SLOT_LOST', `the publication ${name} is gone`);
  if (publication.everyOperation) return;
  throw postgresError('POSTGRES_SETUP', `the publication ${name} leaves out some kinds of change`, {
    fix: `ALTER PUBLICATION ${quoteName(name)} SET (publish = 'insert, update, delete, truncate');`,
  });
}

/** Lets errors of these SQLSTATEs pass. */
export function unless(...states: string[]): (error: unknown) => void {
  return (error) => {
    if (!states.includes(stateOf(error) ?? '')) throw error;
  };
}
