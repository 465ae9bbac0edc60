// Package moves tests reloads that move connections, with two builds of the program in its folder as the releases.
package moves

import "time"

// The files in the service's folder.
const (
	SettingsFile = "settings.json"
	ControlFile  = "control"
	CertFile     = "cert.pem"
	KeyFile      = "key.pem"
)

// Settings is what each process of the service reads at its start.
type Settings struct {
	Driver                    string
	Workers, MaxConnections   int
	MaxMemory                 int64
	MaxQueued                 int
	IdleTimeout, DrainTimeout time.Duration
	TopicsName, SocketName    string
	// Compression is the WebSocket handler's.
	Compression bool
	// History gives the topics one.
	History bool
	// LateTopics has each worker make the topics in OnStart.
	LateTopics bool
	// Greet has Restore send "restored N", with the number of moves so far.
	Greet bool
	// PauseAt names a step, such as "old sent", at which the first process to reach it waits.
	PauseAt string
}

// Sample is what a process holds.
type Sample struct{ Heap, Descriptors int }

// Filler returns the frame of that number in a flood.
func Filler(number int) []byte {
	frame := make([]byte, 32<<10)
	for i := range frame {
		frame[i] = byte('a' + (number+i*i/7)%26)
	}
	return frame
}
