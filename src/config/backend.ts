import type { Capabilities, Obstacle } from '../core/capability.ts';
import type { Connector } from './connector.ts';
import { type Context, type Key, keysIn, type Subject } from './section.ts';
import { alternatives } from './values.ts';

/** The source or the target that a file has chosen, with what it can do under that file's settings. */
export class Backend<C extends Connector, Capability extends string> {
  readonly connector: C;
  readonly #role: Role<Capability>;
  readonly #capabilities: Capabilities<Capability>;

  constructor(role: Role<Capability>, connector: C, capabilities: Capabilities<Capability>) {
    this.#role = role;
    this.connector = connector;
    this.#capabilities = capabilities;
  }

  get kind(): string {
    return this.connector.name;
  }

  can(capability: Capability): boolean {
    return this.obstacleTo(capability) === undefined;
  }

  /** Whether it has the capability, or would have under other settings. */
  could(capability: Capability): boolean {
    return this.#capabilities[capability] !== undefined;
  }

  obstacleTo(capability: Capability): Obstacle | undefined {
    const declared: true | Obstacle | undefined = this.#capabilities[capability];
    if (declared === true) return undefined;
    const { key, noun, descriptions } = this.#role;
    return declared ?? { setting: `${key}=${this.kind}`, fix: `It needs a ${noun} that ${descriptions[capability]}.` };
  }

  /** Refuses the property `subject` unless the backend has the capability. Returns whether it has. */
  require(capability: Capability, subject: Subject, context: Context): boolean {
    const obstacle = this.obstacleTo(capability);
    if (obstacle) refuse(subject, obstacle, context);
    return obstacle === undefined;
  }
}

/** What differs between sources and targets when one is chosen. */
export interface Role<Capability extends string = string> {
  /** The property that chooses. */
  readonly key: string;
  readonly noun: 'source' | 'target';
  readonly descriptions: Readonly<Record<Capability, string>>;
}

export function refuse(subject: Subject, { setting, fix }: Obstacle, context: Context): void {
  context.problem(subject, `cannot be used with ${setting}`, fix ?? 'Remove one of the two.');
}

/** Refuses each key in the file that only backends other than the chosen one read. `shared` are keys of no backend. */
export function refuseKeysOfOthers(
  role: Role,
  all: readonly Connector[],
  chosen: Connector,
  shared: readonly Key<unknown>[],
  context: Context,
): void {
  const settled = new Set([...shared, ...keysIn(chosen.sections)].map(({ name }) => name));
  for (const other of all) {
    const unread = new Set(other.unreadElsewhere?.flatMap((name) => context.keysOf(name)));
    for (const key of keysIn(other.sections)) {
      if (settled.has(key.name) || !context.has(key)) continue;
      settled.add(key.name);
      const owners = all.filter(({ sections }) => keysIn(sections).some(({ name }) => name === key.name));
      const choice = `${role.key}=${alternatives(owners.map(({ name }) => name))}`;
      for (const typed of context.keysOf(key)) {
        const isAccepted = key.neutral ? (context.get(key) ?? key.neutral) === key.neutral : unread.has(typed);
        if (isAccepted) context.note(typed, `is not read, as the ${role.noun} is ${chosen.name}`);
        else
          context.problem(
            typed,
            `is for ${choice}, and the ${role.noun} is ${chosen.name}`,
            `Remove it, or change ${role.key}.`,
          );
      }
    }
  }
}
