import { isCalledBySdk, withoutThisFile } from "../loaders/this_file";
import { aroundSpawn, isAgentsCommand } from "../sdk/spawning";

const OURS = /^((NODE|BUN)_OPTIONS|_WATCHDOGD_ATTACH)=/;

/** The SDK hands our variables on. The program's own children should load this file, and no others. */
export function keepOutOfAgentsCommands(): void {
  aroundSpawn({
    before(options) {
      if (!isAgentsCommand(options) && !isCalledBySdk()) return;
      if (options.envPairs) return void (options.envPairs = options.envPairs.flatMap(cleaned));
      // Bun starts the process with a copy of `env`, which it keeps under a symbol.
      const copy = Object.getOwnPropertySymbols(options).find(
        (key) => key.description === "bunEnv",
      );
      if (!copy) return;
      const pairs = Object.entries(Reflect.get(options, copy)).map((pair) => pair.join("="));
      Reflect.set(options, copy, Object.fromEntries(pairs.flatMap(cleaned).map(nameAndValue)));
    },
  });
}

function cleaned(pair: string): string[] {
  if (!OURS.test(pair)) return [pair];
  const [name, value] = nameAndValue(pair);
  const others = name.endsWith("_OPTIONS") && withoutThisFile(value);
  return others ? [`${name}=${others}`] : [];
}

function nameAndValue(pair: string): [string, string] {
  const at = pair.indexOf("=");
  return [pair.slice(0, at), pair.slice(at + 1)];
}
