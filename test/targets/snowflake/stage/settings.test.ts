import { expect, test } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import { Folder } from '../../../support/folder.ts';
import { snowflakeProperties } from '../../../support/rig.ts';

const BASE = `firn.source=trail\nfirn.source.path=.\n${snowflakeProperties('jdbc:snowflake://127.0.0.1:1/?db=DB')}`;
const cloud = (kind: string) => `gg.stage=${kind};~${kind}.bucketMappingTemplate=acme;~snowflake.storageIntegration=i`;
const [S3, ABS, GCS] = [cloud('s3'), `${cloud('abs')};~abs.accountName=acme`, cloud('gcs')];
const ICEBERG = '~snowflake.tableType=iceberg;~snowflake.icebergExternalVolume=v';

/** `;` separates lines, and `~` stands for the start of an event handler's key. */
function load(lines: string) {
  using folder = new Folder();
  return loadSettings(
    folder.write('a.properties', BASE + lines.replaceAll(';', '\n').replaceAll('~', 'gg.eventhandler.')),
  );
}

test.each([
  ['gg.stage=s3;~snowflake.storageIntegration=i', /s3.bucket is required/],
  ['gg.stage=gcs;~gcs.bucketMappingTemplate=acme', /storageIntegration is required/],
  [`${S3};~s3.bucketMappingTemplate=s3://acme/cdc`, /bucketMappingTemplate cannot be/],
  [`${S3};~s3.pathMappingTemplate=a/../b`, /pathMappingTemplate cannot be/],
  [`${S3};~s3.accessKeyId=k`, /secretKey is required/],
  [`${S3};~s3.url=ftp://127.0.0.1`, /url cannot be/],
  [`${S3};~s3.proxyServer=http://127.0.0.1`, /proxyServer is not a host name/],
  [`${S3};~s3.enableSSE=false;~s3.AWSKmsKeyId=k`, /is false, with a KMS key/],
  [`${S3};~s3.regoin=x`, /regoin is unknown/],
  [`${ABS};~abs.accountKey=key-one;~abs.sasToken=sig-two`, /is a second credential/],
  [`${GCS};~gcs.clientEmail=a@b`, /privateKey is required/],
  [ICEBERG, /baseLocation is required/],
  [`${ICEBERG};~snowflake.icebergBaseLocation=s3://acme/x`, /icebergBaseLocation cannot be/],
  ['~snowflake.icebergExternalVolume=v', /is for Iceberg tables/],
  ['firn.failover.accounts=acme-west', /accounts cannot be/],
  ['firn.failover.holdBack=30', /holdBack cannot be/],
])('%s is refused', (lines, message) => {
  expect(() => load(lines)).toThrow(message);
});

test("GoldenGate's paths are used up to their first template", () => {
  const pathOf = (path: string) => load(`${S3};~s3.pathMappingTemplate=${path}`).settings.stage.external?.path;
  expect(['/a//b/', './a', `a/x_\${tableName}/c`, `\${groupName}`].map(pathOf)).toEqual(['a/b/', 'a/', 'a/', '']);
});

test("a cloud's keys draw a warning when another stage is chosen", () => {
  expect(load('~s3.bucketMappingTemplate=acme').notices).toContainEqual(
    expect.objectContaining({ level: 'warning', fix: expect.stringContaining('firn.stage=s3') }),
  );
});
