// Package client makes HTTP requests from a task, which awaits them with no goroutine in between.
//
//	var user User
//	err := client.Default.GetJSON(r.Task(), "http://users.internal/7", &user)
//
// [Client.Do] and [Client.All] read replies whole, so nothing has to be closed. [Client.Open] and
// [Client.Upload] stream. A [Client] is safe to share among loops, each of which has connections of its own.
//
// Every method that takes a task awaits, and only that task's own code may call it. If the task is cancelled,
// or its context's deadline passes, the call fails with that error and the upstream sees it cancelled.
package client
