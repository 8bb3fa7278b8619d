import { type Key, key } from './section.ts';
import { text } from './values.ts';

/** The key of a source that is reached over the network. Each says in `description` what its address looks like. */
export function sourceUrl(description: string): Key<string | undefined> {
  return key('firn.source.url', text, { secret: 'url', defaultText: 'required', description });
}
