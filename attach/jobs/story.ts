// A job as its program sees it. It is small, since it may be kept long after the job has ended.

import type { RunStatus } from "../sdk/types";
import { SECOND, within } from "../util";
import type { Job } from "./job";

/** One real run, and what came after it. */
export class Chapter {
  /** What watchdogd has told the program since the run stopped. */
  readonly notices: string[] = [];
  /** Watchdogd cancelled the run, so whatever the SDK calls its ending, it did not finish. */
  wasInterrupted = false;
  /** A callback of the program was still at work, and the SDK's own `wait` waits for that. */
  mayNeverSettle = false;
  sequel: "unknown" | "resent" | "none" = "unknown";
  private waiting: (() => void)[] = [];

  constructor(readonly runId: string) {}

  /** Resolves at the next notice, or once the sequel is known. */
  changed(): Promise<void> {
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  /** What the SDK gives once the run is over, or nothing if it may never do so and has not yet. */
  settled<T>(promise: Promise<T>): Promise<T | undefined> {
    if (!this.mayNeverSettle) return promise;
    return Promise.race([promise, within(promise, SECOND).then(() => undefined)]);
  }

  tell(notice: string): void {
    this.notices.push(notice);
    this.wake();
  }

  close(sequel: "resent" | "none"): void {
    this.sequel = sequel;
    this.wake();
  }

  private wake(): void {
    for (const resolve of this.waiting.splice(0)) resolve();
  }
}

export class Story {
  readonly chapters: Chapter[] = [];
  status: RunStatus = "running";
  /** The notice that says so, if watchdogd ended the job. */
  gaveUp: string | undefined;
  private readonly waiting: (() => void)[] = [];
  private readonly listeners = new Set<(status: RunStatus) => void>();

  /** `job` is let go of once the store has its ending. */
  constructor(public job: Job | undefined) {}

  get latest(): Chapter {
    return this.chapters[this.chapters.length - 1];
  }

  /** Watchdogd has cancelled, delayed or resent the job. */
  get wasActedOn(): boolean {
    const { wasInterrupted, notices } = this.latest;
    return wasInterrupted || notices.length > 0 || this.chapters.length > 1 || !!this.gaveUp;
  }

  async ended(): Promise<void> {
    if (this.status === "running") await new Promise<void>((resolve) => this.waiting.push(resolve));
  }

  listen(listener: (status: RunStatus) => void): () => void {
    if (this.status === "running") this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  end(status: RunStatus): void {
    this.status = status;
    this.latest.close("none");
    for (const resolve of this.waiting.splice(0)) resolve();
    const listeners = [...this.listeners];
    this.listeners.clear();
    for (const listener of listeners) listener(status);
  }
}
