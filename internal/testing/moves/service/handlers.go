package main

// A frame or a message is a command, a space and an argument. TCP and WebSocket have the same ones.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/testing/moves"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

type state struct {
	Count, Moves int
	Fault        string // what goes wrong at its move
}

// conn is either kind of connection.
type conn struct {
	common
	*state
	send        func([]byte) error
	subprotocol string
}

type common interface {
	Task() *scheduler.Task
	RemoteAddr() net.Addr
	Subscribe(*server.Topics, string) error
	Resume(topics *server.Topics, topic, after string) error
}

var ballast []byte

func (c conn) handle(frame []byte) error {
	command, argument, _ := strings.Cut(string(frame), " ")
	switch command {
	case "publish":
		topic, message, _ := strings.Cut(argument, " ")
		return topics.Publish(topic, []byte(message))
	case "subscribe":
		if err := c.Subscribe(topics, argument); err != nil {
			return err
		}
	case "resume":
		topic, after, _ := strings.Cut(argument, " ")
		return c.Resume(topics, topic, after)
	case "store":
		topic, message, _ := strings.Cut(argument, " ")
		position, err := topics.PublishWait(c.Task(), topic, []byte(message))
		if err != nil {
			return err
		}
		argument = position.String()
	case "count":
		n, err := topics.Subscribers(c.Task(), argument)
		argument = fmt.Sprint(n, err)
	case "flood":
		for i := range must(strconv.Atoi(argument)) {
			if err := c.send(moves.Filler(i)); err != nil {
				return err
			}
		}
	case "slow":
		if err := c.Task().Sleep(time.Millisecond); err != nil {
			return err
		}
	case "fault":
		c.Fault = argument
	case "who":
		argument = c.RemoteAddr().String() + c.subprotocol
	case "grow":
		ballast = bytes.Repeat([]byte{1}, int(settings.MaxMemory))
		argument = fmt.Sprint(len(ballast))
	}
	c.Count++
	return c.send(fmt.Appendf(nil, "%d %s %d %s", c.Count, release, os.Getpid(), argument))
}

// save writes version 1 as text and version 2 as JSON. Each release reads both.
func (c conn) save() (server.SavedState, error) {
	reach("saving")
	switch c.Fault {
	case "save fails":
		return server.SavedState{}, errors.New("the test's own error")
	case "save panics":
		panic("the test's own panic")
	case "save awaits":
		return server.SavedState{}, c.Task().Sleep(time.Millisecond)
	case "too large":
		return server.SavedState{Data: make([]byte, 1<<20+1)}, nil
	case "unknown version":
		return server.SavedState{Version: 3, Data: []byte("confidential")}, nil
	}
	if release == "1" {
		return server.SavedState{Version: 1, Data: fmt.Appendf(nil, "%d %d %q", c.Count, c.Moves, c.Fault)}, nil
	}
	data, err := json.Marshal(c.state)
	return server.SavedState{Version: 2, Data: data}, err
}

func (c conn) restore(saved server.SavedState, flush func()) (err error) {
	switch saved.Version {
	case 1:
		_, err = fmt.Sscanf(string(saved.Data), "%d %d %q", &c.Count, &c.Moves, &c.Fault)
	case 2:
		err = json.Unmarshal(saved.Data, c.state)
	default:
		err = errors.New("an unknown version")
	}
	switch c.Fault {
	case "restore panics":
		panic("the test's own panic")
	case "restore awaits":
		err = c.Task().Sleep(20 * time.Millisecond)
	case "restore closes":
		err = &websocket.CloseError{Code: 4000, Reason: "log in again"}
	}
	c.Moves++
	if settings.Greet && err == nil {
		err = c.send(fmt.Append(nil, "restored ", c.Moves))
		flush()
		reach("written")
	}
	return err
}

func (c conn) note(event string) error {
	if c.Fault != "" || settings.Greet {
		fmt.Fprintf(os.Stderr, "%s %v in release %s\n", event, c.RemoteAddr(), release)
	}
	return nil
}

func frames() server.TCPService {
	type tcp = server.Conn[state]
	of := func(c *tcp) conn {
		return conn{common: c, state: &c.State, send: func(frame []byte) error {
			_, err := c.WriteFrame(frame)
			return err
		}}
	}
	h := server.TCPHandler[state]{
		Framing: server.LengthPrefixed{}, IdleTimeout: settings.IdleTimeout,
		Open:  func(c *tcp) error { return of(c).note("opened") },
		Frame: func(c *tcp, frame []byte) error { return of(c).handle(frame) },
		Close: func(c *tcp, _ error) { _ = of(c).note("closed") },
		Save:  func(c *tcp) (server.SavedState, error) { return of(c).save() },
		Restore: func(c *tcp, saved server.SavedState) error {
			return of(c).restore(saved, func() { _ = c.Task().Sleep(time.Millisecond) })
		},
	}
	if h.IdleTimeout > 0 {
		h.Idle = func(c *tcp, quiet time.Duration) error {
			return of(c).send(fmt.Appendf(nil, "%d %s 0 idle", quiet/settings.IdleTimeout, release))
		}
	}
	return h
}

func webSocket() (server.HandlerFunc, error) {
	type socket = websocket.Conn[state]
	of := func(c *socket) conn {
		return conn{common: c, state: &c.State, subprotocol: c.Subprotocol(), send: func(message []byte) error {
			_, err := c.Send(websocket.Message{Data: message})
			return err
		}}
	}
	return websocket.New(websocket.Handler[state]{
		Compression: settings.Compression,
		Name:        settings.SocketName, Subprotocols: []string{"chat"}, IdleTimeout: cmp.Or(settings.IdleTimeout, time.Hour),
		Open:    func(c *socket) error { return of(c).note("opened") },
		Message: func(c *socket, m websocket.Message) error { return of(c).handle(m.Data) },
		Close:   func(c *socket, _ error) { _ = of(c).note("closed") },
		Save:    func(c *socket) (server.SavedState, error) { return of(c).save() },
		Restore: func(c *socket, saved server.SavedState) error { return of(c).restore(saved, func() {}) },
	})
}
