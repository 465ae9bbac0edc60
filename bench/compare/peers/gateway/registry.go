//go:build linux

package main

import (
	"net/http"
	"strings"
	"sync"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// sender gives a frame to one device, from any goroutine.
type sender func(frame []byte) error

// registry is the devices that are logged in.
type registry struct {
	lock    sync.RWMutex
	senders map[string]sender
}

// logIn returns the device's id, or "" if it is refused.
func (r *registry) logIn(message string, send sender) string {
	words := strings.Split(message, " ")
	if len(words) != 3 || words[0] != "LOGIN" || words[2] != peer.DeviceToken {
		return ""
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.senders[words[1]] = send
	return words[1]
}

func (r *registry) remove(id string) {
	r.lock.Lock()
	defer r.lock.Unlock()
	delete(r.senders, id)
}

func (r *registry) push(id string, command []byte) (status int, text string) {
	r.lock.RLock()
	send := r.senders[id]
	r.lock.RUnlock()
	if send == nil || send(peer.Frame("PUSH "+string(command))) != nil {
		return http.StatusNotFound, "that device is not connected\n"
	}
	return http.StatusAccepted, "queued\n"
}
