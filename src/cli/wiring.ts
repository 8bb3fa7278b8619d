export { openMapping, openSource, openTarget, openViews } from '../operations/open.ts';
export type { RunChoices } from '../operations/run/choices.ts';
export { type OpenPipeline, openPipeline as openReplicat } from '../operations/run/pipeline.ts';
