package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rota/rota/bench"
)

// maxBody keeps an endless file from taking all memory.
const maxBody = 1 << 30

// requestFlags says what is sent.
type requestFlags struct {
	method      string
	header      http.Header
	body        *string
	bodyFile    string
	targetsFile string
	inputs      []inputFile // those that apply has read
}

func (r *requestFlags) register(flags *pflag.FlagSet) {
	r.header = http.Header{}
	field := func(name string) func(string) error {
		return func(value string) error { return r.addHeader(name + ":" + value) }
	}
	flags.StringVarP(&r.method, "method", "m", "", "the HTTP `method` (default GET, or POST with a body)")
	flags.FuncP("header", "H", "add a `header`, as 'Name: value'; repeat it for more", r.addHeader)
	flags.Func("body", "send this `text` as the body, or as the message to be echoed", r.setBody)
	flags.FuncP("body-file", "D", "send this `file`, or standard input for -", r.setBodyFile)
	flags.Var(parsed(&r.targetsFile, "file", fileOrStdin), "targets", "send in turn the requests in this file, in vegeta's HTTP format, and report each apart; - is standard input")
	flags.FuncP("content-type", "T", "the Content-Type `header`", field("Content-Type"))
	flags.FuncP("accept", "A", "the Accept `header`", field("Accept"))
	flags.Func("host", "the Host `header`", field("Host"))
	flags.FuncP("auth", "a", "basic authentication, as `user:password`", r.setAuth)
}

func (r *requestFlags) addHeader(line string) error {
	name, value, found := strings.Cut(line, ":")
	name = http.CanonicalHeaderKey(strings.TrimSpace(name))
	if !found || name == "" {
		return errors.New("write a header as 'Name: value', in quotes")
	}
	switch name {
	case "Content-Type", "Host", "Authorization":
		if r.header[name] != nil {
			return fmt.Errorf("%s is already set: give it once", name)
		}
	}
	r.header.Add(name, strings.TrimSpace(value))
	return nil
}

func (r *requestFlags) setAuth(credentials string) error {
	if !strings.Contains(credentials, ":") {
		return errors.New("write user:password")
	}
	return r.addHeader("Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials)))
}

func (r *requestFlags) setBody(text string) error {
	if path, asInCurl := strings.CutPrefix(text, "@"); asInCurl {
		if _, err := os.Stat(path); err == nil {
			return errors.New("to send a file, write --body-file FILE")
		}
	}
	r.body = &text
	return nil
}

func (r *requestFlags) setBodyFile(path string) (err error) {
	r.bodyFile, err = fileOrStdin(path)
	return err
}

func fileOrStdin(path string) (string, error) {
	if path == "-" {
		return path, nil
	}
	return fileName[string](path)
}

func (r *requestFlags) apply(ctx context.Context, load *bench.Config) (err error) {
	load.Method, load.Header = r.method, r.header
	switch {
	case r.body != nil && r.bodyFile != "":
		return errors.New("--body and --body-file both give the body: leave one out")
	case r.bodyFile == "-" && r.targetsFile == "-":
		return errors.New("--body-file and --targets cannot both be standard input")
	case r.body != nil:
		load.Body = []byte(*r.body)
	case r.bodyFile != "":
		if load.Body, err = r.read(ctx, r.bodyFile, "the --body-file"); err != nil {
			return fmt.Errorf("--body-file: %w", err)
		}
	}
	if r.targetsFile != "" {
		if load.Targets, err = r.readTargets(ctx); err != nil {
			return fmt.Errorf("--targets: %w", err)
		}
	}
	return nil
}

// read lets Ctrl-C end the wait for a terminal or a pipe.
func (r *requestFlags) read(ctx context.Context, path, role string) ([]byte, error) {
	r.inputs = append(r.inputs, inputFile{path, role})
	var body []byte
	done := make(chan error, 1)
	go func() {
		var err error
		body, err = readInput(path)
		done <- err
	}()
	select {
	case err := <-done:
		return body, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func readInput(path string) ([]byte, error) {
	source := os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	body, err := io.ReadAll(io.LimitReader(source, maxBody+1))
	if len(body) > maxBody {
		return nil, errors.New("it is held in memory, and may be 1 GiB at most")
	}
	return body, err
}
