import { build } from 'esbuild';
import { expect, test } from 'vitest';
import type { SourceConnector, TargetConnector } from '../../src/config/connector.ts';
import { SHARED_SECTIONS } from '../../src/config/settings.ts';
import { SOURCES, TARGETS } from '../../src/connectors.ts';

const CONNECTORS: readonly (SourceConnector | TargetConnector)[] = [...SOURCES, ...TARGETS];

test('no two sections have the same name, since their settings share one object', () => {
  const names = [SHARED_SECTIONS, ...CONNECTORS.map(({ sections }) => sections)].flatMap(Object.keys);
  expect(names).toEqual([...new Set(names)]);
});

test('reading the settings loads no driver', async () => {
  const { metafile } = await build({
    entryPoints: ['src/config/settings.ts'],
    bundle: true,
    platform: 'node',
    packages: 'external',
    format: 'esm',
    write: false,
    metafile: true,
  });
  const loaded = new Set(['src/config/settings.ts']);
  for (const file of loaded) {
    for (const { path, kind } of metafile.inputs[file]?.imports ?? [])
      if (kind === 'import-statement') loaded.add(path);
  }
  const packages = [...loaded].filter((path) => !/^(src\/|node:|\.)/.test(path));
  expect(packages.sort()).toEqual(['fastest-levenshtein', 'lossless-json', 'properties-file/parser', 'zod']);
});
