package main

// A frame is a two-byte big-endian length, then one of these:
//
//	LOGIN id token   from the device, first; the answer is WELCOME
//	PING             from either side; the answer is PONG
//	PUSH command     from the gateway
//	BYE reason       from the gateway, last

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

const (
	loginTime    = 5 * time.Second
	heartbeat    = 15 * time.Second
	longestLull  = 3 * heartbeat
	maxCommand   = 4 << 10
	stateVersion = 1
)

var errSilent = errors.New("no answer to heartbeats")

type device struct {
	id       string // empty until it has logged in
	loginBy  time.Time
	deadline *scheduler.Timer
}

// savedDevice is what a device takes to the next release. Its subscription and idle time move by themselves.
type savedDevice struct {
	ID      string
	LoginBy time.Time
}

type conn = server.Conn[device]

func devices(online *server.Topics, token string) server.TCPService {
	return server.TCPHandler[device]{
		Framing:     server.LengthPrefixed{Width: 2},
		MaxFrame:    1 << 10,
		IdleTimeout: heartbeat,
		Open: func(c *conn) error {
			awaitLogin(c, time.Now().Add(loginTime))
			return nil
		},
		Frame: func(c *conn, frame []byte) error {
			switch message := string(frame); {
			case c.State.id == "":
				return logIn(c, online, message, token)
			case message == "PING":
				return send(c, "PONG")
			case message != "PONG":
				sendAway(c, "unknown message")
			}
			return nil
		},
		Idle: func(c *conn, quiet time.Duration) error {
			if quiet >= longestLull {
				return errSilent
			}
			return send(c, "PING")
		},
		Draining: func(c *conn) { sendAway(c, "the gateway is stopping") },
		Close: func(c *conn, cause error) {
			if c.State.deadline != nil {
				c.State.deadline.Stop()
			}
			c.Worker().Loop().Logger().Info("device left", "id", c.State.id, "cause", cause)
		},
		Save:    save,
		Restore: restore,
	}
}

// awaitLogin has a timer of its own, as a trickle of bytes would put the idle timeout off.
func awaitLogin(c *conn, by time.Time) {
	c.State.loginBy = by
	c.State.deadline = c.Worker().Loop().SetTimeout(time.Until(by), func() { sendAway(c, "no login in time") })
}

func save(c *conn) (server.SavedState, error) {
	if c.State.deadline != nil {
		c.State.deadline.Stop()
	}
	data, err := json.Marshal(savedDevice{c.State.id, c.State.loginBy})
	return server.SavedState{Version: stateVersion, Data: data}, err
}

func restore(c *conn, saved server.SavedState) error {
	var d savedDevice
	if saved.Version != stateVersion || json.Unmarshal(saved.Data, &d) != nil {
		sendAway(c, "the gateway was upgraded")
		return errors.New("the saved state is not of this release")
	}
	c.State.id = d.ID
	if d.ID == "" {
		awaitLogin(c, d.LoginBy)
	}
	return nil
}

func logIn(c *conn, online *server.Topics, message, token string) error {
	words := strings.SplitN(message, " ", 3)
	if len(words) < 3 || words[0] != "LOGIN" || words[1] == "" || subtle.ConstantTimeCompare([]byte(words[2]), []byte(token)) == 0 {
		sendAway(c, "login refused")
		return nil
	}
	c.State.id = words[1]
	c.State.deadline.Stop()
	if err := c.Subscribe(online, c.State.id); err != nil {
		return err
	}
	return send(c, "WELCOME")
}

func send(c *conn, message string) error {
	_, err := c.WriteFrame([]byte(message))
	return err
}

func sendAway(c *conn, reason string) {
	_ = send(c, "BYE "+reason) // Close hears of a failure
	c.Close()
}
