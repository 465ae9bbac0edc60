package proxyproto

import (
	"reflect"
	"testing"
)

// FuzzProxyHeader checks that the verdict on a header does not depend on how much had arrived.
func FuzzProxyHeader(f *testing.F) {
	f.Add([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\nGET"))
	f.Add([]byte("PROXY UNKNOWN\r\n"))
	f.Add([]byte("\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0f\xc0\x00\x02\x01\xc0\x00\x02\x02\x00\x01\x00\x02\x04\x00\x00GET"))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, wholeErr := parseHeader(data)
		if whole.size > len(data) || (whole.local == nil) != (whole.remote == nil) {
			t.Fatalf("got %+v", whole)
		}
		for n := 1; n < min(len(data), 512); n++ {
			part, err := parseHeader(data[:n:n])
			if decided := err != nil || part.size > 0; decided && (!reflect.DeepEqual(part, whole) || (err == nil) != (wholeErr == nil)) {
				t.Fatalf("%d bytes give %+v, %v; and all give %+v, %v", n, part, err, whole, wholeErr)
			}
		}
	})
}
