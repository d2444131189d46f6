// Records on disk, which outlive a crash.

import { type Json, remember, SECOND } from "../util";
import { FOLDER, hasFile, removeFile, writeFile } from "./folder";
import { announceHost, thisProcess, warn } from "./host";

/** The agent that a record is about. */
export interface Recorded {
  readonly id: string;
  readonly store: string;
}

/** How the program has ruled a resend out. */
export type GivenUp = "closed" | "cancelled";

/** By agent: the file of its last job, if that ended and did not finish. */
const ofEndedJobs = new Map<string, string>();
/** Older files are left for watchdogd to tidy away. */
const ENDED_JOBS_KEPT = 10_000;
let recordsMade = 0;

export class DiskRecord {
  private readonly file: string;
  private readonly fields: Json;

  constructor({ id, store }: Recorded, fields: Json = {}, ending = "json") {
    this.file = `${++recordsMade}.${ending}`;
    this.fields = { ...thisProcess(), agent: id, store, ...fields };
  }

  get isThere(): boolean {
    return hasFile(this.file);
  }

  /** Returns whether it was saved. */
  save(fields: Json): boolean {
    try {
      writeFile(this.file, { ...this.fields, ...fields, at: Date.now() / SECOND });
      announceHost();
      return true;
    } catch (error) {
      warn(`cannot write to ${FOLDER}`, error);
      return false;
    }
  }

  keepUntilNextSend(): void {
    forgetEndedJob(this.fields.agent);
    remember(ofEndedJobs, this.fields.agent, this.file, ENDED_JOBS_KEPT);
  }

  remove(): void {
    removeFile(this.file);
    if (ofEndedJobs.get(this.fields.agent) === this.file) ofEndedJobs.delete(this.fields.agent);
  }
}

export function hasEndedJob(agentId: string): boolean {
  return ofEndedJobs.has(agentId);
}

export function forgetEndedJob(agentId: string): void {
  const file = ofEndedJobs.get(agentId);
  if (file) removeFile(file);
  ofEndedJobs.delete(agentId);
}
