package backpressure_test

import (
	"archive/tar"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/scheduler"
)

const half = "the first half"

// pipeHalf sends w an input that ends with end.
func pipeHalf(w io.Writer, end error) error {
	return runTask(func(t *scheduler.Task) error {
		input := io.MultiReader(strings.NewReader(half), iotest.ErrReader(end))
		return backpressure.Pipe(t, backpressure.FromReader(input, nil), backpressure.FromWriter(w, nil))
	})
}

func TestArchiveOfABrokenInputFailsToUnpack(t *testing.T) {
	for end, want := range map[error]error{io.EOF: nil, errBoom: io.ErrUnexpectedEOF} {
		var packed bytes.Buffer
		_ = pipeHalf(gzip.NewWriter(&packed), end) // the archive shows the result
		unpacked, err := gzip.NewReader(&packed)
		if err == nil {
			_, err = io.ReadAll(unpacked)
		}
		wantErr(t, err, want)
	}
}

func TestFailureAddsNothingToAnyEncodersOutput(t *testing.T) {
	for name, encoder := range map[string]func(io.Writer) io.Writer{
		"zlib":    func(w io.Writer) io.Writer { return zlib.NewWriter(w) },
		"base64":  func(w io.Writer) io.Writer { return base64.NewEncoder(base64.StdEncoding, w) },
		"chunked": func(w io.Writer) io.Writer { return httputil.NewChunkedWriter(w) },
		"flate": func(w io.Writer) io.Writer {
			encoder, _ := flate.NewWriter(w, flate.BestSpeed) // the level is valid
			return encoder
		},
		"tar": func(w io.Writer) io.Writer {
			encoder := tar.NewWriter(w)
			wantErr(t, encoder.WriteHeader(&tar.Header{Name: "first", Size: int64(len(half))}), nil)
			return encoder
		},
	} {
		var failed, unfinished, whole bytes.Buffer
		_, err := io.WriteString(encoder(&unfinished), half)
		wantErr(t, errors.Join(err, pipeHalf(encoder(&whole), io.EOF)), nil)
		wantErr(t, pipeHalf(encoder(&failed), errBoom), errBoom)
		if failed.String() != unfinished.String() || whole.Len() <= failed.Len() {
			t.Errorf("%s: %d bytes after a failure and %d after a success; %d were written", name, failed.Len(), whole.Len(), unfinished.Len())
		}
	}
}

func TestEndAfterAFailedSendFinishesNothingAndSaysSo(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		upload := &failingCloser{Writer: io.Discard}
		sink := backpressure.FromWriter(upload, nil)
		ctx, cancel := context.WithCancel(task.Context())
		cancel()
		wantErr(t, task.With(ctx, func() error { return sink.Send(task, []byte("lost")) }), context.Canceled)
		wantErr(t, sink.Send(task, []byte("after the gap")), nil)
		wantErr(t, sink.End(task, nil), context.Canceled)
		if upload.closes != 0 {
			t.Error("it was closed")
		}
	})
}

func TestFailureReleasesFilesAndPipes(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	reads, writes, pipeErr := os.Pipe()
	wantErr(t, errors.Join(err, pipeErr), nil)
	defer reads.Close()
	for _, f := range []*os.File{file, writes} {
		wantErr(t, pipeHalf(f, errBoom), errBoom)
		wantErr(t, f.Close(), fs.ErrClosed)
	}
}

func TestFailureResetsAConnectionWithOrWithoutTLS(t *testing.T) {
	cert := certs.New(t, "test")
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	for _, secure := range []bool{false, true} {
		for end, want := range map[error]error{io.EOF: nil, errBoom: syscall.ECONNRESET} {
			near, err := net.Dial("tcp", ln.Addr().String())
			far, acceptErr := ln.Accept()
			if err := errors.Join(err, acceptErr); err != nil {
				t.Fatal(err)
			}
			if secure {
				near, far = tls.Server(near, cert.Server()), tls.Client(far, cert.Client())
			}
			result := make(chan error)
			go func() {
				_, err := io.ReadAll(far)
				far.Close()
				result <- err
			}()
			_ = pipeHalf(near, end) // the peer shows the result
			wantErr(t, <-result, want)
		}
	}
}

func TestDebugModeOverwritesWhatASourceLent(t *testing.T) {
	t.Setenv("ROTA_DEBUG", "on")
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		pass := backpressure.Stage[[]byte, []byte]{Each: func(_ *scheduler.Task, p []byte, emit func([]byte) error) error { return emit(p) }}
		queue := newBuffer[[]byte](t, task, backpressure.Watermarks{})
		wantErr(t, errors.Join(queue.Send(task, []byte("same")), queue.Send(task, []byte("same"))), nil)
		for name, source := range map[string]backpressure.Source[[]byte]{
			"FromReader": backpressure.FromReader(io.MultiReader(strings.NewReader("same"), strings.NewReader("same")), nil),
			"Transform":  backpressure.Transform(task, lending("same", "same"), pass),
			"Buffer":     queue,
		} {
			first, err := source.Next(task)
			second, secondErr := source.Next(task)
			wantErr(t, errors.Join(err, secondErr), nil)
			if string(first) == "same" || string(second) != "same" {
				t.Errorf("%s: after the second Next, %q and %q", name, first, second)
			}
			source.Stop(task, nil)
			if string(second) == "same" {
				t.Errorf("%s: the bytes are intact after Stop", name)
			}
		}
	})
}

// slowUpload is completed by Close, which takes a while, and abandoned by CloseWithError.
type slowUpload struct {
	bytes.Buffer
	takes time.Duration
	fate  string
}

func (u *slowUpload) Close() error {
	time.Sleep(u.takes)
	u.fate += "completed"
	return nil
}

func (u *slowUpload) CloseWithError(error) error {
	u.fate += "abandoned"
	return nil
}

func TestOnlyAFailureCallsCloseWithError(t *testing.T) {
	for end, want := range map[error]string{io.EOF: "completed", errBoom: "abandoned"} {
		upload := new(slowUpload)
		if err := pipeHalf(upload, end); upload.fate != want {
			t.Errorf("the pipeline gave %v, and the upload was %s", err, upload.fate)
		}
	}
}

func TestUploadsThatAreSlowToCompleteHoldUpNoOtherPipeline(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		var uploads []func() error
		for range 100 {
			uploads = append(uploads, spawn(task, func(t *scheduler.Task) error {
				return backpressure.Pipe(t, lending("x"), backpressure.FromWriter(&slowUpload{takes: time.Hour}, nil))
			}))
		}
		wantErr(t, task.Sleep(time.Second), nil)
		start, input := time.Now(), backpressure.FromReader(io.NopCloser(strings.NewReader("x")), nil)
		wantErr(t, backpressure.Pipe(task, input, backpressure.FromWriter(new(slowUpload), nil)), nil)
		if took := time.Since(start); took > time.Second {
			t.Errorf("another pipeline took %v", took)
		}
		for _, result := range uploads {
			wantErr(t, result(), nil)
		}
	})
}
