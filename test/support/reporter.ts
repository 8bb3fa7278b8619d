import type { Reporter, TestModule } from 'vitest/node';
import { HOW_TO_GET, type Tool } from './tools.ts';

/** Ends a run with what was skipped for lack of a tool, how to get each tool, and the totals as one plain line. */
export default class SummaryReporter implements Reporter {
  onTestRunEnd(files: readonly TestModule[], unhandledErrors: readonly unknown[]): void {
    for (const [tool, skipped] of filesByMissingTool(files)) {
      console.log(`Skipped for lack of ${tool}. ${HOW_TO_GET[tool]}`);
      for (const file of [...skipped].sort()) console.log(`  ${file}`);
      console.log();
    }
    console.log(totals(files, unhandledErrors.length));
  }
}

function filesByMissingTool(files: readonly TestModule[]): Map<Tool, Set<string>> {
  const byTool = new Map<Tool, Set<string>>();
  for (const file of files) {
    for (const task of [file, ...file.children.allSuites(), ...file.children.allTests()]) {
      const tool = task.meta().missingTool;
      if (tool) byTool.set(tool, (byTool.get(tool) ?? new Set<string>()).add(file.relativeModuleId));
    }
  }
  return byTool;
}

/** An error outside any test counts as a failure, so that a run that failed never says "0 failed". */
function totals(files: readonly TestModule[], unhandledErrors: number): string {
  const states = files.flatMap((file) => [...file.children.allTests()].map((test) => test.result().state));
  const count = (wanted: string) => states.filter((state) => state === wanted).length;
  const suites = files.flatMap((file) => [file, ...file.children.allSuites()]);
  const failed = count('failed') + suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors;
  return `${count('passed')} passed, ${failed} failed, ${count('skipped')} skipped`;
}
