/** One test of `firn check --deep`. It passes if `observe` resolves to `expected`. */
export interface Probe {
  /** What holds if it passes. */
  readonly claim: string;
  readonly expected: unknown;
  /** The pipeline as it is configured does not rely on it, so a failure is only a warning. */
  readonly isUnused?: boolean;
  /** Why it cannot be run with these settings, if it cannot. */
  readonly skipped?: string;
  observe(): Promise<unknown>;
  /** Stores the verdict for later starts. Not called if `observe` throws, which proves nothing either way. */
  record?(holds: boolean): Promise<void>;
}
