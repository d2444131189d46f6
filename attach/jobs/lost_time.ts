// Time in which this process did not run: it was stopped, its machine slept, or its event loop was
// blocked. No run can make progress then, and a watchdogd that was not looking cannot know of it.

import { SECOND } from "../util";
import { liveJobs } from "./registry";

const TICK = SECOND;
const LATE_BY = 2 * SECOND;

let lastTickAt = Date.now();
let wokeAt = 0;

export function watchForLostTime(): void {
  lastTickAt = Date.now();
  setInterval(countLostTime, TICK).unref();
}

/** Call it before reporting any job's activity, since an order may come before the next tick. */
export function countLostTime(): void {
  const [from, until] = [lastTickAt, (lastTickAt = Date.now())];
  if (until - from <= TICK + LATE_BY) return;
  wokeAt = until;
  for (const job of liveJobs()) job.loseTime(from, until);
}

/** If so, it may not yet have read what the model sent in the meantime. */
export function hasJustWoken(): boolean {
  countLostTime();
  return Date.now() < wokeAt + TICK;
}
