package http2

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

// blockOf encodes fields that are written as name=value.
func blockOf(fields ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range fields {
		name, value, _ := strings.Cut(f, "=")
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	return block.Bytes()
}

const get = ":method=GET|:scheme=https|:path=/"

var heads = map[string]string{
	get: "request",
	get + "|:authority=a|te=Trailers|content-length=5|content-length=5|x= padded\t": "request",
	":method=CONNECT|:authority=a:1":                                                "request",
	":status=204|x=y":                                                               "204",
	"grpc-status=0":                                                                 "trailer",
	":method=CONNECT|:authority=a:1|:path=/":                                        "",
	":method=GET|:scheme=https":                                                     "",
	":method=GET|:scheme=https|:path=":                                              "",
	":method=GET|x=y|:scheme=https|:path=/":                                         "",
	get + "|:path=/":                                                                "",
	get + "|:status=200":                                                            "",
	get + "|:protocol=websocket":                                                    "",
	get + "|Upper=x":                                                                "",
	get + "|a b=x":                                                                  "",
	get + "|=x":                                                                     "",
	get + "|x=a\r\nb: c":                                                            "",
	get + "|x=\x00":                                                                 "",
	get + "|connection=close":                                                       "",
	get + "|transfer-encoding=chunked":                                              "",
	get + "|te=gzip":                                                                "",
	get + "|content-length=-1":                                                      "",
	get + "|content-length=1|content-length=2":                                      "",
	":status=20":                                                                    "",
	":status=+20":                                                                   "",
}

func TestOnlyWellFormedHeadsAreAccepted(t *testing.T) {
	for fields, want := range heads {
		var head Head
		if err := new(Decoder).Decode(&head, blockOf(strings.Split(fields, "|")...), &testLimits); err != nil {
			t.Fatal(err)
		}
		got := ""
		switch {
		case head.IsRequest():
			got = "request"
		case head.IsTrailer():
			got = "trailer"
		case head.ResponseStatus() != 0:
			got = strconv.Itoa(head.ResponseStatus())
		}
		if got != want {
			t.Errorf("%q is %q, want %q", fields, got, want)
		}
	}
}

func TestFieldsBeyondTheLimitsAreDroppedAndABombEndsTheConnection(t *testing.T) {
	var head Head
	var d Decoder
	large := "x=" + strings.Repeat("x", 4000)
	if err := d.Decode(&head, blockOf(slices.Repeat([]string{large}, 20)...), &testLimits); err != nil || len(head.Fields) != 16 || head.Size != 20*4005 {
		t.Errorf("it kept %d fields of %d bytes: %v", len(head.Fields), head.Size, err)
	}
	head.Reset()
	if err := d.Decode(&head, blockOf(slices.Repeat([]string{"cookie=name=value"}, 300)...), &testLimits); err != nil || head.Count != 1 || len(head.Fields) != 300 {
		t.Errorf("it counted %d cookies as %d fields: %v", len(head.Fields), head.Count, err)
	}
	head.Reset()
	if err := d.Decode(&head, blockOf(slices.Repeat([]string{large}, 10_000)...), &testLimits); err != errBlockTooLarge {
		t.Errorf("40 MB of fields gave %v", err)
	}
}

func FuzzDecoderKeepsOnlyCleanFields(f *testing.F) {
	for fields := range heads {
		f.Add(blockOf(strings.Split(fields, "|")...))
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		var head Head
		err := new(Decoder).Decode(&head, block, &testLimits)
		all, peerErr := hpack.NewDecoder(tableSize, nil).DecodeFull(block)
		if err != errBlockTooLarge && (err == nil) != (peerErr == nil) {
			t.Fatalf("got %v, where hpack says %v", err, peerErr)
		}
		if err != nil || !head.IsRequest() && !head.IsTrailer() {
			return
		}
		all = slices.DeleteFunc(all, hpack.HeaderField.IsPseudo)
		for i, f := range head.Fields {
			clean := httpguts.ValidHeaderFieldName(f.Name) && f.Name == strings.ToLower(f.Name) && httpguts.ValidHeaderFieldValue(f.Value)
			if !clean || f != (Field{all[i].Name, strings.Trim(all[i].Value, " \t")}) {
				t.Fatalf("it kept %q for %q", f, all[i])
			}
		}
	})
}

func TestEncoderStaysInStepWithItsPeer(t *testing.T) {
	names := rapid.SampledFrom([]string{"date", "content-type", "x", "set-cookie", "accept-encoding"})
	values := rapid.SampledFrom([]string{"", "a", "b", "gzip, deflate", strings.Repeat("c", 1500), strings.Repeat("d", 5000)})
	property.Check(t, func(t *rapid.T) {
		var e Encoder
		peer := hpack.NewDecoder(tableSize, nil)
		for range 30 {
			if rapid.IntRange(0, 9).Draw(t, "resize") == 0 {
				size := rapid.SampledFrom([]uint32{0, 100, tableSize, 1 << 16}).Draw(t, "size")
				e.SetTableSize(size)
				peer.SetAllowedMaxDynamicTableSize(size)
			}
			status, length := rapid.SampledFrom([]int{200, 404, 429}).Draw(t, "status"), rapid.Int64Min(0).Draw(t, "length")
			block, want := AppendLength(e.AppendStatus(nil, status), length), fmt.Sprint(":status", status, "content-length", length)
			for range rapid.IntRange(0, 8).Draw(t, "fields") {
				name, value := names.Draw(t, "name"), values.Draw(t, "value")
				block, want = e.AppendField(block, name, value), want+name+value
			}
			fields, err := peer.DecodeFull(block)
			got := ""
			for _, f := range fields {
				got += f.Name + f.Value
				if f.Name == "set-cookie" && !f.Sensitive {
					t.Fatal("a cookie may go into the table")
				}
			}
			if err != nil || got != want {
				t.Fatalf("got %.99q, %v; want %.99q", got, err, want)
			}
		}
	})
}
