/** Something that firn made for a pipeline, and that `firn teardown` removes. */
export interface OwnObject {
  readonly name: string;
  drop(): Promise<unknown>;
}

export interface TeardownOptions {
  /** Only name what would be dropped. */
  readonly dryRun?: boolean;
}

/** Drops the objects in order, and returns their names. */
export async function tearDown(objects: readonly OwnObject[], { dryRun }: TeardownOptions = {}): Promise<string[]> {
  if (!dryRun) for (const object of objects) await object.drop();
  return objects.map(({ name }) => name);
}
