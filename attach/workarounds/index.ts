// Global patches that make up for what an SDK does. Each is applied only where it is needed.

import { isAtLeast } from "../sdk/version";
import { keepOutOfAgentsCommands } from "./agents_commands";
import { surviveLateFailures } from "./late_failures";
import { watchStreams } from "./reconnecting";
import { makeSharedRequestsAbortable } from "./shared_requests";
import { unrefShellTimers } from "./shell_timers";

const WORKAROUNDS = [
  { apply: keepOutOfAgentsCommands },
  { apply: makeSharedRequestsAbortable },
  { apply: unrefShellTimers, needlessFrom: "1.2" },
  { apply: watchStreams, needlessFrom: "1.5" },
  { apply: surviveLateFailures, needlessFrom: "1.5.3" },
];

/** An SDK whose version is unknown, as in a bundle, gets them all. */
export function applyWorkarounds(version: string | undefined): void {
  for (const { apply, needlessFrom } of WORKAROUNDS) {
    if (!needlessFrom || !isAtLeast(version, needlessFrom)) apply();
  }
}
