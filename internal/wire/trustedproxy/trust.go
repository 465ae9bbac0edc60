// Package trustedproxy knows which peers are proxies, whose word about a client's address counts.
package trustedproxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Proxies is a set of peers. The zero value has none.
type Proxies struct {
	networks []netip.Prefix
	unix     bool
}

// Spaces separate entries, except where they pad the inside of one.
var padding = strings.NewReplacer(" / ", "/", " /", "/", "/ ", "/", "[ ", "[", " ]", "]")

// Parse reads lists of IP addresses, networks such as "10.0.0.0/8", and "unix"
// for any peer of a Unix socket, with commas or spaces between them.
func Parse(lists []string) (Proxies, error) {
	var p Proxies
	var problems []error
	for _, list := range lists {
		list = padding.Replace(strings.Join(strings.Fields(list), " "))
		for entry := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			if strings.EqualFold(entry, "unix") {
				p.unix = true
			} else if network := parseNetwork(entry); network.IsValid() {
				p.networks = append(p.networks, network)
			} else {
				problems = append(problems, fmt.Errorf(`%q is not an IP address, a network such as 10.0.0.0/8, or "unix"`, entry))
			}
		}
	}
	return p, errors.Join(problems...)
}

func parseNetwork(entry string) netip.Prefix {
	const mappedBits = 96
	host, bits, hasBits := strings.Cut(unbracket(entry), "/")
	host = unbracket(host)
	network, _ := netip.ParsePrefix(host + "/" + bits) // a failure leaves it invalid
	if ip, err := netip.ParseAddr(host); err == nil && !hasBits && ip.Zone() == "" {
		network = netip.PrefixFrom(ip, ip.BitLen())
	}
	if network.Addr().Is4In6() && network.Bits() >= mappedBits {
		return netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedBits)
	}
	return network
}

func unbracket(text string) string {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1]
	}
	return text
}

// Empty reports whether nobody is trusted.
func (p *Proxies) Empty() bool { return len(p.networks) == 0 && !p.unix }

// Has reports whether peer is trusted.
func (p *Proxies) Has(peer net.Addr) bool {
	switch peer := peer.(type) {
	case *net.TCPAddr:
		return p.hasIP(plain(peer.AddrPort().Addr()))
	case *net.UnixAddr:
		return p.unix
	default:
		return false
	}
}

func (p *Proxies) hasIP(ip netip.Addr) bool {
	return slices.ContainsFunc(p.networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// plain drops what would keep an address from matching its network.
func plain(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }
