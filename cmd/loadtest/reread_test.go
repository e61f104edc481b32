package main

import (
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
)

func TestTargetThatCannotBeReadAgainIsNamed(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate("endpoints: [{name: e, concurrency: 4}]")
	sh.usePAT(server)
	go func() {
		for server.Counts("e").Received == 0 && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		server.Deny(emulator.CanView, "e")
	}()
	sh.loadtest("size --endpoint e --payload requests.jsonl --peak-qps 20 --budget 2s --yes").finds("not_read_again")
}
