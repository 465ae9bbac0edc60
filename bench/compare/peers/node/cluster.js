// Node's cluster module as it comes: the primary accepts, and deals round-robin.
// Usage: node cluster.js --workers N
'use strict';

const cluster = require('node:cluster');
const http = require('node:http');
const { parseArgs } = require('node:util');

const greeting = 'Hello, World!';
const headers = { 'Content-Type': 'text/plain; charset=utf-8', 'Content-Length': Buffer.byteLength(greeting) };

if (cluster.isPrimary) {
  const workers = Number(parseArgs({ options: { workers: { type: 'string', default: '1' } } }).values.workers);
  let listening = 0;
  cluster.on('listening', (_, { address, port }) => {
    if (++listening === workers) console.error(`msg=serving protocol=http address=${address}:${port}`);
  });
  // Going on with fewer workers would spoil the comparison unseen.
  cluster.on('exit', () => process.exit(1));
  for (let i = 0; i < workers; i++) cluster.fork();
} else {
  http.createServer((request, response) => {
    if (request.url === '/plaintext') response.writeHead(200, headers).end(greeting);
    else response.writeHead(404).end();
  }).listen(0, '127.0.0.1'); // The workers of a cluster all get the same free port.
}
