package attack

import (
	"context"
	"time"
)

// WithDNS has the host's addresses come from lookUp, which is asked often.
func (c Config) WithDNS(lookUp func(context.Context, string) ([]string, error)) Config {
	c.lookUp, c.lookUpEvery = lookUp, 20*time.Millisecond
	return c
}
