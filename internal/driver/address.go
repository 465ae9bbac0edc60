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

// SystemdUDP is Systemd for a datagram socket.
const SystemdUDP = "systemd-udp"

// UDPScheme marks a UDP address where it stands among TCP ones, as in the worker protocol.
const UDPScheme = "udp://"

// Address is a place to listen on or dial, in the terms of package net.
type Address struct {
	Network, Name string
	Family        string // "4" or "6" to keep to one version of IP, as a suffix of Network does in package net
	Sharing       Sharing
}

// ParseAddress reads "host:port", ":port", a bare port, "[::1]:port", "unix:PATH" or "systemd:NAME".
// "tcp://", "tcp4://" or "tcp6://" may precede the first four.
func ParseAddress(text string) (Address, error) { return parseFor("tcp", text) }

func parseFor(transport, text string) (Address, error) {
	rest, family := strings.TrimSpace(text), ""
	scheme, afterScheme, hasScheme := strings.Cut(rest, "://")
	switch scheme = strings.ToLower(scheme); {
	case !hasScheme:
	case scheme == transport, scheme == transport+"4", scheme == transport+"6":
		rest, family = afterScheme, scheme[len(transport):]
	case scheme == "udp", scheme == "udp4", scheme == "udp6":
		return Address{}, fmt.Errorf("bad address %q: it is for datagrams, which Server.UDP and gnetcompat's Adapter.Listen serve", text)
	}
	address, err := parseAddress(rest)
	if err != nil {
		return Address{}, fmt.Errorf("bad address %q: %w", text, err)
	}
	address.Family = family
	return address, nil
}

// ParseUDPAddress reads those forms but "unix:PATH", with or without [UDPScheme], "udp4://" or "udp6://".
func ParseUDPAddress(text string) (Address, error) {
	address, err := parseFor("udp", strings.TrimPrefix(strings.TrimSpace(text), UDPScheme))
	switch {
	case err != nil:
		return Address{}, err
	case address.Network == "unix":
		return Address{}, fmt.Errorf("bad address %q: UDP needs an IP address and a port", text)
	case address.Network == Systemd:
		return Address{Network: SystemdUDP, Name: address.Name}, nil
	default:
		return Address{Network: "udp", Name: address.Name, Family: address.Family}, nil
	}
}

// ParseListener reads the address of a cluster's listener, which is a UDP one if it has [UDPScheme].
func ParseListener(text string) (Address, error) {
	if strings.HasPrefix(text, UDPScheme) {
		return ParseUDPAddress(text)
	}
	return ParseAddress(text)
}

// IsUDP reports whether a is for datagrams.
func (a Address) IsUDP() bool { return a.Network == "udp" || a.Network == SystemdUDP }

// ListenUDP opens a UDP port on network.
func ListenUDP(network Network, address string, sharing Sharing) (DatagramPort, error) {
	at, err := ParseUDPAddress(address)
	if err != nil {
		return nil, err
	}
	at.Sharing = sharing
	port, err := network.Listen(at)
	if err != nil {
		return nil, err
	}
	return port.(DatagramPort), nil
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
