import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { mappingDigest } from '../../src/transform/mapping-digest.ts';
import { Folder } from '../support/folder.ts';

test("the digest of firn 0.1.0's settings is the one that it stored, whatever other settings there are", () => {
  using folder = new Folder();
  const properties = `firn.source=trail
    firn.source.path=t.jsonl
    firn.shard=1/2
    firn.source.tables=s.*, /t.+/
    firn.source.excludeTables=s.x
    firn.source.excludeColumns=ssn
    firn.hash.columns=mail
    firn.hash.key=0123456789abcdef0123
    firn.mode=append
    firn.targetSchema=a_{schema}
    firn.targetTable=b_{table}
    firn.commitTimeColumn=at
    firn.operationColumn=op
    firn.table.s.t.keys=id`;
  const { mapping, pipeline } = loadSettings(folder.write('p.properties', properties)).settings;
  const later = { ...mapping, newSetting: 'its default' };
  expect(mappingDigest({ mapping: later, pipeline })).toBe('4804cb85b780045f');
  expect(mappingDigest({ mapping: { ...mapping, conventions: 'fivetran' }, pipeline })).not.toBe('4804cb85b780045f');
});
