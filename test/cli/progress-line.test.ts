import { expect, test } from 'vitest';
import { ProgressLine } from '../../src/cli/progress-line.ts';

test.each([
  [true, ['\r\x1b[Kpublic.\\u001bt: che', '\r\x1b[K']],
  [false, []],
])('progress is drawn within the width and erased, and only on a terminal (%s)', (isTTY, expected) => {
  const written: unknown[] = [];
  const line = new ProgressLine({ isTTY, columns: 20, write: (text: unknown) => written.push(text) > 0 });
  line.show('public.\x1bt: checksums');
  line.clear();
  expect(written).toEqual(expected);
});
