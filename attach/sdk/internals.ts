// All that we use of an agent beyond its public type. Each has a safe answer where it is missing.

import path from "node:path";
import { type Json, hasMethods, replaceMethod } from "../util";
import type { AgentOptions, Sdk, SDKAgent } from "./types";

const storeOf = (agent: SDKAgent): Json | undefined => (agent as Json).platform?.store;

/** The options that the agent goes by: the SDK's own copy, with the key and mode that it found. */
export function optionsOf(agent: SDKAgent, given: Partial<AgentOptions>): Partial<AgentOptions> {
  return (agent as Json).options ?? { ...given };
}

export function isCloud(agentId: string | undefined, options: Partial<AgentOptions>): boolean {
  return Boolean(options.cloud || agentId?.startsWith?.("bc-"));
}

/** Nothing for a cloud agent, or for a store of the program's own making. */
export function storePath(
  sdk: Sdk,
  agent: SDKAgent,
  options: Partial<AgentOptions>,
): string | undefined {
  if (isCloud(agent.agentId, options)) return undefined;
  const store: Json = options.local?.store ??
    storeOf(agent)?.localStore ?? {
      stateRoot: sdk.getDefaultSdkStateRoot(options.local?.cwd ?? process.cwd()),
    };
  if (store.stateRoot) return path.resolve(store.stateRoot, "index.db");
  return store.rootDir ? path.resolve(store.rootDir) : undefined;
}

const heardStores = new WeakSet<object>();

/**
 * Calls `hear` as any run of the agent's store begins to save a checkpoint, and what that returns
 * once it has. The first listener stays.
 */
export function onCheckpoint(
  agent: SDKAgent,
  hear: (agentId: string) => (() => void) | undefined,
): void {
  const store = storeOf(agent);
  if (!store || !hasMethods(store, ["patchCheckpoint"]) || heardStores.has(store)) return;
  heardStores.add(store);
  const real = store.patchCheckpoint;
  replaceMethod(store, "patchCheckpoint", async (agentId: string, ...rest: unknown[]) => {
    const hearSaved = hear(agentId);
    const saved = await real.call(store, agentId, ...rest);
    hearSaved?.();
    return saved;
  });
}

/** Its row in the store. Throws where we cannot tell. */
async function latestRunOf(agent: SDKAgent): Promise<Json> {
  const [store, limit] = [storeOf(agent)!, 1000];
  let page = await store.listRuns(agent.agentId, { limit });
  while (page.nextCursor)
    page = await store.listRuns(agent.agentId, { limit, cursor: page.nextCursor });
  return page.items.at(-1);
}

/** Whether the agent's latest run was begun and did not finish. True where we cannot tell. */
export async function mayHaveUnfinishedRun(agent: SDKAgent): Promise<boolean> {
  const latest = await latestRunOf(agent).catch(() => undefined);
  return !["FINISHED", "QUEUED"].includes(latest?.status);
}

/** The id of the agent's latest run, if no send has begun it, or one did since that time. */
export async function unreturnedRunOf(agent: SDKAgent, since: number): Promise<string | undefined> {
  const latest = await latestRunOf(agent).catch(() => undefined);
  const isOurs = latest?.status === "RUNNING" && Number(new Date(latest.startedAt)) >= since;
  return isOurs || latest?.status === "QUEUED" ? latest.runId : undefined;
}
