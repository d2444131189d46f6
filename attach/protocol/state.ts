// What we tell a watchdogd that asks how our jobs are.

import type { Job } from "../jobs/job";
import { apiKeys, withoutKeys } from "../secrets";
import { type Json, quietly, SECOND } from "../util";

/** Far more than watchdogd keeps, since it must hide secrets before it cuts. */
const LONGEST_RESULT = 20_000;

export function stateOf(job: Job, orders: string[]): Json {
  return {
    state: job.isWaiting ? "held" : "running",
    pulses: job.activity.pulses,
    active_at: job.activity.at / SECOND,
    checkpoint_at: job.checkpointAt,
    connected: job.isConnected,
    orders: orders.filter((each) => each !== "nudge" || job.run.steer),
    in_flight: job.workInFlight.map(({ id, kind, name, since, isOutOfSight }) => ({
      id,
      kind,
      name,
      since: since / SECOND,
      out_of_sight: isOutOfSight,
    })),
    late_results: job.isWaiting ? lateResultsOf(job) : [],
  };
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
