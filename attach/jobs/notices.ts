// What a program is told of watchdogd. Programs match these texts, so their starts never change.

import { SECOND } from "../util";

export function waitingNotice(until: number, why: string): string {
  return `watchdogd waits until ${new Date(Math.ceil(until) * SECOND).toISOString()}: ${why}.`;
}

export function resentNotice(runId: string): string {
  return `watchdogd resent the run, as ${runId}.`;
}

/** What a program can match in the result of a job that watchdogd ended. */
export const GAVE_UP_CODE = "watchdogd_gave_up";

export function gaveUpNotice(why: string): string {
  return `watchdogd gave up: ${why}.`;
}

/** The result of a call that was open when its run stopped. */
export const CUT_SHORT = Object.freeze({
  status: "error",
  error: "watchdogd closed this call: its run stopped before the result came.",
});
