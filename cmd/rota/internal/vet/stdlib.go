package vet

import (
	"go/types"
	"slices"
	"strings"
)

const (
	fixOffload = "move the call into Task.Offload"
	fixSleep   = "use Task.Sleep or Loop.SetTimeout, or move the call into Task.Offload"
	fixHTTP    = "use Rota's package client, or move the call into Task.Offload"
	fixNetwork = "use a connection from Loop.DialStream, or move the call into Task.Offload"
	fixProcess = "use reactor.Output or reactor.Spawn, or move the call into Task.Offload"
	fixWait    = "await a scheduler.Future, or wait inside Task.Offload"
	fixThread  = "defer runtime.UnlockOSThread, or move the work into Task.Offload"
)

// blockingStdlib lists what blocks in the standard library, by package or type. A name that ends in * is a prefix.
var blockingStdlib = map[string]struct{ names, fix string }{
	"time":           {"Sleep", fixSleep},
	"sync.WaitGroup": {"Wait", fixWait},
	"sync.Cond":      {"Wait", fixWait},

	"database/sql.DB":   {"Begin* Conn Exec* Ping* Prepare* Query*", fixOffload},
	"database/sql.Conn": {"Begin* Exec* Ping* Prepare* Query* Raw", fixOffload},
	"database/sql.Tx":   {"Commit Exec* Prepare* Query* Rollback", fixOffload},
	"database/sql.Stmt": {"Exec* Query*", fixOffload},
	"database/sql.Rows": {"Next*", fixOffload},

	"net/http":              {"Get Head Post PostForm ListenAndServe* Serve ServeTLS", fixHTTP},
	"net/http.Client":       {"Do Get Head Post*", fixHTTP},
	"net/http.Transport":    {"RoundTrip", fixHTTP},
	"net/http.RoundTripper": {"RoundTrip", fixHTTP},
	"net/http.Server":       {"ListenAndServe* Serve* Shutdown", fixOffload},
	"net":                   {"Dial* Lookup* ResolveIPAddr ResolveTCPAddr ResolveUDPAddr", fixNetwork},
	"net.Dialer":            {"Dial*", fixNetwork},
	"net.Resolver":          {"Lookup*", fixOffload},
	"net.Conn":              {"Read Write", fixNetwork},
	"net.conn":              {"Read Write", fixNetwork}, // embedded in the next three
	"net.TCPConn":           {"ReadFrom WriteTo", fixNetwork},
	"net.UDPConn":           {"Read*", fixOffload},
	"net.UnixConn":          {"Read* Write*", fixNetwork},
	"net.TCPListener":       {"Accept*", fixOffload},
	"net.Listener":          {"Accept", fixOffload},
	"crypto/tls":            {"Dial* LoadX509KeyPair", fixOffload},
	"crypto/tls.Dialer":     {"Dial*", fixNetwork},
	"crypto/tls.Conn":       {"Handshake* Read Write", fixNetwork},
	"net/smtp":              {"Dial SendMail", fixOffload},
	"net/rpc":               {"Dial*", fixOffload},
	"net/rpc.Client":        {"Call", fixOffload},

	"os":                     {fileOperations + " CopyFS Truncate", fixOffload},
	"os.Root":                {fileOperations, fixOffload},
	"os.File":                {"Chmod Chown Read* Stat Sync Truncate Write*", fixOffload},
	"io/ioutil":              {"ReadDir ReadFile Temp* WriteFile", fixOffload},
	"path/filepath":          {"EvalSymlinks Glob Walk*", fixOffload},
	"html/template":          {"ParseFiles ParseGlob", fixOffload},
	"html/template.Template": {"ParseFiles ParseGlob", fixOffload},
	"text/template":          {"ParseFiles ParseGlob", fixOffload},
	"text/template.Template": {"ParseFiles ParseGlob", fixOffload},
	"os/exec.Cmd":            {"CombinedOutput Output Run Start Wait", fixProcess},
	"os.Process":             {"Wait", fixProcess},
}

const fileOperations = "Chmod Chown Chtimes Create* Link Lstat Mkdir* Open* Read* Remove* Rename Stat Symlink WriteFile"

// stdlibBlocks returns the fix for a call of fn on a loop, or "" if the table does not have fn.
func stdlibBlocks(fn *types.Func) string {
	entry := blockingStdlib[strings.TrimSuffix(funcName(fn), "."+fn.Name())]
	for name := range strings.FieldsSeq(entry.names) {
		if prefix, isPrefix := strings.CutSuffix(name, "*"); name == fn.Name() || isPrefix && strings.HasPrefix(fn.Name(), prefix) {
			return entry.fix
		}
	}
	return ""
}

// stdlibArgumentMode says how a function of the standard library runs its argument.
func stdlibArgumentMode(callee *types.Func) mode {
	switch funcName(callee) {
	case "time.AfterFunc", "context.AfterFunc", "sync.WaitGroup.Go":
		return goroutine
	case "sync.Map.Range", "runtime/pprof.Do", "runtime/trace.WithRegion":
		return inline
	}
	if slices.Contains([]string{"bytes", "io/fs", "maps", "slices", "sort", "strings"}, pathOf(callee)) {
		return inline
	}
	return unknown
}

// isWrapper reports whether fn is a constructor, such as bufio.NewReader, whose result goes on using its argument.
func isWrapper(fn *types.Func) bool {
	return strings.HasPrefix(fn.Name(), "New") || slices.Contains([]string{"io.LimitReader", "io.TeeReader", "io.MultiReader", "io.MultiWriter", "io.NopCloser"}, funcName(fn))
}

// sharesArgument reports whether the result of fn refers to the memory of its first argument.
func sharesArgument(fn *types.Func) bool {
	if pathOf(fn) != "bytes" && pathOf(fn) != "slices" {
		return false
	}
	return slices.ContainsFunc([]string{"Trim", "Cut", "Split", "Fields", "Lines", "Clip", "Chunk", "Bytes"}, func(prefix string) bool {
		return strings.HasPrefix(fn.Name(), prefix)
	})
}

// keepsArguments reports whether fn is a method that stores its arguments in its receiver.
func keepsArguments(fn *types.Func) bool {
	switch pathOf(fn) {
	case "sync", "sync/atomic":
		return strings.HasSuffix(fn.Name(), "Store") || fn.Name() == "Swap"
	case "container/list":
		return strings.HasPrefix(fn.Name(), "Push") || strings.HasPrefix(fn.Name(), "Insert")
	}
	return false
}
