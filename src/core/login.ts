export interface Login {
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
  readonly keyPassword?: string;
}

/** How to log in to a source database. */
export interface SourceLogin {
  readonly url: string;
  /** Replaces any password in the URL. */
  readonly password?: string;
}
