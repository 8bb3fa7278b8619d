import { quoteName } from './binlog/connection.ts';

export interface Name {
  readonly schema: string;
  readonly name: string;
}

/** Tells tables apart even where their names hold dots, and is how SQL names them. */
export const sqlName = ({ schema, name }: Name): string => `${quoteName(schema)}.${quoteName(name)}`;

/** The table that gh-ost or pt-online-schema-change would be working on, if it had made a table of this name. */
export function workedOn({ schema, name }: Name): Name[] {
  const [, dashes = '', rest] = /^(_+)(.+?)(?:_\d{14})?_(?:gho|ghc|ghk|del|new|old)$/.exec(name) ?? [];
  return [...dashes].map((_, count) => ({ schema, name: '_'.repeat(count) + rest }));
}
