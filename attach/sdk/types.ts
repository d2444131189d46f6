export type {
  AgentOptions,
  InteractionUpdate,
  LocalAgentOptions,
  Run,
  RunResult,
  RunStatus,
  SDKAgent,
  SDKCustomTool,
  SDKMessage,
  SDKUserMessage,
  SendOptions,
} from "@cursor/sdk";

export type Sdk = typeof import("@cursor/sdk");
export type Prompt = import("@cursor/sdk").SDKUserMessage | string;
export type CustomTools = Record<string, import("@cursor/sdk").SDKCustomTool>;
