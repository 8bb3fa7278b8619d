import { TARGETS } from '../connectors.ts';
import { TARGET_CAPABILITIES, type TargetCapability } from '../core/capability.ts';
import { Backend, type Role, refuseKeysOfOthers } from './backend.ts';
import type { TargetConnector, TargetTraits } from './connector.ts';
import { type Context, key, pattern, readSections, type Sections, type SettingsOf, section } from './section.ts';
import { source } from './source.ts';
import { alternatives, choice, text } from './values.ts';

const ROLE: Role<TargetCapability> = { key: 'firn.target', noun: 'target', descriptions: TARGET_CAPABILITIES };

const KEYS = {
  kind: key(ROLE.key, choice(...TARGETS.map(({ name }) => name)), {
    defaultText: `the target whose keys the file has, or else \`${TARGETS[0].name}\``,
    description: 'Where the changes go. The `firn.*` keys of any other target are refused.',
  }),
  handlerTypes: pattern('gg.handler.<name>.type', text, {
    description:
      "`filewriter` is accepted and not needed. Any other type is refused, unless the target's own keys list it.",
  }),
};

export class ChosenTarget extends Backend<TargetConnector, TargetCapability> {
  readonly traits: TargetTraits;

  constructor(connector: TargetConnector, config: SettingsOf<Sections>) {
    super(ROLE, connector, connector.capabilities(config));
    this.traits = connector.traits(config);
  }
}

export const target = section('Target', KEYS, ({ kind, handlerTypes }, context): ChosenTarget => {
  const connector: TargetConnector = TARGETS.find(({ name }) => name === kind) ?? impliedTarget(context);
  refuseKeysOfOthers(ROLE, TARGETS, connector, Object.values(KEYS), context);
  for (const { key, value } of handlerTypes) checkHandlerType(key, value, connector, context);
  const config = readSections(connector.sections, context);
  for (const { capability, property } of connector.needs?.(config) ?? []) {
    context.section(source)?.require(capability, property, context);
  }
  return new ChosenTarget(connector, config);
});

/** Any sign of another target wins over the default, so that a mistake never diverts changes into a local file. */
function impliedTarget(context: Context): TargetConnector {
  return TARGETS.findLast((each) => each.isImplied?.(context)) ?? TARGETS[0];
}

function checkHandlerType(property: string, type: string, chosen: TargetConnector, context: Context): void {
  const readsIt = ({ handlerTypes }: TargetConnector) => handlerTypes?.includes(type.toLowerCase());
  if (readsIt(chosen)) return;
  const owners = TARGETS.filter(readsIt).map(({ name }) => name);
  const fix = 'Remove the handler, and choose the target with firn.target.';
  if (type.toLowerCase() === 'filewriter') context.note(property, 'is not needed: firn writes its own staged files');
  else if (owners.length > 0)
    context.problem(property, `is ${type}, which is for firn.target=${alternatives(owners)}`, fix);
  else context.problem(property, `is ${type}, which is not supported by this version`, fix);
}
