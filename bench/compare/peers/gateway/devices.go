//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"net"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/bench/compare/internal/peer"
)

var welcome = peer.Frame("WELCOME")

func devicesOnGoroutines(address string, online *registry) error {
	listener, err := net.Listen("tcp4", address)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go attend(conn, online)
	}
}

func attend(conn net.Conn, online *registry) {
	defer conn.Close()
	receive := func() (string, error) {
		if err := conn.SetReadDeadline(time.Now().Add(peer.IdleTimeout)); err != nil {
			return "", err
		}
		return peer.ReadFrame(conn)
	}
	send := func(frame []byte) error {
		deadlineErr := conn.SetWriteDeadline(time.Now().Add(peer.WriteTimeout))
		_, err := conn.Write(frame)
		return errors.Join(deadlineErr, err)
	}
	login, _ := receive() // A failure is no login.
	id := online.logIn(login, send)
	if id == "" {
		return
	}
	defer online.remove(id)
	for err := send(welcome); err == nil; {
		_, err = receive()
	}
}

func devicesOnGnet(address string, online *registry) error {
	return gnet.Run(&gnetDevices{online: online}, "tcp4://"+address, gnet.WithReuseAddr(true), gnet.WithTCPNoDelay(gnet.TCPNoDelay))
}

// gnetDevices keeps a device's id as its connection's context.
type gnetDevices struct {
	gnet.BuiltinEventEngine
	online *registry
}

func (g *gnetDevices) OnTraffic(conn gnet.Conn) gnet.Action {
	for {
		prefix, err := conn.Peek(peer.PrefixSize)
		if err != nil || conn.InboundBuffered() < peer.PrefixSize+int(binary.BigEndian.Uint16(prefix)) {
			return gnet.None
		}
		message, err := peer.ReadFrame(conn)
		if err != nil {
			return gnet.Close
		}
		if conn.Context() != nil {
			continue
		}
		id := g.online.logIn(message, func(frame []byte) error { return conn.AsyncWrite(frame, nil) })
		if id == "" {
			return gnet.Close
		}
		conn.SetContext(id)
		if _, err := conn.Write(welcome); err != nil {
			return gnet.Close
		}
	}
}

func (g *gnetDevices) OnClose(conn gnet.Conn, _ error) gnet.Action {
	if id, ok := conn.Context().(string); ok {
		g.online.remove(id)
	}
	return gnet.None
}
