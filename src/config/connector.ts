import type { Capabilities, SourceCapability, TargetCapability } from '../core/capability.ts';
import type { Codec } from '../core/copy-block.ts';
import type { ErrorEntries } from '../core/errors/entry.ts';
import type { Position } from '../core/event.ts';
import type { Finding } from '../core/finding.ts';
import type { Inspector } from '../core/inspector.ts';
import type { KeptLog } from '../core/kept-log.ts';
import type { Log } from '../core/log.ts';
import type { Probe } from '../core/probe.ts';
import type { Selection, Source } from '../core/source.ts';
import type { LiveSteps } from '../core/steps.ts';
import type { TargetLookup } from '../core/stored-rows.ts';
import type { Target } from '../core/target.ts';
import type { Transform } from '../core/transform.ts';
import type { Workers } from '../core/workers.ts';
import type { PipelineOptions } from '../pipeline/options.ts';
import type { CurrentSql } from '../sql/current-state/objects.ts';
import type { Dialect } from '../sql/engine.ts';
import type { MappingSettings } from '../transform/settings.ts';
import type { LoginReload } from './login.ts';
import type { PipelineSettings } from './pipeline.ts';
import type { Context, Sections, SettingsOf } from './section.ts';

/**
 * All that the rest of firn knows about a backend. Every start loads every connector, so a connector imports its
 * driver only inside the methods that open something. `config` is what its own sections have read.
 */
export interface Connector<S extends Sections = Sections, Capability extends string = string> {
  /** The value of `firn.source` or `firn.target` that chooses it. */
  readonly name: string;
  /** Read only when the backend is chosen. Otherwise their keys are refused. */
  readonly sections: S;
  /** Those of its keys that are accepted, and not read, when another backend is chosen. A name may end in `*`. */
  readonly unreadElsewhere?: readonly string[];
  readonly errors: ErrorEntries;
  /** Its part of the file that `firn init` writes. */
  readonly starter: string;
  capabilities(config: SettingsOf<S>): Capabilities<Capability>;
  /** At SIGHUP, puts the credentials of `fresh` into `running`. */
  reloadLogin?(running: SettingsOf<S>, fresh: SettingsOf<S>): LoginReload;
}

export interface SourceConnector<S extends Sections = Sections> extends Connector<S, SourceCapability> {
  open(config: SettingsOf<S>, context: SourceContext): Promise<Source>;
  /** Goes with the capability `queries`. The inspector connects only when it is first asked something. */
  openInspector?(config: SettingsOf<S>, context: InspectorContext): Promise<Inspector>;
  /** Asks the server, on a connection of its own, what log it keeps for the pipeline. Undefined if it keeps none. */
  keptLog?(config: SettingsOf<S>, context: KeptLogContext): Promise<KeptLog | undefined>;
}

interface KeptLogContext extends Pick<InspectorContext, 'folder'> {
  /** The checkpoint's. Null if there is none, or it is not known. */
  readonly position: Position | null;
  readonly signal: AbortSignal;
}

export interface InspectorContext {
  /** Where relative paths start: the folder of the properties file. */
  readonly folder: string;
  readonly selection: Selection;
  /** Whether the user has said which tables to replicate. */
  readonly namesTables: boolean;
}

export interface SourceContext extends InspectorContext {
  readonly pipeline: PipelineSettings;
  /** Tells this pipeline's target from that of another pipeline with the same name. */
  readonly targetId: readonly string[];
  /** Read only the partitions that this process is dealt. Otherwise read them all. */
  readonly sharesPartitions: boolean;
  /** Given to a source whose changes will be applied. */
  readonly targetLookup?: TargetLookup;
  readonly workers: Workers;
  readonly log: Log;
}

