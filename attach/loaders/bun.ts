// Getting hold of the SDK as Bun loads it.

import fs from "node:fs";
import { withHandOver } from "./hand_over";

declare const Bun: { plugin(plugin: object): void };

/** A plugin cannot decline a file, so this must match only the SDK's own main file. */
const MAIN_FILE = /@cursor\/sdk\/dist\/bundled\/index\.js$/;

export function watchForSdkInBun(): void {
  const load = ({ path }: { path: string }) => ({
    contents: String(withHandOver(path, { source: fs.readFileSync(path) }).source),
    loader: "js",
  });
  Bun.plugin({
    name: "watchdogd",
    setup: (build: any) => build.onLoad({ filter: MAIN_FILE }, load),
  });
}
