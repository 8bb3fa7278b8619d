import { Rig } from '../support/rig.ts';
import { checkpointContract } from './contract/checkpoint.ts';
import { rowsContract } from './contract/rows.ts';
import { schemaContract } from './contract/schema.ts';
import { valuesContract } from './contract/values.ts';

export type NewRig = () => Rig;

/** What every stage-and-merge target must do. `properties` names the target. */
export function targetContract(properties: () => string): void {
  for (const contract of [rowsContract, valuesContract, schemaContract, checkpointContract])
    contract(() => new Rig(properties()));
}