export interface TargetConnector<S extends Sections = Sections> extends Connector<S, TargetCapability> {
  /** The values of `gg.handler.<name>.type`, in lower case, that its sections read. */
  readonly handlerTypes?: readonly string[];
  /** Whether a file without `firn.target` means this target. */
  isImplied?(context: Context): boolean;
  traits(config: SettingsOf<S>): TargetTraits;
  /** What it needs of the source, each with the property that asks for it. */
  needs?(config: SettingsOf<S>): readonly { readonly capability: SourceCapability; readonly property: string }[];
  /** The SQL that the open target's `query` takes. */
  dialect(config: SettingsOf<S>, pipeline: PipelineSettings): Dialect;
  open(config: SettingsOf<S>, context: TargetContext): Promise<Target>;
  /** Its own steps, which events pass after the user's mapping. */
  transforms?(config: SettingsOf<S>): Promise<Transform[]>;
  /** Goes with the capability `views`: the statements that keep the current state of a change log. */
  currentSql?(config: SettingsOf<S>, dialect: Dialect): Promise<CurrentSql>;
  /** Goes with the capability `liveViews`. */
  liveSteps?(config: SettingsOf<S>, context: LiveContext): Promise<LiveSteps>;
  /** For a target that can fail over to a copy of itself: the loop's steps that make this safe. */
  failoverSteps?(config: SettingsOf<S>, context: FailoverContext): Promise<FailoverSteps>;
  /** What `firn check` says about the cost of a batch every `rollInterval` milliseconds. */
  checkCost?(config: SettingsOf<S>, target: Target, rollInterval: number, live: boolean): Promise<Finding[]>;
  readonly deepCheck?: DeepCheck<S>;
}

/** A target's part in `firn check --deep`. */
export interface DeepCheck<S extends Sections = Sections> {
  /** The settings to replace, so that the target merges rows into ordinary tables. */
  adapt(config: SettingsOf<S>): Partial<SettingsOf<S>>;
  /** Tests of what firn assumes about the target. */
  probes(config: SettingsOf<S>, context: ProbeContext): Promise<Probe[]>;
}

export interface ProbeContext {
  /** An empty schema, which is dropped afterwards. */
  readonly schema: string;
  /** The scratch pipeline's. */
  readonly pipeline: PipelineSettings;
  /** Whether the configured pipeline has live views. */
  readonly live?: boolean;
}

/** What the shared settings take from a target. Times are in milliseconds. */
export interface TargetTraits {
  /** Tells this database, file or catalog from any other. */
  readonly id: readonly string[];
  /** The default of `firn.avro.codec`. */
  readonly codec: Codec;
  /** Replaces the usual default of the batch interval. */
  readonly rollInterval?: number;
  /** Overrides the shared key that says whether to create missing tables. */
  readonly createTable?: boolean;
  /** Goes with the capability `parallelMerge`. */
  readonly maxConnections?: number;
  /** The deadline that it puts on a statement, if it has one. */
  readonly statementTimeout?: number;
  /** For a target with one database only: the name by which a user may call it. */
  readonly soleDatabase?: string;
}

/** How a pipeline's work is spread over connections and processes. */
export interface Scale {
  /** The number of connections on which a batch's tables are merged. */
  readonly connections: number;
  /** Processes with this pipeline's name share the source's partitions, and do not replace each other. */
  readonly shared: boolean;
}

export type FailoverSteps = Pick<PipelineOptions, 'acknowledger' | 'failover'>;

export interface FailoverContext {
  readonly pipeline: PipelineSettings;
  readonly source: Source;
  readonly target: Target;
  readonly log: Log;
}

export type LiveContext = Omit<FailoverContext, 'source'>;

export interface TargetContext {
  readonly pipeline: PipelineSettings;
  readonly mapping: MappingSettings;
  readonly scale: Scale;
  /** Apply changes with DELETE and INSERT instead of MERGE. */
  readonly deleteInsert: boolean;
  /** Whether the pipeline has live views. */
  readonly live?: boolean;
  /** The milliseconds for which a batch stays in the table of batches. */
  readonly batchRetention: number;
  /** A folder for data that does not fit in memory. No other process uses it. */
  readonly spill: string;
  readonly log: Log;
}
