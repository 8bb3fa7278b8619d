import { writeFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { type StarterChoice, starter } from '../config/starter.ts';
import { SOURCES, TARGETS } from '../connectors.ts';
import { FirnError, messageOf } from '../core/error.ts';
import { print } from './shell.ts';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('write a commented properties file to start from')
    .argument('[file]', 'the file to write, or - for standard output', 'firn.properties')
    .addOption(backendOption('--source <kind>', 'where changes come from', SOURCES))
    .addOption(backendOption('--target <kind>', 'where they go', TARGETS))
    .action(async (file: string, choice: StarterChoice) => {
      if (file === '-') return print(starter(choice).trimEnd());
      try {
        // It may come to hold a password, so only its owner may read it.
        writeFileSync(file, starter(choice), { flag: 'wx', mode: 0o600 });
      } catch (cause) {
        const exists = (cause as NodeJS.ErrnoException).code === 'EEXIST';
        throw new FirnError('CONFIG_NOT_WRITTEN', exists ? `${file} already exists` : messageOf(cause), {
          place: file,
        });
      }
      await print(`Wrote ${file}. Edit it, then run:\n  firn check -c ${file}\n  firn run -c ${file}`);
    });
}

function backendOption(flags: string, description: string, connectors: readonly { readonly name: string }[]): Option {
  const names = connectors.map(({ name }) => name);
  return new Option(flags, description).choices(names).default(names[0]);
}
