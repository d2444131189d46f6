// Wrapping one agent, so that each of its sends becomes a job.

import { Job, type JobAgent } from "../jobs/job";
import { jobOf, jobsOf } from "../jobs/registry";
import { type Request, sendRequest, summaryRequest } from "../jobs/request";
import { giveUpStarts, isBlocked, watchedStart } from "../jobs/start";
import { askWatchdogs } from "../protocol/ask";
import { unrecordedOfAgent } from "../protocol/describe";
import { announceHost, noteUnprotected, warn } from "../protocol/host";
import { forgetEndedJob, hasEndedJob } from "../protocol/record";
import { Resumption } from "../protocol/resumption";
import { inodeOf, quietly, replaceMethod } from "../util";
import { IS_BRIDGE, isBridgeShuttingDown } from "./bridge";
import { cancelById, placeOf } from "./cancelling";
import { ownHandle } from "./handles";
import {
  isCloud,
  mayHaveUnfinishedRun,
  onCheckpoint,
  optionsOf,
  storePath,
  unreturnedRunOf,
} from "./internals";
import type { Probe } from "./probe";
import type { AgentOptions, Prompt, Run, Sdk, SDKAgent, SendOptions } from "./types";

/** By id. A Python program can have only one handle of an agent at a time. */
const newestInBridge = new Map<string, AttachedAgent>();

export async function attachAgent(
  sdk: Sdk,
  real: SDKAgent,
  given: Partial<AgentOptions>,
  isResumed: boolean,
  probe: Probe | undefined,
): Promise<void> {
  const options = optionsOf(real, given);
  const store = storePath(sdk, real, options);
  if (!store) {
    const what = isCloud(real.agentId, options) ? "a cloud agent" : "a store of its own making";
    return noteUnprotected(`it uses ${what}, which watchdogd does not watch`);
  }
  const agent = new AttachedAgent(
    sdk,
    real,
    options,
    store,
    unrecordedOfAgent(given, isResumed),
    probe,
  );
  if (IS_BRIDGE) newestInBridge.set(agent.id, agent);
  onCheckpoint(real, beginCheckpoint);
  if (!isResumed) return;
  agent.resumption = new Resumption(sdk, agent);
  const isOurOwn = jobsOf(agent.id).length > 0 || hasEndedJob(agent.id);
  if (!isOurOwn && (await mayHaveUnfinishedRun(real))) agent.resumption.announce();
}

function beginCheckpoint(agentId: string): (() => void) | undefined {
  return jobsOf(agentId).at(-1)?.beginCheckpoint();
}

/** For a handle that the bridge has closed by itself, and that a resend may open again. */
async function closeAfter(job: Job, close: () => unknown): Promise<void> {
  await job.story.ended();
  await job.resendStarting;
  await Promise.resolve(quietly(close)).catch(() => {});
}

class AttachedAgent implements JobAgent {
  readonly id: string;
  readonly usesDefaultStore: boolean;
  readonly storeInode: number | undefined;
  isClosed = false;
  /** Until a resumed agent's first send. */
  resumption: Resumption | undefined;
  private hasSent = false;

  constructor(
    private readonly sdk: Sdk,
    private readonly real: SDKAgent,
    readonly options: Partial<AgentOptions>,
    readonly store: string,
    readonly unrecorded: string[],
    readonly probe: Probe | undefined,
  ) {
    this.id = real.agentId;
    this.storeInode = inodeOf(store);
    this.usesDefaultStore = !options.local?.store;

    const send = real.send.bind(real);
    // While a resend starts, `options` has that job's copy instead.
    const { local } = options;
    replaceMethod(real, "send", (prompt: Prompt, sending?: SendOptions) => {
      // The SDK gives an agent's mode to its first send alone.
      const defaults = { model: real.model, mode: this.hasSent ? undefined : options.mode };
      const request = quietly(() =>
        sendRequest(send, prompt, sending ?? {}, { options, local, ...defaults }),
      );
      return request ? this.start(request) : send(prompt, sending);
    });
    if (typeof real.summarize === "function") {
      const summarize = real.summarize.bind(real);
      replaceMethod(real, "summarize", () => this.start(summaryRequest(summarize, real.model)));
    }
    for (const name of ["close", Symbol.asyncDispose] as const) {
      const close: () => unknown = real[name];
      if (typeof close !== "function") continue;
      replaceMethod(real, name, () => {
        quietly(() => this.close());
        const job = jobsOf(this.id).findLast((each) => each.agent === this);
        // A resend that is starting would open the agent's MCP servers again.
        if (job?.resendStarting) return job.resendStarting.then(() => close.call(real));
        if (job && !this.isClosed) void closeAfter(job, () => close.call(real));
        return close.call(real);
      });
    }
  }

  private close(): void {
    this.resumption?.withdraw();
    if (IS_BRIDGE) {
      // The bridge also closes an agent by itself: when a signal ends it, and to replace the
      // agent with one that the program has resumed.
      if (isBridgeShuttingDown() || newestInBridge.get(this.id) !== this) return;
      newestInBridge.delete(this.id);
    }
    this.isClosed = true;
    giveUpStarts(this.id);
    for (const job of jobsOf(this.id)) if (IS_BRIDGE || job.agent === this) job.close();
  }

  private async start(request: Request): Promise<Run> {
    giveUpStarts(this.id);
    for (const earlier of jobsOf(this.id)) {
      earlier.giveWay();
      if (earlier.resendStarting) await earlier.resendStarting;
    }
    const job = new Job(this, request);
    const run = await this.sendFirst(job).catch((error) => this.onceFreed(job, error));
    this.hasSent = true;
    this.resumption?.withdraw();
    this.resumption = undefined;
    forgetEndedJob(this.id);
    try {
      return job.begin(run) ? ownHandle(job.story, job.runs) : run;
    } catch (error) {
      warn("the runs of this SDK are of a shape that this file does not know", error);
      return run;
    }
  }

  private sendFirst(job: Job): Promise<Run> {
    // Before the SDK makes the run, or watchdogd could take this program for one that is not attached.
    announceHost();
    const calledAt = Date.now();
    return watchedStart({
      name: "send",
      options: this.options,
      agentId: this.id,
      make: (isAgain) =>
        isAgain
          ? this.freeOfUnreturnedRun(calledAt).then(() => job.sendFirst(true))
          : job.sendFirst(false),
      discard: (run) => job.discard(run),
      abandon: () => this.freeOfUnreturnedRun(calledAt),
      job,
    });
  }

  /** A send that has hung or failed may have left a run, which would block the agent's next send. */
  private async freeOfUnreturnedRun(calledAt: number): Promise<void> {
    const runId = await unreturnedRunOf(this.real, calledAt);
    if (runId && !jobOf(runId)) await cancelById(this.sdk, runId, placeOf(this.options));
  }

  /** A run that a crash left may block a resumed agent. A watchdogd frees it, if its policy acts. */
  private async onceFreed(job: Job, error: Error): Promise<Run> {
    if (!isBlocked(error) || jobsOf(this.id).length || !this.resumption) throw error;
    this.resumption.announce();
    if (!(await askWatchdogs({ agent: this.id })).wasHeard) throw error;
    return this.sendFirst(job);
  }
}
