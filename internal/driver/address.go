package driver

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Systemd is the [Address.Network] of a socket that systemd passed, whose Name is its FileDescriptorName.
const Systemd = "systemd"

// Address is a place to listen on or dial, in the terms of package net.
type Address struct {
	Network, Name string
	Sharing       Sharing
}

// ParseAddress reads "host:port", ":port", a bare port, "[::1]:port", "unix:PATH" or "systemd:NAME".
func ParseAddress(text string) (Address, error) {
	address, err := parseAddress(strings.TrimSpace(text))
	if err != nil {
		return Address{}, fmt.Errorf("bad address %q: %w", text, err)
	}
	return address, nil
}

// Listen opens a port on network, at an address in one of those forms.
func Listen(network Network, address string, sharing Sharing) (Port, error) {
	at, err := ParseAddress(address)
	if err != nil {
		return nil, err
	}
	at.Sharing = sharing
	return network.Listen(at)
}

func parseAddress(text string) (Address, error) {
	scheme, path, hasColon := strings.Cut(text, ":")
	if hasColon && strings.EqualFold(scheme, "unix") {
		path = strings.TrimPrefix(strings.TrimSpace(path), "//")
		if path == "" {
			return Address{}, errors.New("the socket's path is missing")
		}
		return Address{Network: "unix", Name: path}, nil
	}
	if hasColon && strings.EqualFold(strings.TrimSpace(scheme), Systemd) {
		path = strings.TrimSpace(path)
		if path == "" {
			return Address{}, errors.New("the socket's FileDescriptorName is missing")
		}
		return Address{Network: Systemd, Name: path}, nil
	}
	if !hasColon && strings.Trim(text, "0123456789") == "" {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || strings.HasPrefix(port, "//") {
		return Address{}, errors.New("write host:port, :port, a port, [::1]:port, unix:PATH or systemd:NAME")
	}
	port = strings.TrimSpace(port)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return Address{}, errors.New("the port must be a number from 0 to 65535")
	}
	return Address{Network: "tcp", Name: net.JoinHostPort(strings.TrimSpace(host), port)}, nil
}
