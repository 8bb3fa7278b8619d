import type { SourceLogin } from '../core/login.ts';
import { type Context, type Key, key } from './section.ts';
import { text } from './values.ts';

/** The key of a source that is reached over the network. Each says in `description` what its address looks like. */
export function sourceUrl(description: string): Key<string | undefined> {
  return key('firn.source.url', text, { secret: 'url', defaultText: 'required', description });
}

export const SOURCE_PASSWORD = key('firn.source.password', text, {
  secret: true,
  defaultText: 'the one in the URL',
  description: 'The password, taken as it is, with no URL escapes. A file that it names is read again at each login.',
});

/** Returns the function that gives a database's login at any moment, with its files and secrets read again. */
export function sourceLogin(url: Key<string | undefined>, context: Context): () => SourceLogin {
  const [readUrl, readPassword] = [context.rereader(url), context.rereader(SOURCE_PASSWORD)];
  return () => ({ url: readUrl() ?? '', password: readPassword() });
}
