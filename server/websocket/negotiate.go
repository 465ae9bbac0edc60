package websocket

// Both sides compress each message by itself ("no context takeover"), as a window of
// earlier messages would cost each connection up to 32 KiB in each direction.

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

const (
	extensionName = "permessage-deflate"
	minWindowBits = 8
	maxWindowBits = 15
)

// offer is one of a client's offers of permessage-deflate (RFC 7692, section 7.1).
type offer struct {
	serverBits uint8 // server_max_window_bits, or 0
	ownLimits  bool  // it has a parameter about what the client sends
}

// negotiate accepts the first valid offer in a Sec-WebSocket-Extensions field. It returns the field's
// value for the response and the size of the window that the server may use, or zeros if it declines.
func negotiate(offers, userAgent string) (answer string, windowBits uint8) {
	const agreed = extensionName + "; server_no_context_takeover; client_no_context_takeover"
	for text := range splitUnquoted(offers, ',') {
		switch o, valid := parseOffer(text); {
		case !valid || !o.ownLimits && mayNeedContext(userAgent):
		case o.serverBits == 0:
			return agreed, maxWindowBits
		default:
			return fmt.Sprint(agreed, "; server_max_window_bits=", o.serverBits), o.serverBits
		}
	}
	return "", 0
}

func parseOffer(text string) (o offer, valid bool) {
	name, parameters, hasParameters := strings.Cut(text, ";")
	if named := strings.EqualFold(trimSpace(name), extensionName); !named || !hasParameters {
		return o, named
	}
	var seen []string
	for parameter := range splitUnquoted(parameters, ';') {
		key, value, hasValue := strings.Cut(parameter, "=")
		key = strings.ToLower(trimSpace(key))
		bits := parseWindowBits(trimSpace(value))
		switch key {
		case "server_no_context_takeover":
			valid = !hasValue
		case "client_no_context_takeover":
			valid, o.ownLimits = !hasValue, true
		case "server_max_window_bits":
			valid, o.serverBits = bits != 0, bits
		case "client_max_window_bits":
			valid, o.ownLimits = !hasValue || bits != 0, true
		default:
			valid = false
		}
		if !valid || slices.Contains(seen, key) {
			return o, false
		}
		seen = append(seen, key)
	}
	return o, true
}

// parseWindowBits returns 0 unless value, which may be quoted, is from 8 to 15 with no sign or leading zero.
func parseWindowBits(value string) uint8 {
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' && !strings.Contains(value, `\\`) && !strings.HasSuffix(value, `\"`) {
		value = strings.ReplaceAll(value[1:len(value)-1], `\`, "")
	}
	bits, err := strconv.ParseUint(value, 10, 8)
	if err != nil || value[0] == '0' || bits < minWindowBits || bits > maxWindowBits {
		return 0
	}
	return uint8(bits)
}

func trimSpace(text string) string { return strings.Trim(text, " \t") }

// splitUnquoted cuts text at each separator that is outside a quoted string.
func splitUnquoted(text string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, quoted := 0, false
		for i := 0; i < len(text); i++ {
			switch {
			case text[i] == '"':
				quoted = !quoted
			case quoted && text[i] == '\\':
				i++
			case !quoted && text[i] == separator:
				if !yield(text[start:i]) {
					return
				}
				start = i + 1
			}
		}
		yield(text[start:])
	}
}

// mayNeedContext reports whether a client may be one of Apple's from before Safari and iOS 15.4 (Darwin 21.4).
// Those drop the connection when they are told client_no_context_takeover, though the RFC requires them to obey it.
func mayNeedContext(userAgent string) bool {
	switch {
	case strings.Contains(userAgent, "CFNetwork/"):
		return !hasVersion(userAgent, "Darwin/%d.%d", 21, 4)
	case strings.Contains(userAgent, "AppleWebKit/"):
		return !hasVersion(userAgent, "Version/%d.%d", 15, 4) && !hasVersion(userAgent, "OS %d_%d", 15, 4)
	default:
		return false
	}
}

// hasVersion reports whether userAgent has a version in this format, and it is at least major.minor.
func hasVersion(userAgent, format string, major, minor int) bool {
	label, _, _ := strings.Cut(format, "%")
	var got [2]int
	if i := strings.Index(userAgent, label); i >= 0 {
		_, _ = fmt.Sscanf(userAgent[i:], format, &got[0], &got[1]) // what is missing stays 0
	}
	return slices.Compare(got[:], []int{major, minor}) >= 0
}
