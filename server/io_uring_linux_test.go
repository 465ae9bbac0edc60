package server_test

import (
	"testing"

	"github.com/rota/rota/server"
)

func TestStartSaysWhyThereIsNoIOUring(t *testing.T) {
	t.Setenv("ROTA_IO_URING", "off")
	httpEach(t, server.Config{}, func(s *httpSite) {
		reason := "only the epoll driver uses it"
		if s.Driver == "epoll" {
			reason = "ROTA_IO_URING turns it off"
		}
		s.AwaitLog(`msg="io_uring is not in use" reason="` + reason + `"`)
	})
}
