const [status, lines, form, input] = ["#status", "#lines", "form", "input"].map((s) => document.querySelector(s));
const keptLines = 500;
const random = () => crypto.getRandomValues(new BigUint64Array(2)).reduce((text, n) => text + n.toString(36), "");

// The server derives this tab's name from its secret.
const secret = (sessionStorage.secret ??= random());
// The lines that have yet to appear in the room, by id. They are sent again on each new connection.
const unsent = new Map();
const shown = new Set();
let socket, me, position = "";

// Guests' words only ever become text nodes, so they cannot be markup.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const bubble = (className, heading, text) => element("div", className, element("b", "", heading), element("bdi", "", text));

// show puts a line after those of the room, and before the unsent ones.
function show(line, next = lines.querySelector(".unsent")) {
  const following = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
  lines.insertBefore(line, next);
  if (lines.childElementCount > keptLines + unsent.size) {
    shown.delete(lines.firstElementChild.dataset.key);
    lines.firstElementChild.remove();
  }
  if (following) lines.scrollTop = lines.scrollHeight;
}

const saveUnsent = () => (sessionStorage.unsent = JSON.stringify([...unsent].map(([id, { text }]) => ({ id, text }))));

function send({ id, text }) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ id, text }));
}

function say({ id, text }) {
  const node = bubble("said own unsent", "Not sent yet", text);
  unsent.set(id, { id, text, node });
  saveUnsent();
  show(node, null);
  send({ id, text });
}

function showSaid({ guest, id = random(), text = "" }) {
  if (guest === me) {
    unsent.get(id)?.node.remove();
    unsent.delete(id);
    saveUnsent();
  }
  const key = `${guest} ${id}`;
  if (shown.has(key)) return;
  shown.add(key);
  const line = bubble(guest === me ? "said own" : "said", guest, text);
  line.dataset.key = key;
  show(line);
}

function receive({ kind, event, ...frame }) {
  position = frame.position ?? position;
  if (kind === "gap") {
    show(element("div", "notice gap", "Some lines may be missing here"));
  } else if (event?.kind === "welcome") {
    me = event.guest;
    status.textContent = `You are ${me}`;
  } else if (event?.kind === "said") {
    showSaid(event);
  } else if (event) {
    show(element("div", "notice", `${event.guest} ${event.kind}`));
  }
}

function connect() {
  socket = new WebSocket(new URL(`ws?${new URLSearchParams({ secret, after: position })}`, location).href.replace(/^http/, "ws"));
  socket.onopen = () => unsent.forEach(send);
  socket.onmessage = (message) => receive(JSON.parse(message.data));
  socket.onclose = () => {
    status.textContent = "Reconnecting…";
    setTimeout(connect, 500 + 1500 * Math.random()); // so that guests do not all return at once
  };
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (input.value.trim()) say({ id: random(), text: input.value });
  input.value = "";
  lines.scrollTop = lines.scrollHeight;
};
JSON.parse(sessionStorage.unsent ?? "[]").forEach(say);
connect();
