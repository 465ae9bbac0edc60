package main

import (
	"errors"
	"strconv"
	"strings"
)

// count is a flag that takes a whole number. Unlike pflag's own, it reads "010"
// as ten and explains a mistake in plain words.
type count int

func (c *count) Set(text string) error {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 0 {
		return errors.New("write a whole number such as 4")
	}
	*c = count(n)
	return nil
}

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (*count) Type() string { return "number" }
