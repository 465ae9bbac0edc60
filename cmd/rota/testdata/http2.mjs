// Node's HTTP/2 client, against the demo: node http2.mjs SCENARIO URL. It exits with 1 at the first thing that is wrong.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import http2 from "node:http2";

const [scenario, url] = process.argv.slice(2);
const prefixes = ["", "/std"];

// ask resolves once the stream has closed without an error. With no body, it is a GET.
function ask(session, path, body) {
  return new Promise((resolve, reject) => {
    const stream = session.request({ ":path": path, ":method": body ? "POST" : "GET" });
    const parts = [];
    let status;
    stream.on("response", (head) => (status = head[":status"]));
    stream.on("data", (part) => parts.push(part));
    stream.on("error", reject);
    stream.on("frameError", () => resolve({ unsent: true }));
    stream.on("close", () => resolve({ status, code: stream.rstCode, body: Buffer.concat(parts) }));
    stream.end(body);
  });
}

async function expect(asked, status, body) {
  const got = await asked;
  if (got.unsent && scenario == "load") return; // Node drops a request that it has yet to write when a GOAWAY comes
  assert.deepEqual([got.status, got.code], [status, http2.constants.NGHTTP2_NO_ERROR]);
  assert.ok(body === undefined || got.body.equals(Buffer.from(body)), `${got.body.length} bytes are wrong`);
  return got.body;
}

const scenarios = {
  async transfers() {
    const session = http2.connect(url, { maxSessionMemory: 100 });
    const upload = randomBytes(3_000_000);
    for (const prefix of prefixes) {
      const unread = session.request({ ":path": `${prefix}/bytes?n=100000000` }).pause();
      const events = session.request({ ":path": `${prefix}/events` });
      const [download] = await Promise.all([
        expect(ask(session, `${prefix}/bytes?n=3000000`), 200),
        expect(ask(session, `${prefix}/echo`, upload), 200, upload),
        expect(ask(session, `${prefix}/sha256`, upload), 200).then((got) => assert.equal(`${got}`.trim(), createHash("sha256").update(upload).digest("hex"))),
        expect(ask(session, `${prefix}/panic`), 500),
        once(events, "data").then(([event]) => assert.match(`${event}`, /data:/)),
        ...Array.from({ length: 200 }, () => expect(ask(session, `${prefix}/sleep?ms=20`), 200, "ok")),
      ]);
      assert.equal(download.length, 3_000_000);
      await expect(ask(session, `${prefix}/nowhere`, upload), 404);
      await expect(ask(session, `${prefix}/echo`, Buffer.alloc(9_000_000)), 413);
      unread.destroy();
      events.destroy();
    }
    await expect(ask(session, "/plaintext"), 200, "Hello, World!");
    session.close();
  },

  // Each session is kept busy until its GOAWAY, and no request is sent again. It ends when a connection is refused.
  async load() {
    for (;;) {
      const session = http2.connect(url);
      try {
        await once(session, "connect");
        await expect(ask(session, "/plaintext"), 200);
      } catch (error) {
        assert.match(error.code, /^ECONN(REFUSED|RESET)$/);
        return;
      }
      const closed = once(session, "close");
      const events = prefixes.map((prefix) => expect(ask(session, `${prefix}/events`), 200));
      let answers = 0;
      const callers = Array.from({ length: 16 }, async (_, i) => {
        while (!session.closed) {
          const body = randomBytes(1 + i ** 4);
          await (i % 4 == 0 ? expect(ask(session, "/sleep?ms=30"), 200, "ok") : expect(ask(session, `${prefixes[i % 2]}/echo`, body), 200, body));
          if (++answers == 50) console.error("busy");
        }
      });
      await Promise.all([...events, ...callers, closed]);
      console.error("ended cleanly");
    }
  },
};

await scenarios[scenario]();
