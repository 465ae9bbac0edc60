package route_test

import (
	"fmt"
	"log"

	"github.com/rota/rota/server/internal/route"
)

func ExampleTable() {
	var table route.Table[string]
	if err := table.Add("GET /users/{name}", "show user"); err != nil {
		log.Fatal(err)
	}
	var m route.Match[string]
	path := []byte("/users/Ada%20L")
	if table.Find(&m, []byte("GET"), []byte("example.com"), path) == route.Found {
		fmt.Println(m.Handler, m.Value("name", path))
	}
	// Output: show user Ada L
}
