const SNOWFLAKE = 'gg.eventhandler.snowflake.';

/** firn's name for each setting that GoldenGate has too, and GoldenGate's names for it. Either may be written. */
const GOLDENGATE_NAMES: Readonly<Record<string, readonly string[]>> = {
  'firn.target': ['gg.target'],
  'firn.batch.interval': [
    'gg.aggregate.operations.flush.interval',
    'gg.handler.filewriter.fileRollInterval',
    'gg.handler.snowflake.fileRollInterval',
  ],
  'firn.apply.createTables': [`${SNOWFLAKE}createTable`],
  'firn.apply.deleteInsert': [`${SNOWFLAKE}deleteInsert`],
  'firn.apply.stopOnMissingRow': [`${SNOWFLAKE}detectMissingBaseRow`],
  'firn.apply.partialUpdates': ['gg.compressed.update'],
  'firn.apply.foldInSql': ['gg.aggregate.operations.using.sql'],
  'firn.retries': [`${SNOWFLAKE}connectionRetries`],
  'firn.retrySeconds': [`${SNOWFLAKE}connectionRetryIntervalSeconds`],
  'firn.snowflake.user': [`${SNOWFLAKE}UserName`],
  'firn.snowflake.password': [`${SNOWFLAKE}Password`],
  'firn.snowflake.maxConnections': [`${SNOWFLAKE}maxConnections`],
  'firn.snowflake.uploadThreads': [`${SNOWFLAKE}putSQLThreads`],
  'firn.snowflake.tableType': [`${SNOWFLAKE}tableType`],
  'firn.iceberg.externalVolume': [`${SNOWFLAKE}icebergExternalVolume`],
  'firn.iceberg.baseLocation': [`${SNOWFLAKE}icebergBaseLocation`],
  'firn.iceberg.catalogUri': ['gg.eventhandler.iceberg.restCatalogUri'],
  'firn.iceberg.catalogProperties': ['gg.eventhandler.iceberg.restCatalogProperties'],
  'firn.stage': ['gg.stage'],
  'firn.stage.storageIntegration': [`${SNOWFLAKE}storageIntegration`],
};

/** `firn.stage.<cloud>.<setting>` is `gg.eventhandler.<cloud>.<setting>`, but for these settings. */
const STAGE_SETTINGS: Readonly<Record<string, string>> = {
  bucket: 'bucketMappingTemplate',
  path: 'pathMappingTemplate',
};

export function goldenGateNamesOf(name: string): readonly string[] {
  const [, cloud, setting = ''] = /^firn\.stage\.(s3|abs|gcs)\.(.+)$/.exec(name) ?? [];
  if (cloud) return [`gg.eventhandler.${cloud}.${STAGE_SETTINGS[setting] ?? setting}`];
  return Object.hasOwn(GOLDENGATE_NAMES, name) ? (GOLDENGATE_NAMES[name] ?? []) : [];
}
