import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { Pipeline, sharedServer } from '../sources/postgres/pipeline.ts';
import { startStandin } from '../standin/index.ts';
import { condaBin } from '../support/conda.ts';
import { firn } from '../support/firn.ts';

const server = sharedServer(15);

test("the chart lints, and firn check passes the configuration that it renders from the docs' example", async () => {
  const helm = (...args: string[]) =>
    execFileSync(join(condaBin('kubernetes-helm'), 'helm'), args, { encoding: 'utf8' });
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run('CREATE TABLE t (id int PRIMARY KEY)');
  const keys = generateKeyPairSync('rsa', { modulusLength: 2048 });
  await using standin = await startStandin({ user: 'firn', publicKey: keys.publicKey });
  const values = parse(
    /```yaml\n(# shop.yaml[^`]*)/.exec(readFileSync('docs/operate/production.md', 'utf8'))?.[1] ?? '',
  );
  Object.assign(values.properties, {
    'firn.source.url': server().url(pipeline.database),
    'firn.snowflake.account': new URL(standin.jdbcUrl.replace('jdbc:snowflake', 'http')).origin,
    'firn.snowflake.database': 'DB',
    'firn.snowflake.warehouse': 'WH',
    'firn.batch.interval': 3_600_000,
    'firn.schema.dropColumns': false,
  });
  const { folder } = pipeline;
  const file = folder.write('shop.yaml', stringify(values));
  expect(helm('lint', '--strict', 'docker/chart', '-f', file)).toContain('0 chart(s) failed');

  const objects = parseAllDocuments(helm('template', 'shop', 'docker/chart', '-f', file)).map((each) => each.toJS());
  const byKind = Object.fromEntries(objects.map((object) => [object.kind, object]));
  expect(Object.keys(byKind).sort()).toEqual(['ConfigMap', 'Deployment', 'Service', 'ServiceMonitor']);
  const { replicas, strategy, template } = byKind.Deployment.spec;
  const [container] = template.spec.containers;
  expect([replicas, strategy.type, container.securityContext.readOnlyRootFilesystem]).toEqual([1, 'Recreate', true]);
  expect(container.volumeMounts).toContainEqual(expect.objectContaining({ mountPath: '/run/secrets/firn' }));

  const properties: string = byKind.ConfigMap.data['firn.properties'];
  expect(properties).toContain(`firn.http.port=${container.ports[0].containerPort}`);
  expect(properties).toContain('firn.batch.interval=3600000');
  folder.write('run/secrets/firn/password', 'a-password');
  folder.write('run/secrets/firn/firn.p8', keys.privateKey.export({ type: 'pkcs8', format: 'pem' }));
  const config = folder.write('etc/firn/firn.properties', properties.replace(/\/(run|var)\//g, `${folder.root}$&`));
  expect((await firn(['check', '-c', config])).stdout).toMatch(/pipeline shop, postgres to snowflake.*\n0 errors/s);
});
