import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { requirePrograms, SERVERS } from './tools.ts';

/** For a JVM that lives for seconds: it starts sooner and uses less CPU. Benchmarks leave these out. */
export const CHEAP_JVM = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData', '-Xmx512m'];

const BUILD = `[ -s classpath ] || {
  mvn --batch-mode --quiet -Dmaven.artifact.threads=16 \\
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath -Dmdep.outputFile=draft && mv draft classpath
}`;

/** The class path of Maven Central's `group:artifact:version`s and all they need, fetched on first use by one worker. */
export async function mavenClasspath(...coordinates: string[]): Promise<string> {
  requirePrograms('java', 'mvn', 'flock');
  const folder = folderFor('maven', coordinates);
  const dependencies = coordinates.map((each) => {
    const [group, artifact, version] = each.split(':');
    return `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`;
  });
  const pom = `<project><modelVersion>4.0.0</modelVersion><groupId>firn</groupId><artifactId>test</artifactId>
<version>0</version><dependencies>${dependencies.join('\n')}</dependencies></project>`;
  await locked(folder, `printf %s "$1" > pom.xml; ${BUILD}`, pom);
  return readFileSync(join(folder, 'classpath'), 'utf8').trim();
}

/** Compiles Java sources against a class path, once, and returns the class path that has them too. */
export async function compileJava(classpath: string, ...sources: string[]): Promise<string> {
  requirePrograms('javac', 'flock');
  const folder = folderFor('classes', [classpath, ...sources.map((path) => readFileSync(path, 'utf8'))]);
  writeFileSync(join(folder, `options-${process.pid}`), `-proc:none -nowarn -d . -cp "${classpath}"`);
  const javac = `javac ${CHEAP_JVM.map((flag) => `-J${flag}`).join(' ')} @options-${process.pid}`;
  await locked(folder, `[ -e .compiled ] || { ${javac} "$@" && touch .compiled; }`, ...sources);
  return `${folder}:${classpath}`;
}

function folderFor(kind: string, content: readonly string[]): string {
  const folder = join(SERVERS, `${kind}-${createHash('sha256').update(content.join('\0')).digest('hex').slice(0, 12)}`);
  mkdirSync(folder, { recursive: true, mode: 0o755 });
  return folder;
}

/** Runs a shell script in the folder, while no other test worker does. */
async function locked(folder: string, script: string, ...args: string[]): Promise<void> {
  const options = { cwd: folder, env: { ...process.env, MAVEN_OPTS: CHEAP_JVM.join(' ') } };
  await promisify(execFile)('flock', ['lock', 'sh', '-c', script, 'script', ...args], options).catch((cause) => {
    const needs = 'Maven or javac failed. The tests need a JDK 17 or later.';
    throw new Error(`${needs}\n${cause.stdout ?? ''}${cause.stderr ?? ''}`, { cause });
  });
}
