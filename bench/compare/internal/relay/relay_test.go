package relay

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestHandlerKeepsItsConnectionAndReportsALostUpstream(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RemoteAddr)
	}))
	defer upstream.Close()
	handler := Handler(upstream.Listener.Addr().String())
	call := func() *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, Path, nil))
		return reply
	}
	if first, second := call(), call(); first.Code != http.StatusOK || first.Body.String() != second.Body.String() {
		t.Errorf("got %d, and calls from %q and %q", first.Code, first.Body, second.Body)
	}
	upstream.Close()
	if reply := call(); reply.Code != http.StatusBadGateway {
		t.Errorf("got %d without an upstream", reply.Code)
	}
}
