// A call of `create`, `resume` or `send` that has not returned, and so has no run to be judged by.
// One that is slow or fails gets a record, which watchdogd reads as a store with a run for each try.

import { AsyncLocalStorage } from "node:async_hooks";
import path from "node:path";
import { askWatchdogs } from "../protocol/ask";
import { FOLDER } from "../protocol/folder";
import { DiskRecord } from "../protocol/record";
import { IS_BRIDGE, onCallerGone } from "../sdk/bridge";
import type { AgentOptions } from "../sdk/types";
import { apiKeys, withoutKeys } from "../secrets";
import { nodeCrypto, PATIENCE, quietly, SECOND, within } from "../util";
import { withAbortableRequests } from "../workarounds/shared_requests";
import type { Job } from "./job";
import { GAVE_UP_CODE, gaveUpNotice } from "./notices";

const RECORDED_AFTER = SECOND;
const PYTHON_WAITS_FOR = 60 * SECOND;
const ENDED_STARTS_KEPT = 100;

export interface Call<T> {
  name: "create" | "resume" | "send";
  options: Partial<AgentOptions>;
  /** Of a send. */
  agentId?: string;
  resumes?: string;
  /** Makes the program's own call, and after that the same call again. */
  make(isAgain: boolean): Promise<T>;
  /** Gets rid of what a try returns after we have given it up. */
  discard(late: T): Promise<unknown>;
  /** Undoes what a try has done so far, when we give it up. */
  abandon?(): Promise<void>;
  /** Of a send, which may run hooks before it returns. */
  job?: Job;
}

interface StartTry {
  id: string;
  status: "RUNNING" | "FINISHED" | "ERROR" | "CANCELLED";
  started_at: number;
  ended_at?: number;
  error?: string;
}

const live = new Set<Start<any>>();
const endedRecords: DiskRecord[] = [];
let withdrawsAtExit = false;

export function watchedStart<T>(call: Call<T>): Promise<T> {
  return new Promise((resolve, reject) => new Start(call, resolve, reject).begin());
}

export function recordedStarts(): Start<unknown>[] {
  return [...live].filter((start) => start.isRecorded);
}

/** The one whose latest try this is. */
export function startOf(tryId: string): Start<unknown> | undefined {
  return recordedStarts().find((start) => start.latest.id === tryId);
}

/** The program has closed the agent or is sending on it again, so no failed send is repeated. */
export function giveUpStarts(agentId: string): void {
  for (const start of live) if (start.call.agentId === agentId) start.stopWaiting();
}

export class Start<T> {
  state: "running" | "waiting" | "ended" = "running";
  private readonly tries: StartTry[] = [];
  private readonly inContext = AsyncLocalStorage.snapshot();
  private record: DiskRecord | undefined;
  private asking: AbortController | undefined;
  /** Of the latest try. */
  private making: Promise<T> | undefined;
  private requests: AbortController | undefined;
  private mayBeRepeated = true;
  /** What the program gets if there is no other try. */
  private error: unknown;

