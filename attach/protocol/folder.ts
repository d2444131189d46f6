// The private folder: our records, our socket, and the sockets of the watchdogds.

import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { socketPath } from "../system";
import { inodeOf, type Json, lineReader, nodeCrypto, parsed, quietly } from "../util";

export const PROTOCOL = 1;
export const FOLDER = findFolder();

function findFolder(): string {
  const { WATCHDOGD_STATE_DIR: named, XDG_STATE_HOME: xdg } = process.env;
  const home = quietly(() => os.homedir()) ?? "/";
  const base = xdg && path.isAbsolute(xdg) ? xdg : path.join(home, ".local/state");
  const state = named ? named.replace(/^~(?=\/|$)/, home) : path.join(base, "watchdogd");
  return quietly(() => path.resolve(state, "attached")) ?? "/";
}

let ownName = "";
let listening: { server: net.Server; inode: number } | undefined;
let takeConnection: (socket: net.Socket) => void = (socket) => socket.destroy();

export function socketTakes(take: (socket: net.Socket) => void): void {
  takeConnection = take;
}

/** Throws if the folder is not there. */
export function connectTo(name: string): net.Socket {
  const { path, release } = socketPath(FOLDER, name);
  const socket = net.connect(path);
  const releaseOnce = () => {
    socket.off("connect", releaseOnce).off("close", releaseOnce);
    quietly(release);
  };
  return socket.on("connect", releaseOnce).on("close", releaseOnce);
}

/** Throws if it cannot. */
function listen(): void {
  fs.mkdirSync(FOLDER, { recursive: true, mode: 0o700 });
  if (fs.statSync(FOLDER).uid !== process.geteuid?.()) throw new Error("it is another user's");
  fs.chmodSync(FOLDER, 0o700);
  if (!ownName) {
    ownName = `program-${nodeCrypto().randomBytes(6).toString("hex")}`;
    process.on("exit", () => quietly(removeSocketUnlessNeeded));
  }
  listening?.server.close();
  // Node removes the name that it listened on when it exits, and the socket must outlive us: by
  // refusing a connection it proves that we have ended.
  const { path, release } = socketPath(FOLDER, `${ownName}.new`);
  const server = net.createServer(takeConnection);
  server.on("error", () => {}).listen({ path, exclusive: true });
  server.unref();
  release();
  fs.renameSync(pathOf("new"), pathOf("sock"));
  listening = { server, inode: fs.statSync(pathOf("sock")).ino };
}

/** Makes our socket again if it has been deleted, or replaced by something that does not answer. */
export function mendSocket(): void {
  const inode = inodeOf(pathOf("sock"));
  if (!ownName || inode === listening?.inode) return;
  if (inode === undefined) return listen();
  const call = connectTo(`${ownName}.sock`).unref();
  call.on("connect", () => call.destroy()).on("error", () => quietly(listen));
}

export function hasFile(suffix: string): boolean {
  return Boolean(ownName) && fs.existsSync(pathOf(suffix));
}

function removeSocketUnlessNeeded(): void {
  const isOurRecord = (name: string) => name.startsWith(`${ownName}.`) && name.endsWith(".json");
  if (!fs.readdirSync(FOLDER).some(isOurRecord)) removeFile("sock");
}

function pathOf(suffix: string): string {
  return path.join(FOLDER, `${ownName}.${suffix}`);
}

/** Replaces the file of ours that ends in `suffix`. Throws if it cannot, and then leaves none. */
export function writeFile(suffix: string, content: Json): void {
  try {
    if (!hasFile("sock")) listen();
    fs.writeFileSync(pathOf(`${suffix}.new`), JSON.stringify(content), { mode: 0o600 });
    fs.renameSync(pathOf(`${suffix}.new`), pathOf(suffix));
  } catch (error) {
    removeFile(`${suffix}.new`);
    // One that is out of date could have a finished job resent.
    removeFile(suffix);
    throw error;
  }
}

export function removeFile(suffix: string): void {
  if (ownName) quietly(() => fs.unlinkSync(pathOf(suffix)));
}

/** A message is one line of JSON. */
export function onMessage(socket: net.Socket, hear: (message: Json) => void): void {
  socket.on(
    "data",
    lineReader((line) => hear(parsed(line))),
  );
}

export function asLine(message: Json): string {
  return `${JSON.stringify({ protocol: PROTOCOL, ...message })}\n`;
}
