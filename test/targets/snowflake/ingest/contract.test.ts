import { afterAll, beforeAll, describe } from 'vitest';
import type { CloudBucket } from '../../../standin/external-stage.ts';
import { type Cloud, integrationFor } from '../../../support/cloud.ts';
import { startS3 } from '../../../support/seaweedfs.ts';
import { appendContract } from '../../contract.ts';
import { DeliveryRig, login, propertiesOf, sharedStandin } from './rig.ts';

const buckets: CloudBucket[] = [];
const standin = sharedStandin(buckets);

/** Its tables have the source's columns alone. It has a warehouse, since it queries them through the target. */
class ContractRig extends DeliveryRig {
  constructor(properties: Record<string, string>) {
    super(undefined, { ...login(standin(), true), 'firn.mode': 'merge', ...properties });
  }

  /** The checkpoint is a file, which SQL cannot read. */
  override async position(): Promise<string | null | undefined> {
    const target = await this.open();
    return (await target.peek().finally(() => target.close()))?.checkpoint.position;
  }
}

describe('Snowpipe Streaming', () => {
  appendContract(() => new ContractRig({ 'firn.delivery': 'streaming' }));
});

describe('Snowpipe', () => {
  let cloud: Cloud;
  let stage: Record<string, string>;
  beforeAll(async () => {
    cloud = await startS3();
    const bucket = await cloud.bucket();
    buckets.push(bucket);
    const integration = integrationFor(bucket);
    await standin().query(integration.sql);
    stage = propertiesOf(bucket.properties + integration.properties);
  });
  afterAll(() => cloud?.[Symbol.asyncDispose]());

  appendContract(() => new ContractRig({ ...stage, 'firn.delivery': 'snowpipe' }));
});
