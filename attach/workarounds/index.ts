// Global patches that make up for what an SDK does. Each is applied only where it is needed.

import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { quietly } from "../util";
import { keepOutOfAgentsCommands } from "./agents_commands";
import { unrefShellTimers } from "./shell_timers";

const WORKAROUNDS = [
  { apply: keepOutOfAgentsCommands, versions: /./ },
  { apply: unrefShellTimers, versions: /^1\.[01]\./ },
];

/** An SDK whose version is unknown, as in a bundle, gets them all. */
export function applyWorkarounds(entry: string | undefined): void {
  const version = entry && quietly(() => versionAt(entry));
  for (const { apply, versions } of WORKAROUNDS) {
    if (!version || versions.test(version)) apply();
  }
}

function versionAt(entry: string): string {
  const file = entry.startsWith("file:") ? fileURLToPath(entry) : entry;
  const manifest = file.replace(/dist[\\/]\w+[\\/]index\.js$/, "package.json");
  return JSON.parse(fs.readFileSync(manifest, "utf8")).version;
}
