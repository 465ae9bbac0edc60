package peer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// The reply to /plaintext, and the types of the others.
const (
	Greeting    = "Hello, World!"
	ContentType = "text/plain; charset=utf-8"
	JSONType    = "application/json"
	BytesType   = "application/octet-stream"
)

// CallPath is the procedure of a unary call, which answers with the greeting.
const CallPath = "/compare.Greeter/Greet"

// Filler is the 64 KiB that /bytes repeats, as in the demo.
var Filler = bytes.Repeat([]byte("0123456789abcdef"), 4<<10)

// FileContent is the file that servers of a folder are asked for.
var FileContent = Filler[:4<<10]

type message struct {
	Message string `json:"message"`
}

var jsonBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// EncodeGreeting makes the reply to /json with the calls that Rota's Response.JSON
// makes. send must not keep the body.
func EncodeGreeting(send func(body []byte)) {
	buffer := jsonBuffers.Get().(*bytes.Buffer)
	buffer.Reset()
	if err := json.NewEncoder(buffer).Encode(message{Greeting}); err != nil {
		Fail(err)
	}
	send(buffer.Bytes()[:buffer.Len()-len("\n")])
	jsonBuffers.Put(buffer)
}

// CannedHead is a response up to the value of its Content-Length, dated now.
func CannedHead(contentType string) []byte {
	return fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nDate: %s\r\nContent-Type: %s\r\nContent-Length: ",
		time.Now().UTC().Format(http.TimeFormat), contentType)
}

// Canned is a whole response, dated now.
func Canned(contentType string, body []byte) []byte {
	return fmt.Appendf(CannedHead(contentType), "%d\r\n\r\n%s", len(body), body)
}
