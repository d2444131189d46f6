import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { quietly } from "../util";

/** Of the SDK whose main file this is. Nothing where that is unknown, as in a bundle. */
export function versionAt(entry: string | undefined): string | undefined {
  return quietly(() => {
    const file = entry!.startsWith("file:") ? fileURLToPath(entry!) : entry!;
    const manifest = file.replace(/dist[\\/]\w+[\\/]index\.js$/, "package.json");
    return JSON.parse(fs.readFileSync(manifest, "utf8")).version;
  });
}

export function isAtLeast(version: string | undefined, lowest: string): boolean {
  const numbers = (text: string) => text.split(".").map((part) => parseInt(part));
  const own = numbers(version ?? "0");
  const gaps = numbers(lowest).map((number, place) => (own[place] ?? 0) - number);
  return (gaps.find((gap) => gap !== 0) ?? 0) >= 0;
}
