// Knowing when a shell command or a hook is at work.

import type { ChildProcess } from "node:child_process";
import { aroundSpawn, isAgentsCommand, isHook, type SpawnOptions } from "../sdk/spawning";
import { replaceMethod } from "../util";
import { currentInFlight } from "./in_flight";

export function watchProcesses(): void {
  aroundSpawn({
    after(child, options) {
      const inFlight = currentInFlight();
      if (!inFlight || child.pid === undefined) return;
      if (isHook(options)) {
        const { end } = inFlight.begin({ kind: "hook", name: "hook" });
        child.once("exit", () => end());
      } else if (isAgentsCommand(options)) {
        const { end } = inFlight.begin({
          kind: "shell",
          name: "shell",
          args: argumentsOf(child, options),
          stop: () => process.kill(-child.pid!),
        });
        child.once("exit", (status, signal) =>
          end(signal ? `It was ended by ${signal}.` : `It exited with status ${status}.`),
        );
      }
    },
  });
}

/** From 1.1 a shell gets its command not as an argument but on descriptor 5, just after it starts. */
function argumentsOf(child: ChildProcess, options: SpawnOptions): string[] {
  const args = [...(options.args ?? [])];
  const pipe: any = (child.stdio as unknown[])[5];
  for (const name of pipe ? ["write", "end"] : []) {
    const real = pipe[name];
    replaceMethod(pipe, name, (...given: unknown[]) => {
      if (given[0]) args.push(String(given[0]).replace(/\0$/, ""));
      return Reflect.apply(real, pipe, given);
    });
  }
  return args;
}
