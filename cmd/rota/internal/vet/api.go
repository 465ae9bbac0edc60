package vet

// This file holds all that the checks know about Rota's API. Rules go by types where they can, and the
// names here are the exceptions. A test fails if one of those names is gone.

import (
	"go/types"
	"slices"
	"strings"
)

const (
	rotaModule   = "github.com/rota/rota/"
	taskType     = "scheduler.Task"
	requestType  = "server.Request"
	responseType = "server.Response"
	messageType  = "server/websocket.Message"
	gnetConnType = "github.com/panjf2000/gnet/v2.Conn"
)

// handleTypes end with their handler. The values are what a message calls them.
var handleTypes = map[string]string{
	taskType:             "the task",
	requestType:          "the request",
	responseType:         "the response",
	"server.Header":      "the response's header",
	"server.EventStream": "the event stream",
	"server.Part":        "the request's part",
}

// connTypes are the first parameter of a connection's callbacks. They may be kept.
var connTypes = []string{"server.Conn", "server/websocket.Conn", "server.UDPPeer", "reactor.Conn", gnetConnType}

// callbacksOffLoop are fields whose types do not show that they run on a goroutine.
var callbacksOffLoop = []string{"cluster.Supervision.OnEvent", "server.TopicsConfig.OnLost"}

// callbacksOnLoop are fields that take a context, and yet run on the loop.
var callbacksOnLoop = []string{"client.Config.Prepare"}

// lendingCallees give borrowed bytes to a callback that has no connection among its parameters.
var lendingCallees = []string{"reactor.UDPConn.OnDatagram"}

// lendingMethods return borrowed bytes, as does the Next method of every source.
var lendingMethods = []string{"server.Request.BorrowBody"}

// awaitingMethods await, though they are given no task.
var awaitingMethods = []string{
	"server.Request.BorrowBody", "server.Request.ReadBody", "server.Request.ReadForm", "server.Request.ReadJSON",
	"server.Request.ReadStrictJSON", "server.Request.Parts", "server.Part.Read", "server.Part.Text",
	"server.EventStream.Send", "server.EventStream.Wait",
}

// promptMethods do not await, though their types suggest it.
var promptMethods = []string{"scheduler.Task.Err", "backpressure.Buffer.End", "server.Protocol.Check", "server.Protocol.Switch"}

// joiningMethods show that a function outlasts the callbacks that it scheduled.
var joiningMethods = []string{"scheduler.Future.Await", "server.EventStream.Wait", "scheduler.Timer.Stop", "scheduler.Watcher.Stop", "scheduler.Immediate.Stop"}

// blockingMethods block, though their names do not end in Blocking.
var blockingMethods = []string{
	"server.Server.Run", "server.Server.Wait", "server.Server.Reload", "server.Server.Scale",
	"cluster.Cluster.Run", "cluster.Cluster.Wait", "cluster.Cluster.Reload", "cluster.Cluster.Scale",
	"server.NetListener.Accept", "reactor.ParentChannel.Next", "reactor.ParentChannel.Send", "redis.Client.Ping",
}

// isRota reports whether a package is part of Rota's library. Its commands and examples are checked like any program.
func isRota(path string) bool {
	rest, ok := strings.CutPrefix(path, rotaModule)
	folder, _, _ := strings.Cut(rest, "/")
	return ok && folder != "cmd" && folder != "examples"
}

func isTask(t types.Type) bool     { return isType(t, taskType) }
func isRequest(t types.Type) bool  { return isType(t, requestType) }
func isResponse(t types.Type) bool { return isType(t, responseType) }
func isConn(t types.Type) bool     { return isType(t, connTypes...) }
func isHandle(t types.Type) bool   { return handleTypes[typeName(t)] != "" }

// isLoopValue reports whether t is something that Rota gives to code on a loop.
func isLoopValue(t types.Type) bool { return isTask(t) || isRequest(t) || isResponse(t) || isConn(t) }

func isHTTPHandler(sig *types.Signature) bool {
	return anyOf(sig.Params(), isResponse) && anyOf(sig.Params(), isRequest) && anyOf(sig.Results(), isError)
}

// callbackMode says how Rota runs a function that it is given. Those that may block take a context or
// net/http's types. Middleware, which returns a function, runs while the routes are set up.
func callbackMode(sig *types.Signature) mode {
	fromNetHTTP := func(t types.Type) bool { return strings.HasPrefix(typeName(t), "net/http.") }
	switch {
	case startsWith(sig.Params(), isContext), anyOf(sig.Params(), fromNetHTTP):
		return offloaded
	case anyOf(sig.Results(), is[*types.Signature]):
		return unknown
	}
	return scheduled
}

// rotaArgumentMode says how a function of Rota runs its argument. One that works in a task calls it before it returns.
func rotaArgumentMode(callee *types.Func, argument *types.Signature) mode {
	m := callbackMode(argument)
	if m == scheduled && worksInTask(callee.Signature()) {
		return inline
	}
	return m
}

func rotaFieldMode(field string, callback *types.Signature) mode {
	switch {
	case slices.Contains(callbacksOffLoop, field):
		return goroutine
	case slices.Contains(callbacksOnLoop, field):
		return scheduled
	}
	return callbackMode(callback)
}

func worksInTask(sig *types.Signature) bool {
	return anyOf(sig.Params(), isTask) || sig.Recv() != nil && isTask(sig.Recv().Type())
}

// mayAwait judges a function whose body is not known. An await can always fail, so it returns an error.
func mayAwait(name string, sig *types.Signature) bool {
	if slices.Contains(promptMethods, name) {
		return false
	}
	return slices.Contains(awaitingMethods, name) || isHTTPHandler(sig) || worksInTask(sig) && anyOf(sig.Results(), isError)
}

// lendsResult reports whether fn returns borrowed bytes when it is called on a value of type recv.
func lendsResult(fn *types.Func, recv types.Type) bool {
	if isType(recv, gnetConnType) {
		return fn.Name() == "Next" || fn.Name() == "Peek"
	}
	isSource := isRota(pathOf(fn)) && fn.Name() == "Next" && worksInTask(fn.Signature())
	return isSource || slices.Contains(lendingMethods, funcName(fn))
}

// rotaBlocks returns the fix for a call of fn on a loop, or "" if fn is not one of Rota's that block.
func rotaBlocks(fn *types.Func) string {
	if !isRota(pathOf(fn)) {
		return ""
	}
	if slices.Contains(blockingMethods, funcName(fn)) {
		return fixOffload
	}
	base, ok := strings.CutSuffix(fn.Name(), "Blocking")
	if !ok {
		return ""
	}
	if recv := fn.Signature().Recv(); recv != nil {
		for _, name := range []string{base, base + "Wait"} {
			obj, _, _ := types.LookupFieldOrMethod(recv.Type(), true, fn.Pkg(), name)
			if twin, ok := obj.(*types.Func); ok && worksInTask(twin.Signature()) {
				return "use " + name + ", which awaits"
			}
		}
	}
	return fixOffload
}
