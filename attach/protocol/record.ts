// Records on disk, which outlive a crash.

import fs from "node:fs";
import { type Json, quietly, remember, SECOND, warnOnce } from "../util";
import { FOLDER, PROTOCOL, removeFile, writeFile } from "./folder";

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
  private readonly file = `${++recordsMade}.json`;
  private readonly fields: Json;

  constructor({ id, store }: Recorded, fields: Json = {}) {
    const [cwd, mark] = [process.cwd(), process.env._WATCHDOGD_RUN];
    const owner = { pid: process.pid, ticks: startTicks(), cwd, mark };
    this.fields = { protocol: PROTOCOL, ...owner, agent: id, store, ...fields };
  }

  /** Returns whether it was saved. */
  save(fields: Json): boolean {
    try {
      writeFile(this.file, { ...this.fields, ...fields, at: Date.now() / SECOND });
      return true;
    } catch (error) {
      warnOnce(`cannot write to ${FOLDER}`, error);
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

/** Tells this process from any other that ever has its pid. Linux only. */
function startTicks(): number | undefined {
  return quietly(() => {
    const stat = fs.readFileSync("/proc/self/stat", "latin1");
    return Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[19]);
  });
}
