package http1

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type decoded struct {
	body     string
	trailers []Trailer
	n        int // 0 unless the body ended
	err      error
}

// decode offers input in pieces, with step choosing both their size and the most data to take.
func decode(input string, lim Limits, step func() int) (d decoded) {
	var c Chunks
	var body []byte
	in, at := []byte(input), 0
	for at < len(in) && !c.Done() && d.err == nil {
		var data []byte
		var n int
		data, n, d.err = c.Next(in[at:min(at+step(), len(in))], step(), &lim)
		body, at = append(body, data...), at+n
	}
	if d.body = string(body); c.Done() {
		d.n, d.trailers = at, c.Trailers
	}
	return d
}

var chunked = map[string]decoded{
	"0\r\n\r\n": {},
	"1   \r\na\r\n1\t\r\nb\r\n1;x=y \r\nc\r\n0 \r\n\r\n":                          {body: "abc"},
	"1\r\na\r\n00B\r\n0\r\n\r\nhidden\r\n000\r\n\r\n":                             {body: "a0\r\n\r\nhidden"},
	"a;x ; y = z;q=\"\\\";\t\"\r\n0123456789\r\n0;end\r\n\r\n":                    {body: "0123456789"},
	"0\r\nSum: \t1 2 \r\nEmpty:\r\n\r\n":                                          {trailers: []Trailer{{"Sum", "1 2"}, {"Empty", ""}}},
	"0\r\nHOST:a\r\nTrailer:b\r\nContent-Length:1\r\nTransfer-Encoding:c\r\n\r\n": {},
}

func TestChunkedBodies(t *testing.T) {
	for input, want := range chunked {
		want.n = len(input)
		for _, step := range []func() int{whole, bytewise} {
			if got := decode(input+get, roomy, step); !reflect.DeepEqual(got, want) {
				t.Errorf("%q\ngot  %+v\nwant %+v", input, got, want)
			}
		}
	}
}

func TestRefusedChunks(t *testing.T) {
	for status, inputs := range map[int][]string{
		400: {
			"\r\n", ";a", " 1", "+1", "-1", "0x1", "g", "1\n", "1\r\r", "1 \n", "1 2\r", "8000000000000000",
			"1\r\nab", "1\r\na\n", "1\r\na\r\r", "0\r\n\n", "0\r\n\r\r",
			"1;\r", "1; \r", "1;a=\r", "1;=b\r", "1;a b\r", "1;a\n", "1;a\x00", "1;a=\"b\r", "1;a=\"\n", "1;a=\"\\\"\r", "1;a=\"b\"c\r",
			"0\r\nA\r\n", "0\r\n:b\r\n", "0\r\nA :b\r\n", "0\r\nA:b\r\n c\r\n", "0\r\nA:b\n", "0\r\nA:\x00",
			strings.Repeat("0", maxChunkLine+1), "1;" + strings.Repeat("a", maxChunkLine),
			strings.Repeat("1;"+strings.Repeat("a", 100)+"\r\nx\r\n", 300),
		},
		431: {"0\r\nA:" + strings.Repeat("b", 63), "0\r\nA:\r\nHost:\r\nC:\r\n"},
	} {
		for _, input := range inputs {
			for _, step := range []func() int{whole, bytewise} {
				if got := decode(input, Limits{HeaderBytes: 64, HeaderCount: 2}, step); statusOf(got.err) != status {
					t.Errorf("%.40q: got %v, want status %d", input, got.err, status)
				}
			}
		}
	}
}

func TestDataPaysForFraming(t *testing.T) {
	for name, chunk := range map[string]string{
		"tiny":   "1\r\nx\r\n",
		"signed": "100;signature=" + strings.Repeat("f", 64) + "\r\n" + strings.Repeat("x", 0x100) + "\r\n",
	} {
		input := strings.Repeat(chunk, 10000) + "0\r\n\r\n"
		if got := decode(input, roomy, whole); got.n != len(input) {
			t.Errorf("%s chunks: %v", name, got.err)
		}
	}
}

func TestZeroLimitConsumesOnlyFraming(t *testing.T) {
	var c Chunks
	in := []byte("2\r\nab\r\n0\r\n\r\nnext")
	for _, want := range []struct {
		limit, n int
		data     string
		done     bool
	}{{0, 3, "", false}, {0, 0, "", false}, {1, 1, "a", false}, {9, 8, "b", true}, {9, 0, "", true}} {
		data, n, err := c.Next(in, want.limit, &roomy)
		if string(data) != want.data || n != want.n || err != nil || c.Done() != want.done {
			t.Fatalf("%q: got %q, %d, %v, done %v; want %+v", in, data, n, err, c.Done(), want)
		}
		in = in[n:]
	}
}

func TestAnySplitGivesTheSameBody(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var all []string
	for input := range chunked {
		all = append(all, input)
	}
	slices.Sort(all)
	for range 20000 {
		input, lim := mutate(rng, all[rng.IntN(len(all))]), Limits{0, rng.IntN(99), rng.IntN(6)}
		want := decode(input, lim, whole)
		if got := decode(input, lim, func() int { return rng.IntN(6) }); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q with %+v\nsplit: %+v\nwhole: %+v", input, lim, got, want)
		}
	}
}

func TestPlainChunksDoNotAllocate(t *testing.T) {
	var c Chunks
	in := []byte("5\r\nhello\r\n0\r\n\r\n")
	allocs := testing.AllocsPerRun(20, func() {
		c.Reset()
		if data, _, err := c.Next(in, 9, &roomy); string(data) != "hello" || !c.Done() {
			t.Fatal(data, err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
