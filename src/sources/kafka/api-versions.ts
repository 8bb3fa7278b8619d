import {
  type API,
  createAPI,
  describeConfigsV4,
  findCoordinatorV4,
  heartbeatV4,
  joinGroupV9,
  leaveGroupV5,
  listOffsetsV8,
  metadataV10,
  metadataV11,
  metadataV12,
  offsetCommitV8,
  syncGroupV5,
  Writer,
} from '@platformatic/kafka';

// The versions of each request that firn can send. The library has only recent ones, so older ones are written here.

/** The versions of one request, newest first. All take the same arguments and give the same answer. */
export type Versions<Request extends unknown[], Answer> = readonly API<Request, Answer>[];

/** The range of versions that a broker accepts for one request. */
export interface VersionRange {
  readonly apiKey: number;
  readonly minVersion: number;
  readonly maxVersion: number;
}

export function newestShared<Request extends unknown[], Answer>(
  versions: Versions<Request, Answer>,
  accepted: readonly VersionRange[],
): API<Request, Answer> | undefined {
  return versions.find(({ key, version }) =>
    accepted.some(
      ({ apiKey, minVersion, maxVersion }) => apiKey === key && minVersion <= version && version <= maxVersion,
    ),
  );
}

const findCoordinatorV3: typeof findCoordinatorV4.api = createAPI(
  10,
  3,
  (keyType: number, [key]: [string]) => Writer.create().appendString(key).appendInt8(keyType).appendTaggedFields(),
  (_id, _key, _version, reader) => ({
    throttleTimeMs: reader.readInt32(),
    coordinators: [
      {
        key: '',
        errorCode: reader.readInt16(),
        errorMessage: reader.readNullableString(),
        nodeId: reader.readInt32(),
        host: reader.readString(),
        port: reader.readInt32(),
      },
    ],
  }),
);

const joinGroupV6: typeof joinGroupV9.api = createAPI(
  11,
  6,
  (...[group, sessionMs, rebalanceMs, member, instance, type, protocols]: joinGroupV9.JoinGroupRequest) =>
    Writer.create()
      .appendString(group)
      .appendInt32(sessionMs)
      .appendInt32(rebalanceMs)
      .appendString(member)
      .appendString(instance)
      .appendString(type)
      .appendArray(protocols, (writer, { name, metadata }) => writer.appendString(name).appendBytes(metadata))
      .appendTaggedFields(),
  (_id, _key, _version, reader) => ({
    throttleTimeMs: reader.readInt32(),
    errorCode: reader.readInt16(),
    generationId: reader.readInt32(),
    protocolType: null,
    protocolName: reader.readNullableString(),
    leader: reader.readString(),
    skipAssignment: false,
    memberId: reader.readNullableString(),
    members: reader.readArray((member) => ({
      memberId: member.readString(),
      groupInstanceId: member.readNullableString(),
      metadata: member.readNullableBytes(),
    })),
  }),
);

const syncGroupV4: typeof syncGroupV5.api = createAPI(
  14,
  4,
  (...[group, generation, member, instance, , , assignments]: syncGroupV5.SyncGroupRequest) =>
    Writer.create()
      .appendString(group)
      .appendInt32(generation)
      .appendString(member)
      .appendString(instance)
      .appendArray(assignments, (writer, each) => writer.appendString(each.memberId).appendBytes(each.assignment))
      .appendTaggedFields(),
  (_id, _key, _version, reader) => ({
    throttleTimeMs: reader.readInt32(),
    errorCode: reader.readInt16(),
    protocolType: null,
    protocolName: null,
    assignment: reader.readBytes(),
  }),
);

const leaveGroupV4: typeof leaveGroupV5.api = createAPI(
  13,
  4,
  (...[group, members]: leaveGroupV5.LeaveGroupRequest) =>
    Writer.create()
      .appendString(group)
      .appendArray(members, (writer, each) => writer.appendString(each.memberId).appendString(each.groupInstanceId))
      .appendTaggedFields(),
  leaveGroupV5.parseResponse,
);

/** Version 6 has the layout of version 8. */
const listOffsetsV6: typeof listOffsetsV8.api = createAPI(
  2,
  6,
  listOffsetsV8.createRequest,
  listOffsetsV8.parseResponse,
);

/** Version 10 is the first to give a topic's id, which shows that a topic was deleted and created again. */
export const METADATA: readonly (typeof metadataV12.api)[] = [metadataV12.api, metadataV11.api, metadataV10.api];
export const LIST_OFFSETS = [listOffsetsV8.api, listOffsetsV6];
export const DESCRIBE_CONFIGS = [describeConfigsV4.api];
export const FIND_COORDINATOR = [findCoordinatorV4.api, findCoordinatorV3];
export const JOIN_GROUP = [joinGroupV9.api, joinGroupV6];
export const SYNC_GROUP = [syncGroupV5.api, syncGroupV4];
export const HEARTBEAT = [heartbeatV4.api];
export const LEAVE_GROUP = [leaveGroupV5.api, leaveGroupV4];
export const OFFSET_COMMIT = [offsetCommitV8.api];
