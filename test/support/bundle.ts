import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { type BuildOptions, build, type Plugin } from 'esbuild';

/** Makes each import of an external module a call of `require`, which happens only when its importer is first used. */
function required(external: RegExp): Plugin {
  return {
    name: 'required',
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^[^./]/ }, ({ path, kind }) => {
        if (!isBuiltin(path) && !external.test(path)) return null;
        return kind === 'require-call' ? { path, external: true } : { path, namespace: 'required' };
      });
      onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
        contents: `module.exports = require(${JSON.stringify(path)});`,
      }));
      // firn must find the very modules that the bundled drivers use.
      onLoad({ filter: /\/(snowflake|duckdb)\/driver\.ts$/ }, async ({ path }) => ({
        contents: (await readFile(path, 'utf8')).replaceAll('createRequire(import.meta.url)(', 'require('),
        loader: 'ts',
      }));
    },
  };
}

/** Writes a program as one function for launcher.cjs to call. Node 20 can cache the code of a script, not of a module. */
export async function bundle(outfile: string, external: RegExp, options: BuildOptions): Promise<void> {
  await build({
    outfile,
    bundle: true,
    platform: 'node',
    target: 'node20',
    // These leave plain ASCII, which is read several times as fast.
    legalComments: 'none',
    minifyWhitespace: true,
    lineLimit: 160,
    supported: { 'template-literal': false },
    define: { 'import.meta.url': '__moduleUrl' },
    banner: {
      js: `(async (require, module, __moduleUrl, __dirname) => {${options.format === 'esm' ? "'use strict';" : ''}`,
    },
    footer: { js: '})' },
    plugins: [required(external)],
    logLevel: 'error',
    ...options,
  });
}
