package movestate

import (
	"net/netip"
	"reflect"
	"testing"
)

var sample = State{
	Protocol: "http", ReadTimeout: 300, Local: netip.MustParseAddrPort("192.0.2.1:258"),
	Unread: []byte("in"), Unsent: []byte("out"), Handler: []byte("h"), TLS: []byte("keys"),
}

// Other releases read these bytes.
const sampleBytes = "\x04http\xac\x02\x06\xc0\x00\x02\x01\x02\x01\x02in\x03out\x01h\x04keys"

func TestBytesAreFixedAndALaterReleaseCanAddToThem(t *testing.T) {
	if got := string(sample.Encode()); got != sampleBytes {
		t.Errorf("got %q", got)
	}
	if got, err := Decode([]byte(sampleBytes + "\x05later")); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v and %v", got, err)
	}
	for n := range len(sampleBytes) {
		if _, err := Decode([]byte(sampleBytes[:n])); err == nil {
			t.Errorf("%d bytes passed for a state", n)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(sampleBytes))
	f.Fuzz(func(t *testing.T, data []byte) {
		if state, err := Decode(data); err == nil {
			if again, err := Decode(state.Encode()); err != nil || !reflect.DeepEqual(again, state) {
				t.Errorf("%+v became %+v and %v", state, again, err)
			}
		}
	})
}
