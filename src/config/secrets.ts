import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { FirnError } from '../core/error.ts';
import { keepSecret } from '../core/secrets.ts';
import { ValueProblem, type Wallet } from './reference.ts';
import { DEFAULT_DOMAIN, type Entry, isNamed, readEntries, type StorePaths } from './secret-store.ts';
import { type Context, key, type Subject, section } from './section.ts';
import { text } from './values.ts';

const KEYS = {
  store: key('firn.secrets.store', text, {
    default: 'firn.secrets',
    path: true,
    description: 'The encrypted file in which `firn secret` keeps credentials. Pipelines may share one.',
  }),
  keyFile: key('firn.secrets.keyFile', text, {
    path: true,
    defaultText: '`~/.config/firn/secret.key`',
    description:
      'The key of that file, which is any text of 16 characters or more. The first `firn secret set` makes a random one if there is none.',
  }),
};

/** The store is opened only if a value names an entry. */
export const secrets = section('Secrets', KEYS, ({ store, keyFile }, context): StorePaths & Wallet => {
  // Away from the store, so that a copy of the configuration's folder gives nothing away.
  const paths = { store, keyFile: keyFile ?? join(homedir(), '.config', 'firn', 'secret.key') };
  let entries: Entry[] | undefined;
  return {
    ...paths,
    lookUp(field, alias, domain = DEFAULT_DOMAIN) {
      entries ??= open(paths, context);
      const entry = entries.find(isNamed({ alias, domain }));
      const command = `firn secret set ${alias}${domain === DEFAULT_DOMAIN ? '' : ` --domain ${domain}`}`;
      const name = `the alias ${alias} in the domain ${domain}`;
      if (!entry) throw new ValueProblem(`names ${name}, which ${store} lacks`, `Run ${command} --user NAME.`);
      keepSecret(entry.password);
      const value = entry[field];
      if (value === undefined)
        throw new ValueProblem(`needs a user, and ${name} has none`, `Run ${command} --user NAME.`);
      return value;
    },
  };
});

function open(paths: StorePaths, context: Context): Entry[] {
  try {
    const entries = readEntries(paths);
    warnIfOpen(context, KEYS.keyFile, paths.keyFile);
    return entries;
  } catch (error) {
    if (!(error instanceof FirnError)) throw error;
    throw new ValueProblem(`cannot be filled in. ${error.message} [${error.code}]`, error.fix);
  }
}

/** For a file that holds a credential. A group may read it: that is how a service's user shares a file with root. */
export function warnIfOpen(context: Context, subject: Subject, path: string): void {
  if (process.platform === 'win32') return;
  try {
    if ((statSync(path).mode & 0o004) === 0) return;
  } catch {
    // Whoever reads the file reports that better.
    return;
  }
  context.warn(subject, `uses ${path}, which every user of this machine may read`, `Run chmod 600 ${path}`);
}
