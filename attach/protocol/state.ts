// What we tell a watchdogd that asks how our jobs are.

import type { Work } from "../in_flight/in_flight";
import type { Job } from "../jobs/job";
import { liveJobs } from "../jobs/registry";
import { recordedStarts, type Start } from "../jobs/start";
import { apiKeys, withoutKeys } from "../secrets";
import { inodeOf, type Json, quietly, SECOND } from "../util";

/** Far more than watchdogd keeps, since it must hide secrets before it cuts. */
const LONGEST_RESULT = 20_000;

/** By the id of each latest run, or of the latest try of a call that has no run yet. */
export function statesOfAll(orders: string[]): Json {
  const jobs = liveJobs().filter((job) => job.state !== "ended");
  const stores = new Set(jobs.map((job) => job.agent.store));
  const inodes = new Map([...stores].map((store) => [store, inodeOf(store)]));
  return Object.fromEntries([
    ...jobs.map((job) => [job.run.id, stateOf(job, orders, inodes.get(job.agent.store))]),
    ...recordedStarts().map((start) => [start.latest.id, stateOfStart(start)]),
  ]);
}

function stateOf(job: Job, orders: string[], storeInode: number | undefined): Json {
  return {
    state: job.isWaiting ? "held" : "running",
    pulses: job.pulses,
    active_at: job.activeAt / SECOND,
    checkpoint_at: job.checkpointAt,
    connected: job.isConnected,
    store_lost: storeInode !== job.agent.storeInode,
    orders: orders.filter((each) => each !== "nudge" || job.run.steer),
    in_flight: job.workInFlight.map(described),
    late_results: job.isWaiting ? lateResultsOf(job) : [],
  };
}

function stateOfStart(start: Start<unknown>): Json {
  return {
    state: start.state === "waiting" ? "held" : "running",
    pulses: start.pulses,
    active_at: (start.call.job?.activeAt ?? 0) / SECOND,
    orders: ["cancel", "resend"],
    in_flight: start.call.job?.workInFlight.map(described) ?? [],
  };
}

function described({ id, kind, name, since, isOutOfSight }: Work): Json {
  return { id, kind, name, since: since / SECOND, out_of_sight: isOutOfSight };
}

/** Those of the tries since the last checkpoint. The model was told of any earlier ones. */
function lateResultsOf(job: Job): Json[] {
  const from = job.tries.findLastIndex((each) => each.checkpointAt !== undefined);
  const late = job.tries.slice(Math.max(from, 0)).flatMap((each) => each.inFlight.lateResults);
  const keys = late.length ? apiKeys(job.agent.options.apiKey) : [];
  const cleaned = (text: string) => withoutKeys(text, keys).slice(0, LONGEST_RESULT);
  return late.map(({ work, result }) => ({
    name: cleaned(work.name),
    result: cleaned(quietly(() => textOf(result)) ?? ""),
  }));
}

function textOf(result: any): string {
  if (typeof result === "string") return result;
  if (!Array.isArray(result?.content)) return JSON.stringify(result);
  const parts = result.content.map((part: Json) => part.text ?? `(${part.type})`);
  return (result.isError ? "It failed: " : "") + parts.join("\n");
}
