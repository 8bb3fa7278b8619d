import { closest, distance } from 'fastest-levenshtein';
import { SWITCHES, type Switches } from './rules.ts';
import { keywordOf, ParameterError, type Token } from './tokens.ts';

const words = (text: string) => new Set(text.trim().split(/\s+/));

/** Statements about logins, reports, tuning and housekeeping. None changes what a row holds. */
export const UNNEEDED_STATEMENTS = words(`
  ALLOCFILES ALLOWNOOPUPDATES NOALLOWNOOPUPDATES APPLYNOOPUPDATES NOAPPLYNOOPUPDATES APPLY_PARALLELISM
  ASSUMETARGETDEFS AUTOSCHEMAOPTIONS BATCHSQL NOBATCHSQL CACHEMGR CHECKPOINTSECS CHECKPOINTTABLE CHUNK_SIZE CMDTRACE
  COMMIT_SERIALIZATION COORDSTATINTERVAL COORDTIMER DBOPTIONS DDLERROR DDLOPTIONS DISCARDFILE NODISCARDFILE
  DISCARDROLLOVER DYNAMICRESOLUTION NODYNAMICRESOLUTION EOFDELAY EOFDELAYCSECS FLUSHSECS FLUSHCSECS FUNCTIONSTACKSIZE
  GETENV GROUPTRANSOPS LIST NOLIST LOOK_AHEAD_TRANSACTIONS MAP_PARALLELISM MAPINVISIBLECOLUMNS MAXDISCARDRECS
  MAXSQLSTATEMENTS MAXTRANSOPS MAX_APPLY_PARALLELISM MIN_APPLY_PARALLELISM NUMFILES OVERRIDEDUPS PASSWORD
  PURGEOLDEXTRACTS REPORT REPORTCOUNT REPORTROLLOVER RETRYDELAY SETENV SHOWSYNTAX SOURCEDB SPLIT_TRANS_RECS STATOPTIONS
  TARGETDB TRACE TRACE2 TRACETABLE NOTRACETABLE TRANSACTIONTIMEOUT USERID USERIDALIAS
  WARNRATE WILDCARDRESOLVE
`);

/** The same, as options of a MAP. */
export const UNNEEDED_OPTIONS = words(`
  AUTOSCHEMAOPTIONS COORDINATED INSERTAPPEND NOINSERTAPPEND MAPINVISIBLECOLUMNS THREAD THREADRANGE
`);

const INSTEAD: Readonly<Record<string, string>> = {
  SQLEXEC: 'firn runs no SQL for a row; join or transform in the target instead',
  BEGIN: 'give the time to firn run --begin instead',
  END: 'use firn run --once to stop at the end of the source',
  EXTRACT: "this is an Extract's file, and firn.params takes a Replicat's",
};

/** Sets the switch that a keyword names, if it names one. Oracle's guides spell some without their last S. */
export function setSwitch(switches: Switches, keyword: string): boolean {
  for (const [name, keywords] of Object.entries(SWITCHES)) {
    const index = keywords.findIndex((spelling) => spelling === keyword || spelling === `${keyword}S`);
    if (index < 0) continue;
    switches[name as keyof Switches] = index === 0;
    return true;
  }
  return false;
}

export function refusal(token: Token, known: Iterable<string>): ParameterError {
  const keyword = keywordOf(token).slice(0, 40);
  const near = closest(keyword, [...known, ...Object.values(SWITCHES).flat()]);
  const advice =
    INSTEAD[keyword] ?? (distance(keyword, near) <= 2 ? `did you mean ${near}?` : 'it could change the data');
  return new ParameterError(token, `${keyword} is not supported: ${advice}`);
}
