import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { MissingTool } from './tools.ts';

const root = resolve(process.env.FIRN_SAMPLES ?? '../shared/data');

/** The path of a file that other software wrote. Their licences keep them out of this repository. */
export function sample(name: string): string {
  if (!existsSync(root)) throw new MissingTool('sample files');
  return resolve(root, name);
}
