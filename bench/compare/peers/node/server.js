// Plain node:http and node:net. With several workers it is the cluster module as
// it comes: the primary accepts, and deals round-robin.
// Usage: node server.js [--workers N] [--cert FILE --key FILE]
'use strict';

const cluster = require('node:cluster');
const fs = require('node:fs');
const http = require('node:http');
const https = require('node:https');
const net = require('node:net');
const { parseArgs } = require('node:util');

const { values: flags } = parseArgs({
  options: { workers: { type: 'string', default: '1' }, cert: { type: 'string' }, key: { type: 'string' } },
});
const workers = Number(flags.workers);

const greeting = 'Hello, World!';
const text = 'text/plain; charset=utf-8';
const filler = Buffer.alloc(64 << 10, '0123456789abcdef');

function send(response, type, body) {
  response.writeHead(200, { 'Content-Type': type, 'Content-Length': Buffer.byteLength(body) }).end(body);
}

function sendSize(request, response) {
  let size = 0;
  request.on('data', (chunk) => (size += chunk.length)).on('end', () => send(response, text, String(size)));
}

function sendBytes(response, left) {
  response.writeHead(200, { 'Content-Type': 'application/octet-stream', 'Content-Length': left });
  (function pump() {
    while (left > filler.length) {
      left -= filler.length;
      // A fast reader drains without a turn of the event loop, which would starve other requests.
      if (!response.write(filler)) return void response.once('drain', () => setImmediate(pump));
    }
    response.end(filler.subarray(0, left));
  })();
}

function route(request, response) {
  const { url } = request;
  if (url === '/plaintext') send(response, text, greeting);
  else if (url === '/json') send(response, 'application/json', JSON.stringify({ message: greeting }));
  else if (url === '/size') sendSize(request, response);
  else if (url.startsWith('/bytes?n=')) sendBytes(response, Number(url.slice('/bytes?n='.length)));
  else response.writeHead(404).end();
}

function webServer() {
  const options = { keepAliveTimeout: 120_000 };
  if (!flags.cert) return http.createServer(options, route);
  // The client chooses the cipher, so that it is the same for every server.
  return https.createServer({ ...options, cert: fs.readFileSync(flags.cert), key: fs.readFileSync(flags.key), honorCipherOrder: false }, route);
}

const announce = (protocol, port) => console.error(`msg=serving protocol=${protocol} address=127.0.0.1:${port}`);
const webProtocol = flags.cert ? 'https' : 'http';
const address = { host: '127.0.0.1', port: 0, backlog: 4096 }; // The workers of a cluster all get the same free port.

if (workers === 1) {
  const echo = net.createServer({ noDelay: true }, (socket) => socket.on('error', () => socket.destroy()).pipe(socket));
  for (const [protocol, server] of [[webProtocol, webServer()], ['echo', echo]]) {
    server.listen(address, () => announce(protocol, server.address().port));
  }
} else if (cluster.isPrimary) {
  let listening = 0;
  cluster.on('listening', (_, { port }) => {
    if (++listening === workers) announce(webProtocol, port);
  });
  // Going on with fewer workers would spoil the comparison unseen.
  cluster.on('exit', () => process.exit(1));
  for (let i = 0; i < workers; i++) cluster.fork();
} else {
  webServer().listen(address);
}
