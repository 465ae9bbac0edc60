// Command shop wires a layered service together.
package main

import (
	"os"

	"github.com/rota/rota/cmd/rota/internal/vet/testdata/shopapi"
	"github.com/rota/rota/cmd/rota/internal/vet/testdata/store"
	"github.com/rota/rota/server"
)

type priceList map[string]int

func (p priceList) Price(id string) int { return p[id] }

func main() {
	os.ReadFile("prices.json")
	api := &shopapi.API{
		Customers: &store.Users{}, // want "^store.Users.Name -> .* blocks the loop, where api.go:.* calls it as shopapi.Customers.Name"
		Prices:    priceList{},
	}
	api.Routes(server.NewMux())

	customers, _ := store.OpenCustomers(nil)
	api.Customers = customers // want "^store.Users.Name -> .* blocks the loop, where api.go:.* calls it as shopapi.Customers.Name"
	api.Customers = store.NoCustomers()
}
