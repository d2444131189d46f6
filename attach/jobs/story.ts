// A job as its program sees it. It is small, since it may be kept long after the job has ended.

import type { RunStatus } from "../sdk/types";
import type { Job } from "./job";

/** One real run, and what came after it. */
export class Chapter {
  /** What watchdogd has told the program since the run stopped. */
  readonly notices: string[] = [];
  /** Watchdogd cancelled the run, so whatever the SDK calls its ending, it did not finish. */
  wasInterrupted = false;
  sequel: "unknown" | "resent" | "none" = "unknown";
  private waiting: (() => void)[] = [];

  constructor(readonly runId: string) {}

  /** Resolves at the next notice, or once the sequel is known. */
  changed(): Promise<void> {
    return new Promise((resolve) => this.waiting.push(resolve));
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
  readonly ended: Promise<void>;
  private resolveEnded = () => {};
  private readonly listeners = new Set<(status: RunStatus) => void>();

  /** `job` is let go of once the store has its ending. */
  constructor(public job: Job | undefined) {
    this.ended = new Promise((resolve) => (this.resolveEnded = resolve));
  }

  get latest(): Chapter {
    return this.chapters[this.chapters.length - 1];
  }

  listen(listener: (status: RunStatus) => void): () => void {
    if (this.status === "running") this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  end(status: RunStatus): void {
    this.status = status;
    this.latest.close("none");
    this.resolveEnded();
    const listeners = [...this.listeners];
    this.listeners.clear();
    for (const listener of listeners) listener(status);
  }
}
