package hrtimer

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Alarm calls a function, on another goroutine, when a delay has passed.
type Alarm struct {
	fd     int
	file   *os.File
	closed chan struct{}
}

// New returns an alarm that is not set.
func New(ring func()) (*Alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	a := &Alarm{fd: fd, file: os.NewFile(uintptr(fd), "timerfd"), closed: make(chan struct{})}
	go func() {
		defer close(a.closed)
		for expiries := make([]byte, 8); ; ring() {
			if _, err := a.file.Read(expiries); err != nil {
				return
			}
		}
	}()
	return a, nil
}

// Set replaces the delay. It must not be called during or after Close.
func (a *Alarm) Set(delay time.Duration) {
	once := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(delay, 1)))} // 0 would clear it
	_ = unix.TimerfdSettime(a.fd, 0, &once, nil)                              // its arguments are valid
}

// Close releases the alarm.
func (a *Alarm) Close() {
	a.file.Close()
	<-a.closed
}
