// Putting our files back if someone deletes them while there is work under way.

import { liveJobs } from "../jobs/registry";
import { recordedStarts } from "../jobs/start";
import { quietly, SECOND } from "../util";
import { mendSocket } from "./folder";

const LOOKS_EVERY = 2 * SECOND;

export function keepFilesInPlace(): void {
  setInterval(() => quietly(mendFiles), LOOKS_EVERY).unref();
}

function mendFiles(): void {
  const underWay = [...liveJobs(), ...recordedStarts()].filter((each) => each.state !== "ended");
  if (underWay.length) mendSocket();
  for (const each of underWay) each.mendRecord();
}
