import { FirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import { type Finding, Findings } from '../../core/finding.ts';
import { qualifiedName } from '../../core/table.ts';
import { type Connection, quoteName, quoteText } from './binlog/connection.ts';
import { errnoOf } from './binlog/failure.ts';
import { type Choice, type Listed, MysqlCatalog } from './catalog.ts';
import { type CatalogSnapshot, readCatalogSnapshot } from './catalog-snapshot.ts';
import { LogCursor } from './cursor.ts';
import { eventsBetween, locate } from './history.ts';
import { sqlName } from './names.ts';
import { parsePosition } from './position.ts';
import { serverIssues } from './preflight.ts';
import { connect, evaluate, type MysqlFacts, type MysqlServer, readFacts, readFiles, readHead } from './server.ts';
import { filteredLog, workingTable } from './table-issues.ts';

const DAY = 86_400;

/** Everything that `firn run` would meet, found without changing anything. */
export async function check(server: MysqlServer, choice: Choice, position: Position | null): Promise<Finding[]> {
  const found = new Findings('source');
  const ending = new AbortController();
  try {
    const connection = await connect(server, ending.signal);
    const facts = await readFacts(connection);
    const account = await evaluate(connection, 'CURRENT_USER()');
    const user = account
      .split(/@(?=[^@]*$)/)
      .map(quoteText)
      .join('@');
    /** Reports a failure, and for a missing privilege the GRANT. */
    const attempt = <T>(privilege: string, step: () => Promise<T>) =>
      step().catch((error) => {
        const isDenied =
          error instanceof FirnError &&
          (error.code === 'MYSQL_PRIVILEGE' || errnoOf(error) === 1045 || errnoOf(error) === 1044);
        if (isDenied) found.add('error', `the user lacks ${privilege}`, `GRANT ${privilege} TO ${user};`);
        else found.report(error);
        return undefined;
      });
    const product = facts.flavour === 'mysql' ? 'MySQL' : 'MariaDB';
    const where = facts.platform.name ? ` on ${facts.platform.name}` : '';
    found.add('ok', `connected to ${product} ${facts.version}${where} as ${account}`);
    const watch = 'REPLICATION CLIENT ON *.*';
    for (const { message, fix } of (await attempt(watch, () => serverIssues(connection, facts))) ?? [])
      found.add('error', message, fix);
    adviseOnSettings(facts, found);
    adviseOnRetention(await facts.platform.readRetention(connection), facts, user, found);

    const catalog = new MysqlCatalog(connection, facts, choice);
    const isLogging = facts.variables.log_bin === 'ON';
    const head = isLogging ? await attempt(watch, () => readHead(connection)) : undefined;
    const filter = head && filteredLog(head);
    if (filter) found.add('error', filter.message, filter.fix);
    await attempt('REPLICATION SLAVE ON *.*', async () => {
      if (!isLogging) return;
      const opening = head && position !== null ? await locate(catalog, parsePosition(position)) : undefined;
      // With no file named, the server begins at its first.
      const from = opening?.from ?? { file: head?.file ?? '', offset: 4 };
      const cursor = opening && new LogCursor(opening, facts);
      for await (const event of eventsBetween(server, facts, from, { file: '', offset: 0 }, ending.signal)) {
        if (event.kind === 'format') cursor?.pass(event);
      }
      if (head) found.add('ok', `the binary log has ${(await readFiles(connection)).length} files, and can be read`);
    });

    const catalogSnapshot = head && (await attempt('SELECT ON *.*', () => readCatalogSnapshot(catalog)));
    const { tables, working } = catalogSnapshot ?? (await catalog.list());
    for (const { message, fix } of catalogSnapshot?.issues.values() ?? []) found.add('error', message, fix);
    for (const { message, fix } of working.map(workingTable)) found.add('warning', message, fix);
    if (tables.length > 0) found.add('ok', `tables selected: ${tables.length}`);
    else
      found.add(
        'warning',
        'no table is selected',
        `Check firn.source.tables, and GRANT SELECT, LOCK TABLES ON <database>.* TO ${user};`,
      );
    for (const schema of new Set(tables.map((table) => table.schema))) {
      const own = tables.filter((table) => table.schema === schema);
      await attempt(`SELECT ON ${quoteName(schema)}.*`, async () => {
        for (const table of own) await connection.query(`SELECT * FROM ${sqlName(table)} LIMIT 0`);
      });
      if (await mayLock(connection, schema)) continue;
      const privilege = `LOCK TABLES ON ${quoteName(schema)}.*`;
      const fix = `GRANT ${privilege} TO ${user};`;
      if (own.some(({ engine }) => engine !== 'InnoDB')) found.add('error', `the user lacks ${privilege}`, fix);
      else found.add('warning', `the user lacks ${privilege}, so a copy has to wait for a pause between commits`, fix);
    }
    adviseOnTables(tables, server, found);
    if (catalogSnapshot) adviseOnCascades(catalogSnapshot, found);
  } catch (error) {
    found.report(error);
  }
  ending.abort();
  return found.all;
}

/** The server checks the privilege before it looks for the table, so nothing is locked. */
function mayLock(connection: Connection, schema: string): Promise<boolean> {
  const NO_SUCH_TABLE = 1146;
  const NO_SELECT = 1142;
  const ACCESS_DENIED = 1044;
  return connection
    .query(`LOCK TABLES ${sqlName({ schema, name: `firn_${crypto.randomUUID()}` })} READ`)
    .then(() => true)
    .catch((error) => {
      if (errnoOf(error) === NO_SUCH_TABLE || errnoOf(error) === NO_SELECT) return true;
      if (errnoOf(error) === ACCESS_DENIED) return false;
      throw error;
    });
}

function adviseOnSettings({ platform, hasGtids, variables }: MysqlFacts, found: Findings): void {
  if (!hasGtids) {
    const fix = platform.setAtStart('gtid_mode=ON and enforce_gtid_consistency=ON');
    found.add('warning', 'the server has no GTIDs, so firn cannot go on from one of its replicas', fix);
  }
  if (variables.binlog_row_image !== 'FULL') {
    const message = `binlog_row_image is ${variables.binlog_row_image}, so filters and logs of changes see partial rows`;
    found.add('warning', message, platform.set('binlog_row_image', 'FULL'));
  }
}

function adviseOnRetention(kept: number | undefined, { platform }: MysqlFacts, user: string, found: Findings): void {
  if (kept === undefined) {
    const message =
      'the user may not see binlog retention hours, and by default even a short stop of firn loses the log';
    found.add('warning', message, `${platform.keepLog} GRANT SELECT ON mysql.rds_configuration TO ${user};`);
  } else if (kept === 0) {
    const message = 'the server deletes its log as soon as it can, so even a short stop of firn would need a new copy';
    found.add('error', message, platform.keepLog);
  } else if (kept < DAY) {
    const message = `the server keeps its log for ${kept} s, and a longer stop of firn would need a new copy`;
    found.add('warning', message, platform.keepLog);
  }
}

function adviseOnTables(tables: readonly Listed[], { blockWrites }: MysqlServer, found: Findings): void {
  const effect = blockWrites
    ? 'its writers wait for as long as it is being read'
    : 'each write to it waits up to two seconds and interrupts its copy, which may then never finish';
  for (const table of tables) {
    const [name, id] = [qualifiedName(table), sqlName(table)];
    if (table.engine !== 'InnoDB') {
      const message = `${name} has the engine ${table.engine}, so ${effect}`;
      found.add('warning', message, `ALTER TABLE ${id} ENGINE = InnoDB;`);
    }
  }
}

function adviseOnCascades({ live }: CatalogSnapshot, found: Findings): void {
  for (const table of live.values()) {
    const name = qualifiedName(table);
    const unselected = new Set(table.foreignKeys?.map(({ parent }) => parent).filter((parent) => !live.has(parent)));
    const isKeyless = table.foreignKeys?.length && !table.columns.some(({ key }) => key);
    for (const parent of unselected) {
      const message = `${parent} is not selected, so ${name} is copied again after each change that may cascade from there`;
      found.add('warning', message, `Add ${parent} to firn.source.tables.`);
    }
    if (isKeyless)
      found.add('warning', `${name} has no key, so it is copied again after each cascade`, 'Give it a primary key.');
  }
}
