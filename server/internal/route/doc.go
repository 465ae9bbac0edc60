// Package route matches requests to patterns with the syntax and precedence of
// [net/http.ServeMux], working on borrowed bytes and without allocating.
//
// A [Table] keeps a tree of path segments for each host, and one for patterns
// that name no host. Literal paths are also indexed whole, so most requests
// cost one hash lookup.
//
// It differs from ServeMux in a few corners:
//
//   - Hosts are case-insensitive, and their port is ignored for CONNECT too.
//   - Patterns may have surrounding spaces or a lower-case method, and may not
//     have an empty segment, which ServeMux takes for a wildcard.
//   - A path is [Ambiguous] if escapes hide that it belongs to another route, or
//     if it is a CONNECT's and is not clean.
//   - A redirect keeps the request's percent-escapes as they were sent.
//   - An empty path means "/", except for CONNECT. Any other path that does not
//     start with a slash, such as "*", is not found.
package route
