// The messages of a job's runs as one stream, with one id and one ending.

import type { Run, SDKMessage } from "../sdk/types";
import { CUT_SHORT, resentNotice } from "./notices";
import type { Chapter, Story } from "./story";

type Stream = AsyncGenerator<SDKMessage, void>;
type StatusMessage = Extract<SDKMessage, { type: "status" }>;

/** It reads the real streams only as it is read itself, so nothing piles up here. */
export async function* streamOf(
  story: Story,
  from: number,
  runAt: (index: number) => Run | Promise<Run>,
): Stream {
  const run_id = story.chapters[from].runId;
  for (let index = from; index < story.chapters.length; index++) {
    const [chapter, run] = [story.chapters[index], await runAt(index)];
    const open = new OpenCalls();
    const running: StatusMessage = {
      type: "status",
      agent_id: run.agentId,
      run_id,
      status: "RUNNING",
    };
    let news = index > from ? resentNotice(run.id) : undefined;
    let hasStopped = false;

    for await (let message of run.stream()) {
      if (index > from) message = { ...message, run_id };
      if (message.type !== "status") {
        open.note(message);
      } else if (hasStopped) {
        // The SDK adds a second ending if a failed run is cancelled while a callback is at work.
        continue;
      } else if (stopsShort(message, chapter)) {
        hasStopped = true;
        yield* aftermath(story, chapter, open, running);
        if (chapter.sequel === "resent") break;
        message = asTheJobEnded(message, story);
        if (chapter.wasInterrupted) return yield message;
      } else if (news && message.status === "RUNNING") {
        [message, news] = [{ ...message, message: news }, undefined];
      }
      yield message;
    }
    // A resend adds a chapter, which the loop then comes to.
    if (!hasStopped) yield* aftermath(story, chapter, open, running);
  }
}

/** Whether this is an ending that a resend may follow. Early SDKs answer a cancel with FINISHED. */
function stopsShort({ status }: StatusMessage, chapter: Chapter): boolean {
  if (status === "FINISHED") return chapter.wasInterrupted;
  return ["ERROR", "CANCELLED", "EXPIRED"].includes(status);
}

/** What watchdogd does about a run that has stopped, until it is resent or the job is over. */
async function* aftermath(
  story: Story,
  chapter: Chapter,
  open: OpenCalls,
  running: StatusMessage,
): Stream {
  for (let told = 0; told < chapter.notices.length || chapter.sequel === "unknown"; ) {
    if (told === chapter.notices.length) {
      await chapter.changed();
      continue;
    }
    yield* open.closed();
    yield { ...running, message: chapter.notices[told++] };
  }
  const hasFinished = chapter.sequel === "none" && story.status === "finished";
  if (story.wasActedOn && !hasFinished) yield* open.closed();
}

function asTheJobEnded(ending: StatusMessage, story: Story): StatusMessage {
  if (story.status !== "cancelled") return ending;
  const { message, ...rest } = ending;
  if (story.gaveUp) return { ...rest, status: "CANCELLED", message: story.gaveUp };
  return ending.status === "ERROR" ? { ...rest, status: "CANCELLED" } : ending;
}

/** The calls that a reader has seen begin and not end. A summary is shown like one. */
class OpenCalls {
  private readonly byId = new Map<string, SDKMessage>();

  note(message: SDKMessage): void {
    if (message.type !== "tool_call" && message.type !== "summary") return;
    const id = message.type === "tool_call" ? message.call_id : "";
    if (message.status !== "running") this.byId.delete(id);
    else if (message.type === "summary") this.byId.set(id, { ...message, status: "error" });
    else this.byId.set(id, { ...message, status: "error", result: CUT_SHORT });
  }

  /** A last message for each, once. */
  closed(): SDKMessage[] {
    const closings = [...this.byId.values()];
    this.byId.clear();
    return closings;
  }
}

/** As with the SDK's own live stream, readers share its messages, and may stop and start again. */
export function sharedAmongReaders(stream: Stream): () => Stream {
  return async function* () {
    for (let next = await stream.next(); !next.done; next = await stream.next()) yield next.value;
  };
}
