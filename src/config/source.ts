import { SOURCES } from '../connectors.ts';
import { SOURCE_CAPABILITIES, type SourceCapability } from '../core/capability.ts';
import { Backend, type Role, refuseKeysOfOthers } from './backend.ts';
import type { SourceConnector } from './connector.ts';
import { key, readSections, section } from './section.ts';
import { alternatives, choice } from './values.ts';

const ROLE: Role<SourceCapability> = { key: 'firn.source', noun: 'source', descriptions: SOURCE_CAPABILITIES };
const NAMES = SOURCES.map(({ name }) => name);

const KEYS = {
  kind: key(ROLE.key, choice(...NAMES), {
    defaultText: 'required',
    description: 'Where the changes come from. The keys of any other source are refused.',
  }),
};

export type ChosenSource = Backend<SourceConnector, SourceCapability>;

/** Undefined only if the file names no valid source, which is then among its problems. */
export const source = section('Source', KEYS, ({ kind }, context): ChosenSource | undefined => {
  context.require(KEYS.kind, `Set it to ${alternatives(NAMES)}.`);
  const connector: SourceConnector | undefined = SOURCES.find(({ name }) => name === kind);
  if (!connector) return undefined;
  refuseKeysOfOthers(ROLE, SOURCES, connector, [], context);
  return new Backend(ROLE, connector, connector.capabilities(readSections(connector.sections, context)));
});
