package main

import (
	"time"

	"github.com/rota/rota/internal/base/setting"
)

// duration is a flag that takes a time as people type it: "1.5s", "200 MS", or "10" for seconds.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := setting.ParseDuration(text)
	if err != nil {
		return err
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }
