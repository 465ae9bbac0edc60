package interop_test

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// largeFile is past the size from which sendfile is used, and past the socket's buffers.
var largeFile = noise(8 << 20)

const page = "<html><body>hello</body></html>"

func (v *visit) serveFiles() {
	dir := v.TempDir()
	must(v, os.WriteFile(filepath.Join(dir, "large"), largeFile, 0o600))
	must(v, os.WriteFile(filepath.Join(dir, "page"), []byte(page), 0o600))
	v.serve(http.FileServer(http.Dir(dir)))
}

func TestFileServerSendsWholeFiles(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serveFiles()
		size := strconv.Itoa(len(largeFile))
		equalBytes(v, []byte(v.get("/large").expectField("Content-Length", size).rest()), largeFile)
		v.send(v.request(http.MethodHead, "/large", nil)).expect(http.StatusOK, "").expectField("Content-Length", size)
		v.get("/page").expect(http.StatusOK, page).expectField("Content-Type", "text/html; charset=utf-8")
		v.get("/missing").expect(http.StatusNotFound, "404 page not found\n")
	})
}

func TestFileServerSendsARange(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serveFiles()
		size := len(largeFile)
		for asked, want := range map[string]struct{ from, to int }{
			"5-9":          {5, 10},
			"1001-1000000": {1001, 1000001},
			"8000000-":     {8000000, size},
			"-200000":      {size - 200000, size},
		} {
			v.get("/large", "Range", "bytes="+asked).
				expectField("Content-Range", fmt.Sprintf("bytes %d-%d/%d", want.from, want.to-1, size)).
				expect(http.StatusPartialContent, string(largeFile[want.from:want.to]))
		}
		equal(v, "the status", v.get("/large", "Range", "bytes=9000000-").StatusCode, http.StatusRequestedRangeNotSatisfiable)
	})
}

func TestFileServerSendsSeveralRanges(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serveFiles()
		answer := v.get("/large", "Range", "bytes=0-9,1000000-1499999,-3")
		_, parameters, err := mime.ParseMediaType(answer.Header.Get("Content-Type"))
		must(v, err)
		parts := multipart.NewReader(answer.Body, parameters["boundary"])
		for _, want := range [][]byte{largeFile[:10], largeFile[1000000:1500000], largeFile[len(largeFile)-3:]} {
			part, err := parts.NextPart()
			must(v, err)
			got, err := io.ReadAll(part)
			must(v, err)
			equalBytes(v, got, want)
		}
		_, err = parts.NextPart()
		equal(v, "what follows the last part", err, io.EOF)
	})
}

func TestFileServerAnswersConditionalRequests(t *testing.T) {
	const longAgo = "Mon, 01 Jan 2001 00:00:00 GMT"
	onEach(t, allWires, func(v *visit) {
		v.serveFiles()
		modified := v.get("/page").expect(http.StatusOK, page).Header.Get("Last-Modified")
		v.get("/page", "If-Modified-Since", modified).expect(http.StatusNotModified, "").expectField("Content-Type", "")
		v.get("/page", "If-Modified-Since", longAgo).expect(http.StatusOK, page)
		v.get("/page", "If-Unmodified-Since", longAgo).expect(http.StatusPreconditionFailed, "")
		v.get("/page", "Range", "bytes=0-5", "If-Range", modified).expect(http.StatusPartialContent, "<html>")
		v.get("/page", "Range", "bytes=0-5", "If-Range", longAgo).expect(http.StatusOK, page)
	})
}

// The stop at the end of the test fails if the download's handler is still running.
func TestFileServerOutlivesAnAbandonedDownload(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serveFiles()
		download := v.get("/large")
		download.expectNext(string(largeFile[:1000]))
		download.Body.Close()
		v.get("/page").expect(http.StatusOK, page)
	})
}
