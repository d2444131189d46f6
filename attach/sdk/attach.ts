// Wrapping the statics of the SDK's `Agent`.

import { watchMcpCalls } from "../in_flight/mcp";
import { watchProcesses } from "../in_flight/processes";
import { watchForLostTime } from "../jobs/lost_time";
import { liveJobs } from "../jobs/registry";
import { watchedStart } from "../jobs/start";
import { socketTakes } from "../protocol/folder";
import { warn } from "../protocol/host";
import { takeOrder } from "../protocol/orders";
import { keepFilesInPlace } from "../protocol/upkeep";
import { hasMethods, quietly, replaceMethod } from "../util";
import { applyWorkarounds } from "../workarounds";
import { attachAgent } from "./agent";
import { IS_BRIDGE, onClientClosed, watchCallers } from "./bridge";
import { cancelById, placeOf } from "./cancelling";
import { copyAgentOptions } from "./copies";
import { isCloud, unreturnedRunOf } from "./internals";
import { wrapLookups } from "./lookups";
import { type Probe, probeOf } from "./probe";
import type { AgentOptions, Sdk, SDKAgent } from "./types";
import { versionAt } from "./version";

export const HOOK = Symbol.for("watchdogd.attach");

let isProcessWatched = false;

/** Attaches the agents that this SDK makes from now on. `entry` is its main file, if known. */
export function attach(sdk: Sdk, entry?: string): Sdk {
  try {
    const { Agent } = sdk;
    if (!hasMethods(Agent, ["create", "resume", "getRun"])) {
      throw new Error("it has no Agent as we know it");
    }
    if (Reflect.has(Agent, HOOK)) return sdk;
    Object.defineProperty(Agent, HOOK, { value: true });
    const version = versionAt(entry);
    wrapMakers(sdk, probeOf(sdk, version));
    wrapLookups(sdk);
    wrapClosers(sdk);
    applyWorkarounds(version);
    if (!isProcessWatched) watchThisProcess();
    isProcessWatched = true;
  } catch (error) {
    warn("this SDK is of a shape that this file does not know", error);
  }
  return sdk;
}

function wrapMakers(sdk: Sdk, probe: Probe | undefined): void {
  for (const name of ["create", "resume"] as const) {
    const real = sdk.Agent[name];
    replaceMethod(sdk.Agent, name, async (...given: any[]) => {
      const isResumed = name === "resume";
      const ids = isResumed ? [given[0]] : [];
      const options = given[ids.length] ?? {};
      const kept = quietly(() => copyAgentOptions(options)) ?? options;
      const make = (isAgain: boolean): Promise<SDKAgent> =>
        Reflect.apply(real, sdk.Agent, isAgain ? [...ids, kept] : given);
      const isUnnamed = !isResumed && !kept.agentId;
      const discard = async (late: SDKAgent) =>
        isUnnamed ? remove(sdk, late, kept) : late.close();
      const agent = await (isCloud(ids[0], options)
        ? make(false)
        : watchedStart({ name, options, resumes: ids[0], make, discard }));
      try {
        await attachAgent(sdk, agent, options, isResumed, probe);
      } catch (error) {
        warn("the agents of this SDK are of a shape that this file does not know", error);
      }
      return agent;
    });
  }
}

/** A new agent comes with a run, which would look like a job that was never done. */
async function remove(sdk: Sdk, agent: SDKAgent, options: AgentOptions): Promise<void> {
  const runId = await unreturnedRunOf(agent, Infinity);
  agent.close();
  if (runId) await cancelById(sdk, runId, placeOf(options));
  await sdk.Agent.delete(agent.agentId, placeOf(options));
}

/** After any of these the program has no more use for the agent, as after closing it. */
function wrapClosers({ Agent }: Sdk): void {
  for (const name of ["archive", "delete", "disposeLocalStores"] as const) {
    const real = Agent[name];
    if (typeof real !== "function") continue;
    replaceMethod(Agent, name, async (...given: any[]) => {
      const result = await Reflect.apply(real, Agent, given);
      for (const job of liveJobs()) {
        const isMeant =
          name === "disposeLocalStores" ? job.agent.usesDefaultStore : job.agent.id === given[0];
        if (isMeant) job.close();
      }
      return result;
    });
  }
}

function watchThisProcess(): void {
  socketTakes(takeOrder);
  watchForLostTime();
  watchProcesses();
  watchMcpCalls();
  keepFilesInPlace();
  if (IS_BRIDGE) watchCallers();
  const closeAll = () => liveJobs().forEach((job) => job.close());
  if (IS_BRIDGE) onClientClosed(closeAll);
  // A program that says that all went well has not crashed.
  else process.on("exit", (status) => status === 0 && closeAll());
}
