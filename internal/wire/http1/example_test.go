package http1_test

import (
	"fmt"

	"github.com/rota/rota/internal/wire/http1"
)

func ExampleParser() {
	limits := http1.Limits{RequestLine: 8 << 10, HeaderBytes: 32 << 10, HeaderCount: 100}
	var p http1.Parser
	var buf []byte
	for _, arrived := range []string{"GET /search?q=go HT", "TP/1.1\r\nHost: example.com\r\n\r\n"} {
		buf = append(buf, arrived...)
		fmt.Println(p.Parse(buf, &limits))
	}
	fmt.Printf("%s %s %s\n", p.Host.Of(buf), p.Path.Of(buf), p.Query.Of(buf))
	// Output:
	// 0 <nil>
	// 48 <nil>
	// example.com /search q=go
}
