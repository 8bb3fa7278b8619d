import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import type { EntryName, StorePaths } from '../config/secret-store.ts';
import { FirnError } from '../core/error.ts';
import { type ConfigOption, configOption, print } from './shell.ts';

interface EntryFlags extends ConfigOption {
  readonly domain?: string;
  readonly user?: string;
}

/** What can stand between the brackets of a reference. */
const NAME = /^[^\s[\]\p{Cc}]+$/u;

export function addSecretCommand(program: Command): void {
  const secret = program.command('secret').description('keep credentials in an encrypted store');
  const subcommand = (name: string, description: string) =>
    secret.command(name).description(description).addOption(configOption());
  const domain = ['--domain <name>', 'the domain of the alias; OracleGoldenGate unless given'] as const;
  subcommand('set <alias>', 'add or replace an entry, with a password from a prompt or standard input')
    .option(...domain)
    .option('--user <name>', 'the user name to keep with it')
    // Commander's own refusal would repeat a password that was given as an option.
    .allowUnknownOption()
    .allowExcessArguments()
    .action(set);
  subcommand('list', 'show the entries, without their passwords')
    .option('--json', 'print an object per entry')
    .action(list);
  subcommand('delete <alias>', 'remove an entry')
    .option(...domain)
    .action(remove);
}

async function set(alias: string, flags: EntryFlags, command: Command): Promise<void> {
  if (command.args.length > 1 || alias.startsWith('-')) {
    throw new FirnError('USAGE', 'firn secret set takes an alias, --domain and --user, and never a password', {
      fix: 'Type the password at the prompt, or pipe it to standard input.',
    });
  }
  const { changeEntries, isNamed, readEntries } = await import('../config/secret-store.ts');
  const [name, paths] = [await nameOf(alias, flags), await pathsOf(flags)];
  // Nobody should type a password for a store that will not open.
  readEntries(paths);
  const password = await readPassword(alias);
  changeEntries(paths, (entries) => {
    const user = flags.user ?? entries.find(isNamed(name))?.user;
    return [...entries.filter((entry) => !isNamed(name)(entry)), { ...name, user, password }];
  });
  await print(`Stored in ${paths.store}, under the key in ${paths.keyFile}.`);
  const entry = flags.domain ? `${alias} ${flags.domain}` : alias;
  await print(`Refer to it as \${secret:${entry}}. A running firn reads it at SIGHUP.`);
}

async function list(flags: ConfigOption & { json?: boolean }): Promise<void> {
  const { readEntries } = await import('../config/secret-store.ts');
  const paths = await pathsOf(flags);
  const entries = readEntries(paths).map(({ alias, domain, user }) => ({ alias, domain, user: user ?? null }));
  if (flags.json) for (const entry of entries) await print(JSON.stringify(entry));
  else if (entries.length === 0) await print(`${paths.store} has no entries.`);
  else {
    const { grid } = await import('./grid.ts');
    const rows = entries.map(({ alias, domain, user }) => [alias, domain, user ?? '']);
    await print(grid({ columns: ['alias', 'domain', 'user'], rows }));
  }
}

async function remove(alias: string, flags: EntryFlags): Promise<void> {
  const { changeEntries, isNamed } = await import('../config/secret-store.ts');
  const [name, paths] = [await nameOf(alias, flags), await pathsOf(flags)];
  changeEntries(paths, (entries) => {
    if (entries.some(isNamed(name))) return entries.filter((entry) => !isNamed(name)(entry));
    throw new FirnError('SECRET_NOT_FOUND', `There is no alias ${alias} in the domain ${name.domain}`, {
      place: paths.store,
    });
  });
  await print(`Removed ${alias} from ${paths.store}.`);
}

async function nameOf(alias: string, flags: EntryFlags): Promise<EntryName> {
  const domain = flags.domain ?? (await import('../config/secret-store.ts')).DEFAULT_DOMAIN;
  if (NAME.test(alias) && NAME.test(domain)) return { alias, domain };
  throw new FirnError('USAGE', 'An alias or a domain is one word without brackets', {
    fix: 'Give the domain with --domain.',
  });
}

async function pathsOf({ config }: ConfigOption): Promise<StorePaths> {
  return (await import('../config/settings.ts')).loadSecretPaths(config);
}

async function readPassword(alias: string): Promise<string> {
  const password = process.stdin.isTTY ? await prompt(alias) : (await text(process.stdin)).replace(/[\r\n]+$/, '');
  const fix = 'Type the password at the prompt, or pipe it to standard input as UTF-8.';
  if (password === '') throw new FirnError('USAGE', 'The password is empty', { fix });
  if (/[\0\uFFFD]/.test(password)) throw new FirnError('USAGE', 'The password is not UTF-8 text', { fix });
  return password;
}

async function prompt(alias: string): Promise<string> {
  const { default: password } = await import('@inquirer/password');
  const ask = (message: string) =>
    password({ message }, { output: process.stderr }).catch(() => {
      throw new FirnError('USAGE', 'Interrupted. Nothing was stored', { fix: 'Run the command again.' });
    });
  const first = await ask(`Password for ${alias}:`);
  if (first === (await ask('Again:'))) return first;
  throw new FirnError('USAGE', 'The two passwords differ. Nothing was stored', { fix: 'Run the command again.' });
}
