const [status, lines, form, input, button] = ["#status", "#lines", "form", "input", "button"].map((s) => document.querySelector(s));
const keptLines = 500;
let socket, me;

// Guests' words only ever become text nodes, so they cannot be markup.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function show(line) {
  const following = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
  lines.append(line);
  if (lines.childElementCount > keptLines) lines.firstElementChild.remove();
  if (following) lines.scrollTop = lines.scrollHeight;
}

function receive({ kind, guest, text = "" }) {
  if (kind === "welcome") {
    me = guest;
    status.textContent = `You are ${me}`;
    button.disabled = false;
  } else if (kind === "said") {
    show(element("div", guest === me ? "said own" : "said", element("b", "", guest), element("bdi", "", text)));
  } else {
    show(element("div", "notice", `${guest} ${kind}`));
  }
}

function connect() {
  socket = new WebSocket(new URL("ws", location).href.replace(/^http/, "ws"));
  socket.onmessage = (message) => receive(JSON.parse(message.data));
  socket.onclose = () => {
    status.textContent = "Reconnecting…";
    button.disabled = true;
    setTimeout(connect, 1000 + 2000 * Math.random()); // so that guests do not all return at once
  };
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (input.value.trim()) socket.send(input.value);
  input.value = "";
};
connect();
