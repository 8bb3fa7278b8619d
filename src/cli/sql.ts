import type { Command } from 'commander';
import type { SqlResult } from '../core/connection.ts';
import { FirnError } from '../core/error.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

/** Laying out a table takes time that grows with the square of its rows. */
const MAX_TABLE_ROWS = 1000;

export function addSqlCommand(program: Command): void {
  program
    .command('sql')
    .description('run a statement on the target')
    .argument('<statement>')
    .addOption(configOption())
    .option('--json', 'print an object per row, each value exact text or null')
    .action(async (statement: string, options: ConfigOption & { json?: boolean }) => {
      if (!statement.trim()) throw new FirnError('USAGE', 'The statement is empty');
      const { settings, log } = await loadConfig(options, 'warnings');
      const { openTarget } = await import('../operations/open.ts');
      const target = await openTarget(settings, log);
      const result = await target
        .query(statement)
        .catch(asUsersMistake)
        .finally(() => target.close());
      await (options.json ? printObjects(result) : printTable(result));
    });
}

/** Exit 3 says that replication stopped to protect the data, which a mistyped query never means. */
function asUsersMistake(error: unknown): never {
  if (!(error instanceof FirnError) || error.exit !== 3) throw error;
  throw new FirnError('STATEMENT_REFUSED', error.message, { place: error.place });
}

/** Written by hand to keep the columns' order, which an object loses for names such as `1`. */
async function printObjects({ columns, rows }: SqlResult): Promise<void> {
  const names = distinct(columns).map((name) => JSON.stringify(name));
  for (const row of rows) await print(`{${names.map((name, i) => `${name}:${JSON.stringify(row[i])}`).join(',')}}`);
}

/** A second column of one name becomes `name_2`, since a reader of JSON would keep only one of them. */
function distinct(columns: readonly string[]): string[] {
  const taken = new Set(columns);
  return columns.map((name, i) => {
    if (columns.indexOf(name) === i) return name;
    let n = 2;
    while (taken.has(`${name}_${n}`)) n++;
    taken.add(`${name}_${n}`);
    return `${name}_${n}`;
  });
}

async function printTable({ columns, rows }: SqlResult): Promise<void> {
  const { grid } = await import('./grid.ts');
  for (let at = 0; at === 0 || at < rows.length; at += MAX_TABLE_ROWS) {
    if (columns.length > 0) await print(grid({ columns, rows: rows.slice(at, at + MAX_TABLE_ROWS) }));
  }
  await print(rows.length === 1 ? '1 row' : `${rows.length} rows`);
}
