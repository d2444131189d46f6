// Knowing when a custom tool is at work.

import { flatTool } from "../sdk/copies";
import type { CustomTools, SDKCustomTool } from "../sdk/types";
import type { InFlight } from "./in_flight";

/** The SDK looks a tool up at each call, so this does too: a program may take one away mid-run. */
export function watchedTools(tools: CustomTools, inFlight: InFlight): CustomTools {
  const watched = (name: string | symbol) => {
    const tool = Reflect.get(tools, name);
    return typeof tool?.execute === "function" ? watchedTool(String(name), tool, inFlight) : tool;
  };
  return new Proxy(
    {},
    {
      get: (_, name) => watched(name),
      has: (_, name) => name in tools,
      ownKeys: () => Object.keys(tools),
      getOwnPropertyDescriptor: (_, name) =>
        Object.hasOwn(tools, name)
          ? { value: watched(name), enumerable: true, configurable: true }
          : undefined,
    },
  );
}

function watchedTool(name: string, tool: SDKCustomTool, inFlight: InFlight): SDKCustomTool {
  return {
    ...flatTool(tool),
    async execute(args, context) {
      if (inFlight.refusesTools) throw new Error("This run has been replaced by another.");
      const { end } = inFlight.begin({ kind: "tool", name, callId: context?.toolCallId });
      try {
        const result = await tool.execute(args, context);
        end(result ?? "");
        return result;
      } catch (error) {
        end(`It failed: ${error instanceof Error ? error.message : error}`);
        throw error;
      }
    },
  };
}
