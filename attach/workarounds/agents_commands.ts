import { isCalledBySdk, withoutThisFile } from "../loaders/this_file";
import { aroundSpawn, isAgentsCommand } from "../sdk/spawning";

/** The SDK hands NODE_OPTIONS on. The program's own children should load this file, and no others. */
export function keepOutOfAgentsCommands(): void {
  aroundSpawn({
    before(options) {
      if (!isAgentsCommand(options) && !isCalledBySdk()) return;
      options.envPairs = options.envPairs?.flatMap((pair) => {
        if (!pair.startsWith("NODE_OPTIONS=")) return pair;
        const others = withoutThisFile(pair.slice("NODE_OPTIONS=".length));
        return others ? `NODE_OPTIONS=${others}` : [];
      });
    },
  });
}
