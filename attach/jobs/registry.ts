// The jobs of this process, by run and by agent.

import { remember } from "../util";
import type { Job } from "./job";
import type { Story } from "./story";

/** Past this many runs, the oldest job that has ended is looked up as it is after a restart. */
const ENDED_RUNS_KEPT = 20_000;

const liveByRun = new Map<string, Job>();
const liveByAgent = new Map<string, Job[]>();
/** Only those that the store alone would misreport. */
const endedByRun = new Map<string, Story>();

export function register(job: Job, runId: string): void {
  liveByRun.set(runId, job);
  const jobs = jobsOf(job.agent.id);
  if (!jobs.includes(job)) liveByAgent.set(job.agent.id, [...jobs, job]);
}

export function unregister(job: Job, isAsInStore: boolean): void {
  for (const { runId } of job.story.chapters) {
    liveByRun.delete(runId);
    if (!isAsInStore) remember(endedByRun, runId, job.story, ENDED_RUNS_KEPT);
  }
  const others = jobsOf(job.agent.id).filter((each) => each !== job);
  if (others.length) liveByAgent.set(job.agent.id, others);
  else liveByAgent.delete(job.agent.id);
}

export function liveJobs(): Job[] {
  return [...liveByAgent.values()].flat();
}

/** Oldest first. An agent has more than one only for a moment, or after a send with `force`. */
export function jobsOf(agentId: string): Job[] {
  return liveByAgent.get(agentId) ?? [];
}

export function jobOf(runId: string): Job | undefined {
  return liveByRun.get(runId);
}

export function storyOf(runId: string): Story | undefined {
  return liveByRun.get(runId)?.story ?? endedByRun.get(runId);
}
