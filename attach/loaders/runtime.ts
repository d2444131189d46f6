/** Deno, like Bun, claims to be Node. */
export function runtime(): "node" | "bun" | "unknown" {
  if (process.versions.bun) return "bun";
  const isNode = process.release?.name === "node" && Boolean(process.versions.v8);
  return isNode && !process.versions.deno && !("Deno" in globalThis) ? "node" : "unknown";
}
