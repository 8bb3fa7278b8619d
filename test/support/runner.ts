import { type RunnerTask, type RunnerTestCase, type RunnerTestSuite, TestRunner } from 'vitest';
import { missingToolOf, type Tool } from './tools.ts';

declare module 'vitest' {
  interface TaskMeta {
    /** What this test, suite or file was skipped for lack of. */
    missingTool?: Tool;
  }
}

/** Skips what fails for lack of a tool, wherever it found that out. reporter.ts lists these skips. */
export default class SkippingRunner extends TestRunner {
  /** A file that failed while it was imported. */
  override async onBeforeRunSuite(suite: RunnerTestSuite): Promise<void> {
    skipIfToolIsMissing(suite);
    await super.onBeforeRunSuite(suite);
  }

  /** A test that failed in its body, its fixtures or `beforeEach`. */
  onAfterRetryTask(test: RunnerTestCase): void {
    skipIfToolIsMissing(test);
  }

  /** A suite that failed in `beforeAll`. */
  override async onAfterRunSuite(suite: RunnerTestSuite): Promise<void> {
    skipIfToolIsMissing(suite);
    await super.onAfterRunSuite(suite);
  }
}

function skipIfToolIsMissing(task: RunnerTask): void {
  if (process.env.CI) return;
  // Only the first error counts. Later ones come from cleaning up what was never started.
  const tool = missingToolOf(task.result?.errors?.[0]);
  if (!tool) return;
  task.mode = 'skip';
  task.result = { state: 'skip' };
  task.meta.missingTool = tool;
}
