// Command compare measures "rota demo" against net/http, fasthttp and gnet on
// loopback and prints Markdown tables. README.md has the usage and the method.
package main
