import type { Command } from 'commander';
import type { OnPage, SqlResult } from '../core/connection.ts';
import { FirnError } from '../core/error.ts';
import { OutputQueue } from './output-queue.ts';
import { type ConfigOption, configOption, loadConfig } from './shell.ts';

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
      const output = new OutputQueue(settings.pipeline.dir);
      const printer = options.json ? objectPrinter(output) : await tablePrinter(output);
      const target = await openTarget(settings, log);
      try {
        const result = await target.query(statement, printer.page).catch(asUsersMistake);
        printer.page(result);
        printer.end(result.columns);
      } finally {
        await target.close();
        await output.end();
      }
    });
}

/** Exit 3 says that replication stopped to protect the data, which a mistyped query never means. */
function asUsersMistake(error: unknown): never {
  if (!(error instanceof FirnError) || error.exit !== 3) throw error;
  throw new FirnError('STATEMENT_REFUSED', error.message, { place: error.place });
}

interface Printer {
  readonly page: OnPage;
  end(columns: readonly string[]): void;
}

/** Written by hand to keep the columns' order, which an object loses for names such as `1`. */
function objectPrinter(output: OutputQueue): Printer {
  return {
    page({ columns, rows }) {
      const names = distinct(columns).map((name) => JSON.stringify(name));
      const lines = rows.map((row) => `{${names.map((name, i) => `${name}:${JSON.stringify(row[i])}`).join(',')}}`);
      if (lines.length > 0) output.add(lines.join('\n'));
    },
    end() {},
  };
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

async function tablePrinter(output: OutputQueue): Promise<Printer> {
  const { grid } = await import('./grid.ts');
  const waiting: SqlResult['rows'][number][] = [];
  let count = 0;
  return {
    page({ columns, rows }) {
      count += rows.length;
      for (const row of rows)
        if (waiting.push(row) === MAX_TABLE_ROWS) output.add(grid({ columns, rows: waiting.splice(0) }));
    },
    end(columns) {
      if (columns.length > 0 && (waiting.length > 0 || count === 0)) output.add(grid({ columns, rows: waiting }));
      output.add(count === 1 ? '1 row' : `${count} rows`);
    },
  };
}
