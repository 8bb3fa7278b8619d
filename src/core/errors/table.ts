import { CONFIG_ERRORS } from './config.ts';
import { INSTANTIATION_ERRORS } from './instantiation.ts';
import { MAPPING_ERRORS } from './mapping.ts';
import { OPERATIONS_ERRORS } from './operations.ts';
import { PIPELINE_ERRORS } from './pipeline.ts';
import { RECORD_ERRORS } from './records.ts';
import { VERIFY_ERRORS } from './verify.ts';

/** The errors that belong to no backend. Each backend lists its own in its folder. A code never changes its meaning. */
export const CORE_ERRORS = {
  ...CONFIG_ERRORS,
  ...RECORD_ERRORS,
  ...MAPPING_ERRORS,
  ...PIPELINE_ERRORS,
  ...OPERATIONS_ERRORS,
  ...VERIFY_ERRORS,
  ...INSTANTIATION_ERRORS,
} as const;

export type CoreErrorCode = keyof typeof CORE_ERRORS;
