import zlib from 'node:zlib';
import { expect, test } from 'vitest';
import type { Codec } from '../../src/core/copy-block.ts';
import { SAMPLE, writeSample } from '../batch/segment.ts';
import { Folder } from '../support/folder.ts';
import { readWithFastavro } from './support/fastavro.ts';

const CODECS: Codec[] = ['null', 'deflate', 'snappy', ...('zstdCompress' in zlib ? (['zstandard'] as const) : [])];

test.for(CODECS)('fastavro reads a segment written with the codec %s', { timeout: 600_000 }, async (codec) => {
  using folder = new Folder();
  const { file } = await writeSample(folder.path('7.avro'), codec);
  expect(await readWithFastavro(file)).toEqual(SAMPLE);
});
