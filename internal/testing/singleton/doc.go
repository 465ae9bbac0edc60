// Package singleton tests Server.Singleton with real processes. It has only tests.
package singleton
