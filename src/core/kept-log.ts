/** The log that a database keeps because the pipeline still needs it. */
export interface KeptLog {
  readonly bytes: number;
  /** The size or the age at which the server gives the log up, needed or not. Absent if there is none. */
  readonly limit?: { readonly bytes: number } | { readonly ageMs: number };
}
