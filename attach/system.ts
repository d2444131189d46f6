// All that differs between Linux and other systems, such as macOS.

import fs from "node:fs";
import path from "node:path";
import { quietly } from "./util";

/** The variable is for tests, which force the portable way. */
const USES_PROC = process.platform === "linux" && !process.env._WATCHDOGD_PORTABLE;
const LONGEST_SOCKET_PATH = 99;

/** The fields of /proc/PID/stat that follow the name. Nothing where there is no such file. */
function statOf(pid: number | "self"): number[] | undefined {
  if (!USES_PROC) return undefined;
  return quietly(() => {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields.map(Number);
  });
}

/** Tells a process from any other that ever has its pid. Nothing where there is no such number. */
export function startTicks(pid: number | "self"): number | undefined {
  return statOf(pid)?.[19];
}

/** Our nearest ancestor whose command line does not match `skipped`. Only Linux tells. */
export function ancestor(skipped: RegExp): { pid: number; ticks?: number } | undefined {
  for (let pid = statOf("self")?.[1]; pid; pid = statOf(pid)?.[1]) {
    const command = quietly(() => fs.readFileSync(`/proc/${pid}/cmdline`, "latin1")) ?? "";
    if (!skipped.test(command)) return { pid, ticks: startTicks(pid) };
  }
  return undefined;
}

export interface SocketPath {
  path: string;
  /** Call it once the path has been used. */
  release(): void;
}

/** A socket's path is limited in length, so a long one is reached by a short way to its folder. */
export function socketPath(folder: string, name: string): SocketPath {
  const direct = path.join(folder, name);
  if (Buffer.byteLength(direct) <= LONGEST_SOCKET_PATH) return { path: direct, release() {} };
  if (USES_PROC) {
    const descriptor = fs.openSync(folder, "r");
    return { path: `/proc/self/fd/${descriptor}/${name}`, release: () => fs.closeSync(descriptor) };
  }
  // Not in TMPDIR, which on a Mac is long itself.
  const shortcut = fs.mkdtempSync("/tmp/watchdogd-");
  fs.symlinkSync(folder, `${shortcut}/to`);
  return {
    path: `${shortcut}/to/${name}`,
    release: () => fs.rmSync(shortcut, { recursive: true }),
  };
}
