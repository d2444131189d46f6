// A job is one send of the program, over the tries that resends add to it.
//
//   starting -> running -> waiting -> resending -> running -> ... -> ended
//
// It waits after a run has failed or watchdogd has cancelled it, and keeps that ending back meanwhile.

import type { Work } from "../in_flight/in_flight";
import { askWatchdogs } from "../protocol/ask";
import { DiskRecord, type GivenUp, type Recorded } from "../protocol/record";
import { type Caller, type Probe, probeGroup } from "../sdk/probe";
import type { AgentOptions, Run, RunStatus } from "../sdk/types";
import { apiKeys, withoutKeys } from "../secrets";
import { hasMethods, PATIENCE, quietly, SECOND, within } from "../util";
import { gaveUpNotice, waitingNotice } from "./notices";
import { register, unregister } from "./registry";
import type { Request } from "./request";
import { Chapter, Story } from "./story";
import { Try } from "./try";

/** The SDK may be slow to start its MCP servers. */
const RESEND_STARTS_WITHIN = 600 * SECOND;

export interface JobAgent extends Recorded {
  readonly options: Partial<AgentOptions>;
  readonly usesDefaultStore: boolean;
  /** As it was when the agent opened its store. */
  readonly storeInode: number | undefined;
  /** The options that it was made with, and that watchdogd's own bridge could not give it. */
  readonly unrecorded: string[];
  readonly isClosed: boolean;
  /** Nothing if its SDK cannot send one. */
  readonly probe: Probe | undefined;
}

type State = "starting" | "running" | "waiting" | "resending" | "ended";

export class Job {
  state: State = "starting";
  readonly story = new Story(this);
  /** The real run of each try that has started. */
  readonly runs: Run[] = [];
  readonly tries: Try[] = [];
  /** Grows with all that the job does, so that watchdogd can tell whether it has woken up. */
  private readonly activity = { pulses: 0, at: 0 };
  /** Set while a resend is starting, even if the job has ended meanwhile. */
  resendStarting: Promise<void> | undefined;
  private givenUp: GivenUp | undefined;
  private record: DiskRecord | undefined;
  private asking: AbortController | undefined;
  /** What the program has told the model since the last checkpoint. */
  private steers: string[] = [];

  constructor(
    readonly agent: JobAgent,
    private readonly request: Request,
  ) {}

  get run(): Run {
    return this.runs[this.runs.length - 1];
  }

  private get latestTry(): Try {
    return this.tries[this.tries.length - 1];
  }

  get isWaiting(): boolean {
    return this.state === "waiting" || this.state === "resending";
  }

  /** When its latest run last saved one, in seconds since the epoch. */
  get checkpointAt(): number | undefined {
    return this.latestTry.checkpointAt && this.latestTry.checkpointAt / SECOND;
  }

  get workInFlight(): Work[] {
    return this.tries.flatMap((each) => each.inFlight.work);
  }

  get pulses(): number {
    return this.activity.pulses;
  }

  get activeAt(): number {
    return this.activity.at;
  }

  /** The program still wants its result. */
  get isWanted(): boolean {
    return this.state !== "ended" && !this.givenUp;
  }

  get isConnected(): boolean {
    return this.latestTry.inFlight.connection.isUp;
  }

  private get caller(): Caller {
    const { apiKey, teamId } = this.agent.options;
    return { model: this.request.model, apiKey, teamId };
  }

  private newTry(): Try {
    const { activity } = this;
    return new Try(() => {
      activity.pulses++;
      activity.at = Date.now();
    });
  }

  /** Its silence so far is kept, and goes on from `until`. */
  loseTime(from: number, until: number): void {
    const activeAt = this.activity.at;
    if (this.state === "running" && activeAt <= from + SECOND) {
      this.activity.at = Math.min(until, activeAt + until - from);
    }
  }

  sendFirst(isAgain: boolean): Promise<Run> {
    const first = (this.tries[0] = this.newTry());
    return first.inFlight.during(() => this.request.first(first.listen, isAgain));
  }

  /** For a run that `send` returned only after its caller had been given an error. */
  async discard(run: Run): Promise<void> {
    this.latestTry.inFlight.refuseTools();
    await run.cancel();
  }

