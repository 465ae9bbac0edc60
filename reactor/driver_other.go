//go:build !linux

package reactor

import (
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/portable"
)

const defaultDriver, driverNames = Portable, "portable"

var drivers = map[Driver]driver.Network{Portable: portable.Network{}}
