// The socket to the server: requests with their replies, and the events of this tab's model.
import { $ } from "./dom.js";

const STOPPED = { mistakes: [{ message: "the studio has stopped", help: "start it again" }] };
const socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
const opened = new Promise((resolve) => (socket.onopen = resolve));
const waiting = new Map();
const listeners = {};
let requests = 0;
let serial = 0; // of the model whose events count

export async function ask(op, details = {}) {
  await opened;
  if (socket.readyState !== WebSocket.OPEN) return STOPPED;
  socket.send(JSON.stringify({ op, number: ++requests, ...details }));
  return new Promise((resolve) => waiting.set(requests, resolve));
}

export function on(event, listener) {
  (listeners[event] ??= []).push(listener);
}

export function announce(event, details) {
  for (const listener of listeners[event] ?? []) listener(details);
}

// A request to a model that is given up is never answered, so whatever waits for it goes no further.
export const nextSerial = () => ++serial;

socket.onmessage = ({ data }) => {
  const message = JSON.parse(data);
  if (message.event && message.serial === serial) announce(message.event, message);
  waiting.get(message.number)?.(message);
  waiting.delete(message.number);
};

socket.onclose = () => {
  $("offline").hidden = false;
  for (const resolve of waiting.values()) resolve(STOPPED);
};
