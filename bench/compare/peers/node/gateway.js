// What examples/gateway does, less its heartbeats, on node:net and node:http.
// Usage: GATEWAY_TOKEN=secret node gateway.js --devices HOST:PORT --listen HOST:PORT
'use strict';

const http = require('node:http');
const net = require('node:net');
const { parseArgs } = require('node:util');

const { values: flags } = parseArgs({ options: { devices: { type: 'string' }, listen: { type: 'string' } } });
const online = new Map();

function send(socket, message) {
  const frame = Buffer.from('..' + message, 'latin1');
  frame.writeUInt16BE(message.length);
  socket.write(frame);
}

function attend(socket) {
  let id;
  let input = Buffer.alloc(0);
  socket.on('error', () => socket.destroy()).on('close', () => online.delete(id));
  socket.on('data', (chunk) => {
    input = Buffer.concat([input, chunk]);
    while (input.length >= 2 && input.length >= 2 + input.readUInt16BE()) {
      const end = 2 + input.readUInt16BE();
      const [verb, name, token] = input.toString('latin1', 2, end).split(' ');
      input = input.subarray(end);
      if (id) continue;
      if (verb !== 'LOGIN' || token !== process.env.GATEWAY_TOKEN) return void socket.destroy();
      online.set((id = name), socket);
      send(socket, 'WELCOME');
    }
  });
}

function push(request, response) {
  let command = '';
  request.setEncoding('latin1').on('data', (chunk) => (command += chunk)).on('end', () => {
    const socket = online.get(request.url.slice('/devices/'.length));
    if (!socket) return void response.writeHead(404).end();
    send(socket, 'PUSH ' + command);
    response.writeHead(202, { 'Content-Type': 'text/plain; charset=utf-8', 'Content-Length': 7 }).end('queued\n');
  });
}

for (const [address, server] of [[flags.devices, net.createServer({ noDelay: true }, attend)], [flags.listen, http.createServer(push)]]) {
  const [host, port] = address.split(':');
  server.listen({ host, port });
}
