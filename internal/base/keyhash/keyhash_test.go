package keyhash

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/dchest/siphash"
)

type compound struct {
	flag   bool
	a, b   string
	client netip.Prefix
	ids    [2]uint16
	hops   [1]netip.Addr
}

func TestKeysHashAlikeExactlyWhenTheyAreEqual(t *testing.T) {
	h, err := For[compound]()
	if err != nil {
		t.Fatal(err)
	}
	keys := func() []compound {
		prefix, hop := netip.MustParsePrefix, func(s string) [1]netip.Addr { return [1]netip.Addr{netip.MustParseAddr(s)} }
		return []compound{
			{}, {flag: true}, {a: strings.Clone("ab"), b: "c"}, {a: "a", b: "bc"}, {a: strings.Repeat("x", 999)}, {ids: [2]uint16{0, 1}},
			{client: prefix("10.0.0.0/8")}, {client: prefix("10.0.0.0/9")}, {client: prefix("::/0")},
			{hops: hop("1.2.3.4")}, {hops: hop("::ffff:1.2.3.4")}, {hops: hop("fe80::1%a")}, {hops: hop("fe80::1%b")},
		}
	}
	secret := NewSecret()
	for _, a := range keys() {
		for _, b := range keys() {
			if (h.Sum(secret, a) == h.Sum(secret, b)) != (a == b) {
				t.Errorf("%v and %v", a, b)
			}
		}
	}
}

func TestEncodingThatReleasesShareDoesNotChange(t *testing.T) {
	type key struct {
		name   string
		client netip.Prefix
	}
	h, _ := For[key]()
	encoded := "\x03ann" + strings.Repeat("\x00", 10) + "\xff\xff\x01\x02\x03\x00" + "\x20\x00\x18"
	if h.Sum(Secret{1, 2}, key{"ann", netip.MustParsePrefix("1.2.3.0/24")}) != siphash.Hash(1, 2, []byte(encoded)) {
		t.Error("it has changed")
	}
}

func TestKeysThatMeanNothingElsewhereAreRefused(t *testing.T) {
	_, pointer := For[struct{ user *int }]()
	_, dynamic := For[any]()
	_, float := For[[2]float64]()
	for want, err := range map[string]error{"of *int": pointer, "of interface {}": dynamic, "of float64": float} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
