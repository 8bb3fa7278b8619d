export interface Login {
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
  readonly keyPassword?: string;
}