  /** Returns whether the run is recorded, and so can be acted on. */
  begin(run: Run): boolean {
    if (!hasMethods(run, ["stream", "wait", "cancel", "onDidChangeStatus"])) {
      throw new Error("they lack methods that we need");
    }
    this.record = new DiskRecord(this.agent, {
      ...this.request.describe(this.agent.unrecorded),
      probe_group: this.agent.probe && probeGroup(this.caller),
    });
    if (this.agent.isClosed) this.givenUp = "closed";
    return this.follow(run);
  }

  private follow(run: Run): boolean {
    this.runs.push(run);
    this.story.chapters.push(new Chapter(run.id));
    this.state = "running";
    // The time that the send took is not the model's silence.
    this.activity.at = Date.now();
    if (!this.save() && this.runs.length === 1) return false;
    register(this, run.id);
    // The program may keep the run for long, and that must not keep this job and its prompt.
    const stopListening = run.onDidChangeStatus((status) => {
      if (status !== "running") stopListening();
      if (run === this.run) this.runEnded(status);
    });
    this.runEnded(run.status);
    return true;
  }

  private save(): boolean {
    const running = this.isWaiting ? "held" : "running";
    return this.record!.save({
      state: this.state === "ended" ? "passed_on" : running,
      runs: this.runs.map((run) => run.id),
      given_up: this.givenUp,
      steers: this.steers.map((text) => withoutKeys(text, apiKeys(this.agent.options.apiKey))),
      checkpoint_at: this.checkpointAt,
    });
  }

  mendRecord(): void {
    if (!this.record!.isThere) this.save();
  }

  /** Returns the function to call once the checkpoint is saved. It has nothing from after now. */
  beginCheckpoint(): () => void {
    const [saving, at, steers] = [this.latestTry, Date.now(), new Set(this.steers)];
    return () => {
      saving.checkpointAt = at;
      if (steers.size) this.setSteers(this.steers.filter((steer) => !steers.has(steer)));
    };
  }

  private setSteers(steers: string[]): void {
    this.steers = steers;
    if (this.state === "running") this.save();
  }

  private runEnded(status: RunStatus): void {
    if (status === "running" || this.state !== "running") return;
    const { wasInterrupted } = this.story.latest;
    if (wasInterrupted && this.givenUp === "closed") return this.giveUp("the agent was closed");
    if (this.givenUp || !(wasInterrupted || status === "error")) return this.end(status);
    this.state = "waiting";
    if (this.save()) void this.waitForResend();
    else this.end(status);
  }

  private async waitForResend(): Promise<void> {
    const [run, chapter] = [this.run, this.story.latest];
    this.asking = new AbortController();
    const { refusal } = await askWatchdogs(
      { agent: this.agent.id, run: run.id },
      {
        signal: this.asking.signal,
        isOwedAnAnswer: chapter.wasInterrupted,
        onWait: (until, why) => this.tell(waitingNotice(until, why)),
      },
    );
    await this.resendStarting;
    if (run === this.run && this.isWaiting) this.giveUp(refusal ?? "it is no longer running");
  }

  private tell(notice: string): void {
    if (!this.isWaiting || this.story.latest.notices.includes(notice)) return;
    this.windUpRun();
    this.story.latest.tell(notice);
  }

  /** Watchdogd is dealing with the run, so the program must wait for nothing more from it. */
  private windUpRun(): void {
    this.story.latest.mayNeverSettle = this.latestTry.inFlight.work.some(
      ({ kind }) => kind === "callback",
    );
    this.request.inContext(() => this.latestTry.closeOpenCalls());
  }

  /** An error that watchdogd has done nothing about reaches the program just as it would have. */
  private giveUp(why: string, status = this.run.status): void {
    const { story } = this;
    if (this.state === "ended") return;
    if (status === "cancelled" || story.wasActedOn) {
      story.gaveUp = gaveUpNotice(why);
      // The ending of a failed run has the SDK's own message, so the notice comes before it.
      if (status === "error") story.latest.tell(story.gaveUp);
    }
    this.end(status);
  }

  private end(status: RunStatus): void {
    if (this.state === "ended") return;
    this.state = "ended";
    this.asking?.abort();
    if (status !== "finished" && this.story.wasActedOn) this.windUpRun();
    // The record of a job that did not finish tells watchdogd why it must not resend it.
    if (status === "finished") this.record!.remove();
    else if (this.save()) this.record!.keepUntilNextSend();
    void this.letGoOnceStored();
    this.story.end(status);
  }

  private async letGoOnceStored(): Promise<void> {
    await this.story.latest.settled(this.run.wait()).catch(() => {});
    await this.resendStarting;
    const { story } = this;
    unregister(this, this.runs.length === 1 && story.status === this.run.status && !story.gaveUp);
    story.job = undefined;
    for (const each of this.tries) each.inFlight.forget();
  }

  // What the program can do.

  /** It has closed the agent. The run goes on, as it does in the bare SDK, but is never resent. */
  close(): void {
    if (this.givenUp || this.state === "ended") return;
    this.givenUp = "closed";
    if (this.isWaiting) this.end(this.run.status);
    else this.save();
  }

  /** It is about to send on the agent again. */
  giveWay(): void {
    if (this.isWaiting) this.end(this.run.status);
  }

  async cancel(): Promise<void> {
    if (this.state === "ended") return;
    const wasRunning = this.run.status === "running";
    // Recorded first, since the program may exit before the SDK has written to its store.
    this.givenUp = "cancelled";
    this.stopShellsOfFailedRun();
    const cancelling = this.run.cancel();
    this.end("cancelled");
    await cancelling;
    // The store now says that the program cancelled the run, and we need say no more.
    if (wasRunning) this.record!.remove();
  }

  /** To the program the job is still running, and so its cancel must do what a cancel does. */
  private stopShellsOfFailedRun(): void {
    if (this.isWaiting) for (const work of this.workInFlight) quietly(() => work.stop?.());
  }

  async steer(text: string): ReturnType<NonNullable<Run["steer"]>> {
    const answer = await this.run.steer!(text);
    if (answer === "complete_delivered") this.setSteers([...this.steers, text]);
    return answer;
  }

  // What watchdogd can order.

  /** Stops the run. With no `why` the job then waits for its resend, and otherwise it is over. */
  async interrupt(why?: string): Promise<void> {
    const { run } = this;
    this.story.latest.wasInterrupted ||= run.status === "running";
    if (why) this.stopShellsOfFailedRun();
    const cancelling = run.cancel();
    if (why) this.giveUp(why, "cancelled");
    // With its store locked, the SDK throws although the run has stopped. It writes again later.
    await cancelling.catch((error) => {
      if (run.status !== "cancelled") throw error;
    });
  }

  /** For a job that is waiting. The probe is stopped as soon as the job no longer waits. */
  async probe(seconds: number): Promise<{ error?: string; wasStopped: boolean }> {
    const { signal } = this.asking!;
    const error = await this.agent.probe!(this.caller, seconds, signal);
    return { error, wasStopped: signal.aborted };
  }

  /** Returns the new run, or nothing if the job ended first. */
  async resend(text: string, repeat: boolean): Promise<Run | undefined> {
    this.state = "resending";
    const starting = this.sendAgain(text, repeat);
    this.resendStarting = within(starting, RESEND_STARTS_WITHIN).then(() => {
      this.resendStarting = undefined;
      if (this.state === "resending") this.giveUp("the resend did not start");
    });
    return starting;
  }

  private async sendAgain(text: string, repeat: boolean): Promise<Run | undefined> {
    this.windUpRun();
    // Until then the SDK may still write to the agent for the old run.
    await within(this.run.wait(), PATIENCE);
    if (!this.isWaiting) return undefined;
    this.latestTry.inFlight.refuseTools();
    const next = this.newTry();
    const said = this.steers.map((steer) => `\n\nWhile it ran, the user added:\n\n${steer}`);
    let run: Run;
    try {
      run = await this.request.inContext(() =>
        next.inFlight.during(() => this.request.again(next.listen, text + said.join(""), repeat)),
      );
    } catch (error) {
      if (this.isWaiting) this.state = "waiting";
      throw error;
    }
    if (!this.isWaiting) {
      next.inFlight.refuseTools();
      await run.cancel();
      await within(run.wait(), PATIENCE);
      return run;
    }
    const old = this.story.latest;
    this.asking?.abort();
    this.tries.push(next);
    this.follow(run);
    old.close("resent");
    return run;
  }
}
