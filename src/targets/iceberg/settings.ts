export type CatalogProperties = Readonly<Record<string, string>>;

export type CatalogLogin =
  | { readonly kind: 'none' }
  | { readonly kind: 'token'; readonly token: string }
  /** OAuth client credentials. */
  | { readonly kind: 'client'; readonly id?: string; readonly secret: string; readonly scope: string };

/** An Iceberg REST catalog, and how firn keeps its tables there. */
export interface CatalogSettings {
  /** With no `/v1` and no closing slash. */
  readonly uri: string;
  readonly tokenUri: string;
  /** Read again for each token, since SIGHUP may replace it. */
  readonly login: CatalogLogin;
  readonly headers: CatalogProperties;
  /** `warehouse`, `prefix` and the storage's, under Iceberg's own names. The catalog may override them. */
  readonly properties: CatalogProperties;
  readonly multiTableCommit: boolean;
  /** How many snapshots a table keeps. */
  readonly snapshots: number;
  /** Bytes of table files kept on the local disk. */
  readonly cache: number;
  /** Milliseconds for one request. */
  readonly timeout: number;
}

/** Whether an Iceberg property's value is one that no output may show. */
export const isSecretProperty = (name: string): boolean =>
  /^(credential|header\..*(auth|key|token|secret|cookie).*)$|(secret-access-key|token)$|sas-token\./i.test(name);
