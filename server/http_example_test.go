package server_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/rota/rota/server"
)

func ExampleServer_HTTP() {
	mux := server.NewMux()
	mux.Handle("GET /hello/{name}", func(w *server.Response, r *server.Request) error {
		return w.Text(http.StatusOK, "hello "+r.PathValue("name"))
	})
	srv := server.New(server.Config{})
	listener := srv.HTTP("127.0.0.1:0", mux)
	ctx, stop := context.WithCancel(context.Background())
	if err := srv.Start(ctx); err != nil {
		log.Fatal(err)
	}

	httpPrint(http.MethodGet, "http://"+listener.Addr().String()+"/hello/Ada", "")

	stop()
	fmt.Println(srv.Wait())
	// Output:
	// 200 hello Ada
	// <nil>
}

func ExampleRequest_ReadJSON() {
	url, stop := httpServeExample(server.HandlerFunc(func(w *server.Response, r *server.Request) error {
		var order struct {
			Count int `json:"count"`
		}
		if err := r.ReadJSON(&order); err != nil {
			return err
		}
		return w.JSON(http.StatusCreated, order)
	}))
	defer stop()

	httpPrint(http.MethodPost, url, `{"count": 2}`)
	httpPrint(http.MethodPost, url, `{"count": "two"}`)
	// Output:
	// 201 {"count":2}
	// 400 bad JSON: unexpected string for field "count"
}

func ExampleMux_With() {
	signedIn := func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			if _, err := r.Cookie("session"); err != nil {
				return server.Error(http.StatusForbidden, "sign in first")
			}
			return next(w, r)
		}
	}
	mux := server.NewMux()
	mux.With(signedIn).Handle("GET /account", func(w *server.Response, _ *server.Request) error {
		return w.Text(http.StatusOK, "your account")
	})
	url, stop := httpServeExample(mux)
	defer stop()

	httpPrint(http.MethodGet, url+"/account", "")
	// Output: 403 sign in first
}

func ExampleResponse_Events() {
	url, stop := httpServeExample(server.HandlerFunc(func(w *server.Response, _ *server.Request) error {
		stream, err := w.Events()
		if err != nil {
			return err
		}
		return stream.Send(server.Event{Name: "poem", Data: "two\nlines"})
	}))
	defer stop()

	httpPrint(http.MethodGet, url, "")
	// Output:
	// 200 event: poem
	// data: two
	// data: lines
}

func httpServeExample(h server.Handler) (url string, stop func()) {
	srv := server.New(server.Config{})
	listener := srv.HTTP("127.0.0.1:0", h)
	ctx, cancel := context.WithCancel(context.Background())
	if err := srv.Start(ctx); err != nil {
		log.Fatal(err)
	}
	return "http://" + listener.Addr().String(), func() {
		cancel()
		if err := srv.Wait(); err != nil {
			log.Fatal(err)
		}
	}
}

func httpPrint(method, url, body string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(response.StatusCode, strings.TrimSpace(string(text)))
}
