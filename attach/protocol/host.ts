// The file about this process as a whole: that it is attached, its MCP servers, and our warnings.

import type { ChildProcess } from "node:child_process";
import fs from "node:fs";
import { liveJobs } from "../jobs/registry";
import { PYTHON } from "../sdk/bridge";
import { startTicks } from "../system";
import { type Json, quietly, SECOND } from "../util";
import { hasFile, PROTOCOL, removeFile, writeFile } from "./folder";

const FILE = "host";
const servers = new Map<ChildProcess, Json>();
const warnings = new Set<string>();
let isAnnounced = false;
let hasPrinted = false;

/** The fields that tell this process from any other. */
export function thisProcess(): Json {
  const [cwd, mark] = [process.cwd(), process.env._WATCHDOGD_RUN];
  return { protocol: PROTOCOL, pid: process.pid, ticks: startTicks("self"), cwd, mark };
}

function save(fields: Json = {}): void {
  if (!isAnnounced) process.on("exit", noteExit);
  isAnnounced = true;
  const known = { servers: [...servers.values()], warnings: [...warnings], python: PYTHON };
  quietly(() =>
    writeFile(FILE, { ...thisProcess(), ...known, at: Date.now() / SECOND, ...fields }),
  );
}

/** Writes the file, unless it is there. */
export function announceHost(): void {
  if (!hasFile(FILE)) save();
}

/** A file that is left as it was says that we were killed, or ended in the middle of a job. */
function noteExit(): void {
  if (liveJobs().some((job) => job.isWanted)) return;
  if (servers.size || warnings.size) save({ exited: true });
  else removeFile(FILE);
}

export function noteServer(child: ChildProcess): void {
  const { pid } = child;
  if (pid === undefined || servers.has(child)) return;
  servers.set(child, { pid, ticks: startTicks(pid), at: Date.now() / SECOND });
  child.once("exit", () => servers.delete(child) && save());
  save();
}

/** Tells watchdogd why some of this program's work is not protected. */
export function noteUnprotected(why: string): void {
  if (warnings.has(why)) return;
  warnings.add(why);
  save();
}

const CAUSES: Record<string, string> = {
  ENOSPC: "the disk is full",
  EDQUOT: "the disk quota is used up",
  EROFS: "the file system is read-only",
  EACCES: "permission is denied",
};

/** The same, for a fault. The first is printed too, although the Python SDK swallows that. */
export function warn(what: string, error?: any): void {
  const why = error ? `${what} (${CAUSES[error.code] ?? error.code ?? error.message})` : what;
  noteUnprotected(why);
  if (hasPrinted) return;
  hasPrinted = true;
  quietly(() => fs.writeSync(2, `watchdogd: ${why}; the program goes on unattached.\n`));
}
