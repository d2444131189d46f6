// API keys, which must reach neither our records nor watchdogd.

/** The SDK takes a key from these, from 1.5 in any letter case. */
const KEY_VARIABLE = /^(GROK_BUILD|CURSOR)_API_KEY$/i;

/** The agent's own key, and any in the environment. */
export function apiKeys(agentKey: string | undefined): string[] {
  const names = Object.keys(process.env).filter((name) => KEY_VARIABLE.test(name));
  return [agentKey, ...names.map((name) => process.env[name])].flatMap((key) => key?.trim() || []);
}

export function withoutKeys(text: string, keys: string[]): string {
  return keys.reduce((cleaned, key) => cleaned.replaceAll(key, "[API key]"), text);
}
