import type { Start } from '../../core/source.ts';
import type { PipelineOptions } from '../../pipeline/options.ts';
import type { CheckOptions } from '../verify/background/checks.ts';

/** What a command decides about one run of a pipeline, beside the properties file. */
export interface RunChoices extends Partial<Pick<PipelineOptions, 'force' | 'once' | 'dryRun' | 'onBatch'>> {
  /** Only `firn run` gives one. */
  readonly start?: Start;
  readonly acceptSchemaChange?: boolean;
  readonly eraseProtected?: boolean;
  /** The pace of the background checks, if not the usual. */
  readonly checks?: Pick<CheckOptions, 'clock' | 'sliceRows'>;
}
