package main

import (
	"errors"
	"strings"
	"time"
)

// duration is a flag that takes a time as people type it: "1.5s", "200 MS", or "10" for seconds.
type duration time.Duration

func (d *duration) Set(text string) error {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("write a time such as 10s, 200ms or 2m")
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