  constructor(
    readonly call: Call<T>,
    private readonly resolve: (result: T) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  get latest(): StartTry {
    return this.tries[this.tries.length - 1];
  }

  get pulses(): number {
    return this.call.job?.pulses ?? 0;
  }

  /** In seconds since the epoch. After that the real error would be lost to a timeout. */
  private get callerWaitsUntil(): number {
    const hasDeadline = IS_BRIDGE && this.call.name !== "send";
    return hasDeadline ? this.tries[0].started_at + PYTHON_WAITS_FOR / SECOND : Infinity;
  }

  get isRecorded(): boolean {
    return this.record !== undefined;
  }

  begin(): void {
    live.add(this);
    const timer = setTimeout(() => this.state === "running" && this.save(), RECORDED_AFTER).unref();
    void this.makeTry().finally(() => clearTimeout(timer));
  }

  private async makeTry(): Promise<void> {
    const id = `start-${nodeCrypto().randomUUID()}`;
    const own: StartTry = { id, status: "RUNNING", started_at: Date.now() / SECOND };
    const isAgain = this.tries.push(own) > 1;
    let result: T;
    try {
      const { signal } = (this.requests = new AbortController());
      const making = withAbortableRequests(signal, () => this.call.make(isAgain));
      result = await (this.making = making);
    } catch (error) {
      if (own.status === "RUNNING") this.failed(error);
      return;
    }
    if (own.status !== "RUNNING") return void (await this.call.discard(result).catch(() => {}));
    this.endTry("FINISHED");
    this.end(this.tries.length > 1);
    this.resolve(result);
  }

  private endTry(status: StartTry["status"], error?: any): void {
    const keys = apiKeys(this.call.options.apiKey);
    const message = error && withoutKeys(String(error.message), keys);
    Object.assign(this.latest, { status, ended_at: Date.now() / SECOND, error: message });
    this.error = error;
  }

  private failed(error: any): void {
    if (this.tries.length > 1 && isBlocked(error)) {
      // Something else has the agent by now. The program is owed the error of its own call.
      this.endTry("ERROR", this.error);
      return this.passOn(true);
    }
    this.endTry("ERROR", error);
    if (isMistakeOfCaller(error)) this.passOn(this.tries.length > 1);
    else void this.waitForResend(false);
  }

  private async waitForResend(isOwedAnAnswer: boolean): Promise<void> {
    const { id } = this.latest;
    this.state = "waiting";
    const { signal } = (this.asking = new AbortController());
    const onWait = (until: number) => until > this.callerWaitsUntil && this.stopWaiting();
    if (this.save() && this.mayBeRepeated) {
      await askWatchdogs({ agent: this.tries[0].id, run: id }, { signal, isOwedAnAnswer, onWait });
    }
    if (id === this.latest.id) this.passOn(true);
  }

  private passOn(keepsRecord: boolean): void {
    if (this.state === "ended") return;
    this.end(keepsRecord);
    this.reject(this.error);
  }

  private end(keepsRecord: boolean): void {
    this.state = "ended";
    live.delete(this);
    this.asking?.abort();
    if (!keepsRecord) return this.record?.remove();
    this.save();
    if (endedRecords.push(this.record!) > ENDED_STARTS_KEPT) endedRecords.shift()!.remove();
  }

  private save(): boolean {
    this.record ??= this.newRecord();
    const state = { running: "running", waiting: "held", ended: "passed_on" }[this.state];
    return this.record.save({ state, runs: this.tries.map(({ id }) => id), tries: this.tries });
  }

  private newRecord(): DiskRecord {
    const { name, options, agentId, resumes } = this.call;
    const agentName = options.name ?? agentId ?? resumes;
    if (!withdrawsAtExit) process.prependListener("exit", () => live.forEach((s) => s.withdraw()));
    withdrawsAtExit = true;
    this.inContext(() => onCallerGone(() => this.callerLeft()));
    const workspace = quietly(() => path.resolve(options.local?.cwd ?? "."));
    const fields = { call: name, workspace, agent_name: agentName, for_agent: agentId };
    return new DiskRecord({ id: this.tries[0].id, store: FOLDER }, fields, "start.json");
  }

  mendRecord(): void {
    if (!this.record?.isThere) this.save();
  }

  private withdraw(): void {
    this.end(this.latest.status !== "RUNNING");
  }

  stopWaiting(): void {
    this.mayBeRepeated = false;
    if (this.state === "waiting") this.passOn(true);
  }

  /** A Python program has its own deadline for a call, and may by now have done the job otherwise. */
  private callerLeft(): void {
    if (this.state === "running") {
      this.endTry("ERROR", new Error("The call timed out in its Python program, or that ended."));
      void this.abandon();
    }
    this.passOn(true);
  }

  private async abandon(): Promise<void> {
    await within(this.call.abandon?.() ?? Promise.resolve(), PATIENCE);
    this.requests?.abort(new Error("The request timed out."));
    await within(this.making!, SECOND);
  }

  // What watchdogd can order.

  /** Gives the latest try up. With no `why` it then waits for another, and otherwise it is over. */
  async interrupt(why?: string): Promise<void> {
    if (this.latest.status === "RUNNING") {
      this.endTry("CANCELLED");
      const notice = gaveUpNotice(why ?? `${this.call.name} had hung`);
      this.error = Object.assign(new Error(notice), { code: GAVE_UP_CODE });
      await this.abandon();
    }
    if (why) this.passOn(true);
    else if (this.state === "running") void this.waitForResend(true);
  }

  /** Returns the id of the new try. */
  resend(): string {
    this.state = "running";
    this.asking?.abort();
    void this.inContext(() => this.makeTry());
    if (this.state === "running") this.save();
    return this.latest.id;
  }
}

/** Programs meet these on purpose, as when they resume an agent to see if it exists. */
function isMistakeOfCaller(error: any): boolean {
  const names = ["AgentBusyError", "AgentNotFoundError", "TypeError"];
  const isOfNetwork = error?.message === "fetch failed";
  return (names.includes(error?.name) && !isOfNetwork) || isBlocked(error);
}

export function isBlocked(error: any): boolean {
  return /already has active run/.test(error?.message);
}
