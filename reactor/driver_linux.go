package reactor

import (
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/epoll"
	"github.com/rota/rota/internal/driver/portable"
)

const defaultDriver, driverNames = Epoll, "epoll and portable"

var drivers = map[Driver]driver.Network{Epoll: epoll.Network{}, Portable: portable.Network{}}
