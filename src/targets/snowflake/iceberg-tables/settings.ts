/** The volume that stands for Snowflake's own storage. */
export const SNOWFLAKE_STORAGE = 'SNOWFLAKE_MANAGED';

/** Snowflake-managed Iceberg tables. Names are exact, as Snowflake stores them. */
export interface IcebergSettings {
  readonly volume: string;
  /** With no slash at either end. Snowflake's own storage has none. */
  readonly baseLocation?: string;
  readonly version: 2 | 3;
  /** A catalog integration for Open Catalog. */
  readonly catalogSync?: string;
}
