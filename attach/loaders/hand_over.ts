/**
 * The SDK's module, with a last line that hands it to us.
 * It uses nothing from outside itself, since an older Node runs it in another thread.
 */
export function withHandOver<T extends { source?: any }>(url: string, loaded: T): T {
  if (!/@cursor\/sdk\/dist\/(esm|bundled)\/index\.js$/.test(url) || !loaded.source) return loaded;
  const handOver = `import * as watchdogdSdk from ${JSON.stringify(url)};
    globalThis[Symbol.for("watchdogd.attach")]?.(watchdogdSdk, import.meta.url);`;
  // As bytes, which Node keeps outside the heap.
  return {
    ...loaded,
    source: Buffer.concat([Buffer.from(loaded.source), Buffer.from(`\n${handOver}`)]),
  };
}
