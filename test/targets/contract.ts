import { Rig } from '../support/rig.ts';
import { checkpointContract, checkpointMergeContract } from './contract/checkpoint.ts';
import { keptValuesContract, keptValuesMergeContract } from './contract/kept-values.ts';
import { rowsContract, rowsMergeContract } from './contract/rows.ts';
import { schemaContract, schemaMergeContract } from './contract/schema.ts';
import { valuesContract, valuesMergeContract } from './contract/values.ts';

export type NewRig = () => Rig;

/** What every target must do, also one that can only add rows. */
export function appendContract(newRig: NewRig): void {
  for (const contract of [rowsContract, valuesContract, keptValuesContract, schemaContract, checkpointContract])
    contract(newRig);
}

/** What every stage-and-merge target must do. `properties` names the target. */
export function targetContract(properties: () => string): void {
  const newRig = () => new Rig(properties());
  appendContract(newRig);
  for (const contract of [
    rowsMergeContract,
    valuesMergeContract,
    keptValuesMergeContract,
    schemaMergeContract,
    checkpointMergeContract,
  ])
    contract(newRig);
}
