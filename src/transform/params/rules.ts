import type { ColumnMatch, NamePart, TargetChoice } from '../../core/table.ts';
import type { TrailText } from '../../core/trail-text.ts';
import type { ColumnName, Syntax } from '../expression/syntax.ts';
import type { NamePattern } from '../settings.ts';

export type Operation = 'insert' | 'update' | 'delete';

/** Each switch's keyword for on, then for off. A switch holds for the MAPs below it. */
export const SWITCHES = {
  ignoreInserts: ['IGNOREINSERTS', 'GETINSERTS'],
  ignoreUpdates: ['IGNOREUPDATES', 'GETUPDATES'],
  ignoreDeletes: ['IGNOREDELETES', 'GETDELETES'],
  ignoreTruncates: ['IGNORETRUNCATES', 'GETTRUNCATES'],
  updateBefores: ['GETUPDATEBEFORES', 'IGNOREUPDATEBEFORES'],
  insertAllRecords: ['INSERTALLRECORDS', 'NOINSERTALLRECORDS'],
  insertUpdates: ['INSERTUPDATES', 'NOINSERTUPDATES'],
  insertDeletes: ['INSERTDELETES', 'NOINSERTDELETES'],
  updateDeletes: ['UPDATEDELETES', 'NOUPDATEDELETES'],
  updateInserts: ['UPDATEINSERTS', 'NOUPDATEINSERTS'],
  insertMissingUpdates: ['INSERTMISSINGUPDATES', 'NOINSERTMISSINGUPDATES'],
  handleCollisions: ['HANDLECOLLISIONS', 'NOHANDLECOLLISIONS'],
  allowDuplicates: ['ALLOWDUPTARGETMAP', 'NOALLOWDUPTARGETMAP'],
  trimSpaces: ['TRIMSPACES', 'NOTRIMSPACES'],
  trimVarSpaces: ['TRIMVARSPACES', 'NOTRIMVARSPACES'],
} as const;

/** A switch that no keyword has set is off, but for `ignoreTruncates`: a truncate then stops firn. For `trimSpaces` the target's rows then decide. */
export type Switches = { -readonly [Name in keyof typeof SWITCHES]?: boolean };

/** What REPERROR says of an update that finds no row. `reject` is firn's own default. */
export type Response = NonNullable<TargetChoice['onMissingRow']> | 'reject';

export interface Responses {
  missingRow?: Response;
  fallback?: Response;
}

export interface Filter {
  readonly condition: Syntax;
  /** The operations it applies to, if not all. */
  readonly only?: readonly Operation[];
}

/** One MAP statement, with the switches that stood above it. */
export interface MapRule {
  readonly place: string;
  source?: NamePattern;
  /** Up to three parts, in which `*` stands for the source's name. */
  target: readonly NamePart[];
  readonly switches: Switches;
  readonly responses: Responses;
  readonly filters: Filter[];
  keys?: readonly ColumnName[];
  only?: readonly ColumnName[];
  except?: readonly ColumnName[];
  /** Whether columns that COLMAP does not name go to the target under their own names. */
  useDefaults: boolean;
  readonly columnMatch?: ColumnMatch;
  readonly assignments: { readonly column: ColumnName; readonly value: Syntax }[];
}

/** One INCLUDE or EXCLUDE clause of a DDL statement. */
export interface DdlRule {
  readonly place: string;
  readonly include: boolean;
  /** It is a clause of DDL AUTOSCHEMA. */
  readonly autoSchema: boolean;
  scope?: 'MAPPED' | 'UNMAPPED' | 'OTHER' | 'ALL';
  verb?: string;
  objectType?: string;
  object?: NamePattern;
  readonly contains: string[];
  report?: boolean;
  stop?: boolean;
}

export interface Params {
  readonly maps: MapRule[];
  readonly mapExcludes: NamePattern[];
  readonly ddl: DdlRule[];
  readonly text: TrailText;
  /** The name after REPLICAT. */
  group?: string;
  /** The place of the first MAP that fills an exceptions table. */
  exceptionsMap?: string;
}

/** What the statements read so far have set. */
export interface ParserState extends Params {
  readonly switches: Switches;
  responses: Responses;
  catalog?: NamePart;
  columnMatch?: ColumnMatch;
  /** Double quotes hold strings, as they did before GoldenGate 12. */
  oldQuotes?: boolean;
  /** Keywords that were accepted and have no effect. */
  readonly unneeded: Set<string>;
  readonly warnings: { readonly place: string; readonly message: string }[];
}

/** The rule for a pipeline with no parameter file: every table, as it is. */
export function plainRule(place: string): MapRule {
  return {
    place,
    target: [],
    switches: { ignoreTruncates: false },
    responses: {},
    filters: [],
    useDefaults: true,
    assignments: [],
  };
}
