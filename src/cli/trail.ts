import type { Command } from 'commander';

export interface TrailOptions {
  readonly json?: boolean;
  readonly charset?: string;
  readonly timeZone?: string;
  readonly unavailableValue?: string;
}

export function addTrailCommand(program: Command): void {
  const trail = program.command('trail').description('look into a GoldenGate or Debezium trail, with no configuration');
  const subcommand = (name: string, description: string, json: string) =>
    trail
      .command(name)
      .description(description)
      .argument('<path>', 'a trail file, a folder of them, or a prefix such as dirdat/tr')
      .option('--json', json)
      .option('--charset <name>', 'as firn.source.charset')
      .option('--time-zone <zone>', 'as firn.source.timeZone')
      .option('--unavailable-value <text>', 'as firn.source.unavailableValue');

  subcommand('dump', 'show every record', 'print an object per record, one per line').action(
    async (path: string, options: TrailOptions) => {
      const { dump } = await import('./trail/dump.ts');
      await dump(await inspect(path, options), options.json ?? false);
    },
  );
  subcommand('stats', 'count changes, and list all that firn could not apply', 'print one object').action(
    async (path: string, options: TrailOptions) => {
      const { stats } = await import('./trail/stats.ts');
      await stats(await inspect(path, options), options.json ?? false);
    },
  );
}

async function inspect(path: string, { charset, timeZone, unavailableValue }: TrailOptions) {
  const { Inspection } = await import('../sources/goldengate/trail/inspection.ts');
  return new Inspection(path, { charset, timeZone, placeholder: unavailableValue });
}
