// Asking the watchdogds whether to wait for them.

import fs from "node:fs";
import { HOUR, type Json, PATIENCE, quietly, SECOND } from "../util";
import { asLine, connectTo, FOLDER, onMessage } from "./folder";

/** A watchdogd that keeps crashing must not keep a program waiting for ever. */
const RESTARTS_WAITED_FOR = 10;

interface Asking {
  signal?: AbortSignal;
  /** A watchdogd has begun on the run, so if there is none just now, it gets time to come back. */
  isOwedAnAnswer?: boolean;
  /** `until` is in seconds since the epoch. */
  onWait?(until: number, why: string): void;
}

interface Reply {
  /** `lost` is from one that went away without an answer. `pass` is from one with nothing to do. */
  kind: "absent" | "lost" | "pass" | "refused";
  why?: string;
}

/** Waits for as long as any watchdogd asks us to. `refusal` is why one would not go on. */
export async function askWatchdogs(
  question: Json,
  asking: Asking = {},
): Promise<{ wasHeard: boolean; refusal?: string }> {
  let wasHeard = false;
  let timesLost = 0;
  let mayReturnUntil = asking.isOwedAnAnswer ? performance.now() + PATIENCE : 0;
  while (!asking.signal?.aborted) {
    const names = quietly(() => fs.readdirSync(FOLDER)) ?? [];
    const desks = names.filter((name) => /^watchdogd-\w+\.sock$/.test(name));
    const replies = await Promise.all(desks.map((name) => askOne(name, question, asking)));
    const reply = (kind: Reply["kind"]) => replies.find((each) => each.kind === kind);
    wasHeard ||= replies.some(({ kind }) => kind !== "absent");
    if (reply("lost") && ++timesLost <= RESTARTS_WAITED_FOR)
      mayReturnUntil = performance.now() + PATIENCE;
    else if (reply("refused")) return { wasHeard, refusal: reply("refused")?.why };
    if (performance.now() >= mayReturnUntil) {
      return { wasHeard, refusal: reply("pass") && "its policy does not resend this run" };
    }
    if (!asking.signal?.aborted) await new Promise((resolve) => setTimeout(resolve, 200));
  }
  return { wasHeard };
}

function askOne(name: string, question: Json, { signal, onWait }: Asking): Promise<Reply> {
  return new Promise((resolve) => {
    let reply: Reply = { kind: "absent" };
    const socket = quietly(() => connectTo(name));
    if (!socket) return resolve(reply);
    const hangUp = () => void socket.destroy();
    const endWith = (last: Reply) => {
      reply = last;
      hangUp();
    };
    signal?.addEventListener("abort", hangUp);
    // Counted in ticks, so that time in which the program's own event loop is blocked is not held
    // against watchdogd.
    let secondsLeft = PATIENCE / SECOND;
    const countdown = setInterval(() => {
      if (--secondsLeft <= 0) endWith({ kind: "refused", why: "it has stopped answering" });
    }, SECOND);
    socket.on("connect", () => (reply = { kind: "lost" })).write(asLine(question));
    onMessage(socket, ({ wait, until, why }) => {
      const hasReason = typeof why === "string";
      if (!(wait > 0)) return endWith(hasReason ? { kind: "refused", why } : { kind: "pass" });
      // It must say so again within that many seconds.
      secondsLeft = Math.min(wait, (24 * HOUR) / SECOND);
      if (hasReason) quietly(() => onWait?.(until, why));
    });
    socket.on("error", () => {});
    socket.on("close", () => {
      clearInterval(countdown);
      signal?.removeEventListener("abort", hangUp);
      resolve(reply);
    });
  });
}
